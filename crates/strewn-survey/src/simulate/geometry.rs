//! Rectangles in the plane, and the shapes that a ray can meet.

use super::random::Random;

/// A turned rectangle. Its local coordinates run along and across it from its centre.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rect {
    pub(super) centre: [f32; 2],
    /// The unit vector along it.
    pub(super) axis: [f32; 2],
    /// Half its length and half its width.
    pub(super) half: [f32; 2],
}

impl Rect {
    /// The strip from `start` to `end`.
    pub(super) fn between(start: [f32; 2], end: [f32; 2], width: f32) -> Self {
        let step = [end[0] - start[0], end[1] - start[1]];
        let length = step[0].hypot(step[1]).max(1e-3);
        Self {
            centre: [start[0] + step[0] / 2.0, start[1] + step[1] / 2.0],
            axis: step.map(|part| part / length),
            half: [length / 2.0, width / 2.0],
        }
    }

    pub(super) fn world(&self, [u, v]: [f32; 2]) -> [f32; 2] {
        let [c, s] = self.axis;
        [self.centre[0] + u * c - v * s, self.centre[1] + u * s + v * c]
    }

    #[inline]
    pub(super) fn local(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [c, s] = self.axis;
        let [x, y] = [x - self.centre[0], y - self.centre[1]];
        [x * c + y * s, y * c - x * s]
    }

    /// How far outside a place is, along or across. Negative inside.
    #[inline]
    pub(super) fn distance(&self, place: [f32; 2]) -> f32 {
        let [u, v] = self.local(place);
        (u.abs() - self.half[0]).max(v.abs() - self.half[1])
    }

    /// A parallel rectangle around a local place.
    pub(super) fn part(&self, centre: [f32; 2], half: [f32; 2]) -> Self {
        Self { centre: self.world(centre), axis: self.axis, half }
    }

    pub(super) fn grown(&self, margin: f32) -> Self {
        Self { half: self.half.map(|half| (half + margin).max(0.1)), ..*self }
    }

    /// The same area, with along and across swapped.
    pub(super) fn turned(&self) -> Self {
        Self { axis: [-self.axis[1], self.axis[0]], half: [self.half[1], self.half[0]], ..*self }
    }

    /// The same area, no wider than long.
    pub(super) fn lengthwise(&self) -> Self {
        if self.half[0] >= self.half[1] { *self } else { self.turned() }
    }

    /// Strips of this width inside each of its four sides.
    pub(super) fn sides(&self, width: f32) -> [Self; 4] {
        let mut turned = *self;
        [(); 4].map(|()| {
            turned = turned.turned();
            turned.part([0.0, turned.half[1] - width / 2.0], [turned.half[0], width / 2.0])
        })
    }

    /// Equal pieces along it, of about this length.
    pub(super) fn pieces(self, length: f32) -> impl Iterator<Item = Self> {
        let count = (2.0 * self.half[0] / length).round().max(1.0);
        let half = self.half[0] / count;
        (0..count as usize).map(move |piece| {
            self.part([(2 * piece + 1) as f32 * half - self.half[0], 0.0], [half, self.half[1]])
        })
    }

    pub(super) fn area(&self) -> f32 {
        4.0 * self.half[0] * self.half[1]
    }

    pub(super) fn corners(&self) -> [[f32; 2]; 4] {
        let [u, v] = self.half;
        [[-u, -v], [u, -v], [u, v], [-u, v]].map(|corner| self.world(corner))
    }

    /// Its lowest x and y, and its highest.
    pub(super) fn bounds(&self) -> [[f32; 2]; 2] {
        let [c, s] = self.axis.map(f32::abs);
        let reach = [self.half[0] * c + self.half[1] * s, self.half[0] * s + self.half[1] * c];
        [-1.0, 1.0].map(|sign| [0, 1].map(|axis| self.centre[axis] + sign * reach[axis]))
    }

    pub(super) fn any_place(&self, random: &mut Random) -> [f32; 2] {
        self.world(self.half.map(|half| random.within(half)))
    }
}

/// The top of a prism, as its rise above the eaves.
#[derive(Debug, Clone, Copy)]
pub(super) enum Roof {
    Flat,
    /// One plane through the centre, with its slopes along and across.
    Tilted([f32; 2]),
    /// It rises from both long sides with this slope.
    Gable(f32),
    /// An arch between the long sides, of this height.
    Vault(f32),
    /// It rises from all four sides with this slope, up to a flat top of this height.
    Hip {
        slope: f32,
        rise: f32,
    },
}

/// A line through the ground, whose points are named by their z.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ray {
    /// Its x and y at z = 0.
    pub(super) origin: [f32; 2],
    /// The change of x and y for each metre up.
    pub(super) slant: [f32; 2],
}

impl Ray {
    pub(super) fn through([x, y, z]: [f32; 3], slant: [f32; 2]) -> Self {
        Self { origin: [x - slant[0] * z, y - slant[1] * z], slant }
    }

    pub(super) fn at(&self, z: f32) -> [f32; 3] {
        [self.origin[0] + self.slant[0] * z, self.origin[1] + self.slant[1] * z, z]
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Shape {
    /// Upright walls from `base` to a roof whose eaves are at `top`. The base of a tilted one
    /// tilts too, which makes a slab.
    Prism { plan: Rect, base: f32, top: f32, roof: Roof },
    /// Round from above.
    Ellipsoid { centre: [f32; 3], radius: f32, half_height: f32 },
}

impl Shape {
    /// The lowest corner of a box around it, and the highest.
    pub(super) fn bounds(&self) -> [[f32; 3]; 2] {
        match *self {
            Self::Prism { plan, base, top, roof } => {
                let [low, high] = plan.bounds();
                let rise = match roof {
                    Roof::Flat => 0.0,
                    Roof::Tilted([u, v]) => u.abs() * plan.half[0] + v.abs() * plan.half[1],
                    Roof::Gable(slope) => slope * plan.half[1],
                    Roof::Vault(rise) => 1.05 * rise,
                    Roof::Hip { slope, rise } => rise.min(slope * plan.half[1]),
                };
                [[low[0], low[1], base - rise], [high[0], high[1], top + rise]]
            }
            Self::Ellipsoid { centre: [x, y, z], radius, half_height } => [-1.0, 1.0]
                .map(|sign| [x + sign * radius, y + sign * radius, z + sign * half_height]),
        }
    }

    /// The lowest and highest z of the ray within it.
    #[inline]
    pub(super) fn span(&self, ray: &Ray) -> Option<[f32; 2]> {
        match *self {
            Self::Prism { plan, base, top, roof } => prism_span(&plan, base, top, roof, ray),
            Self::Ellipsoid { centre, radius, half_height } => {
                let [x, y, _] = ray.at(centre[2]);
                let [x, y] = [x - centre[0], y - centre[1]];
                let [dx, dy] = ray.slant;
                let a = dx * dx + dy * dy + (radius / half_height).powi(2);
                let b = x * dx + y * dy;
                let discriminant = b * b - a * (x * x + y * y - radius * radius);
                (discriminant > 0.0).then(|| {
                    [-1.0, 1.0].map(|sign| centre[2] + (sign * discriminant.sqrt() - b) / a)
                })
            }
        }
    }
}

fn prism_span(plan: &Rect, base: f32, top: f32, roof: Roof, ray: &Ray) -> Option<[f32; 2]> {
    let start = plan.local(ray.origin);
    let step = Rect { centre: [0.0; 2], ..*plan }.local(ray.slant);
    let mut span = [f32::NEG_INFINITY, f32::INFINITY];
    // Keeps the part of the ray where `normal` times its local position is at most `limit`.
    let mut clip = |normal: [f32; 3], limit: f32| {
        let rate = normal[0] * step[0] + normal[1] * step[1] + normal[2];
        let crossing = (limit - normal[0] * start[0] - normal[1] * start[1]) / rate;
        if rate.is_sign_positive() {
            span[1] = span[1].min(crossing);
        } else {
            span[0] = span[0].max(crossing);
        }
    };
    let [length, width] = plan.half;
    let tilt = if let Roof::Tilted(tilt) = roof { tilt } else { [0.0; 2] };
    clip([tilt[0], tilt[1], -1.0], -base);
    for sign in [-1.0, 1.0] {
        clip([sign, 0.0, 0.0], length);
        clip([0.0, sign, 0.0], width);
        match roof {
            Roof::Flat | Roof::Tilted(_) => clip([-tilt[0], -tilt[1], 1.0], top),
            Roof::Gable(slope) => clip([0.0, sign * slope, 1.0], top + slope * width),
            Roof::Vault(rise) => {
                // Tangents of a parabola.
                for t in [0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95] {
                    clip([0.0, sign * 2.0 * rise * t / width, 1.0], top + rise * (1.0 + t * t));
                }
            }
            Roof::Hip { slope, rise } => {
                clip([0.0, sign * slope, 1.0], top + slope * width);
                clip([sign * slope, 0.0, 1.0], top + slope * length);
                clip([0.0, 0.0, 1.0], top + rise);
            }
        }
    }
    (span[0] < span[1]).then_some(span)
}
