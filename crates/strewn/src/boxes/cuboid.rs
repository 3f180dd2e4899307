//! The geometry of one box, and of two.

/// Where boxes are compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    /// Seen from above, so an overlap is an area.
    Plane,
    /// In three dimensions, so an overlap is a volume.
    Volume,
}

/// The least and the greatest x, and the same of y.
pub(super) type Bounds = [[f64; 2]; 2];

/// A box. One in the plane has a height of 1, so that its volume is its area.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cuboid {
    centre: [f64; 3],
    half: [f64; 3],
    cos: f64,
    sin: f64,
    pub(super) is_finite: bool,
}

impl Cuboid {
    pub(super) fn new(row: &[f64; 7], space: Space) -> Self {
        let mut row = *row;
        if space == Space::Plane {
            row[2] = 0.0;
            row[5] = 1.0;
        }
        let [x, y, z, length, width, height, heading] = row;
        let (sin, cos) = heading.sin_cos();
        let half = [length, width, height].map(|size| size / 2.0);
        Self { centre: [x, y, z], half, cos, sin, is_finite: row.iter().all(|v| v.is_finite()) }
    }

    pub(super) fn volume(&self) -> f64 {
        self.half.iter().map(|half| 2.0 * half.max(0.0)).product()
    }

    /// Bounds that hold the box with this margin, whatever the rounding.
    pub(super) fn bounds(&self, margin: f64) -> Bounds {
        let along = (self.half[0] + margin).max(0.0);
        let across = (self.half[1] + margin).max(0.0);
        let reach = [
            along * self.cos.abs() + across * self.sin.abs(),
            along * self.sin.abs() + across * self.cos.abs(),
        ];
        [0, 1].map(|axis| {
            let reach = reach[axis] * (1.0 + 1e-12);
            [self.centre[axis] - reach, self.centre[axis] + reach]
        })
    }

    /// A horizontal vector along the box's own axes.
    fn turned(&self, x: f64, y: f64) -> [f64; 2] {
        [x * self.cos + y * self.sin, y * self.cos - x * self.sin]
    }

    /// Where a point lies along the box's own axes. Subtracting first keeps survey coordinates exact.
    fn local(&self, point: &[f64; 3]) -> [f64; 2] {
        self.turned(point[0] - self.centre[0], point[1] - self.centre[1])
    }

    pub(super) fn contains(&self, point: &[f64; 3], margin: f64) -> bool {
        let [x, y] = self.local(point);
        self.is_finite
            & (x.abs() <= self.half[0] + margin)
            & (y.abs() <= self.half[1] + margin)
            & ((point[2] - self.centre[2]).abs() <= self.half[2])
    }

    /// The volume that two boxes share.
    pub(super) fn overlap(&self, other: &Self) -> f64 {
        if !(self.is_finite && other.is_finite) {
            return f64::NAN;
        }
        let rise = other.centre[2] - self.centre[2];
        let top = self.half[2].min(rise + other.half[2]);
        let bottom = (-self.half[2]).max(rise - other.half[2]);
        let most = self.volume().min(other.volume());
        if top <= bottom || most == 0.0 {
            return 0.0;
        }
        (self.shared_area(other) * (top - bottom)).min(most)
    }

    /// At least `overlap`, and far cheaper: this box's share of the other's bounds along its sides.
    pub(super) fn overlap_bound(&self, other: &Self) -> f64 {
        let centre = self.local(&other.centre);
        let [cos, sin] = self.turned(other.cos, other.sin).map(f64::abs);
        let [along, across, _] = other.half;
        let reach = [along * cos + across * sin, along * sin + across * cos];
        let [length, width] = [0, 1].map(|axis| {
            let end = self.half[axis].min(centre[axis] + reach[axis]);
            (end - (-self.half[axis]).max(centre[axis] - reach[axis])).max(0.0)
        });
        // The slack covers rounding, which follows the boxes' sizes and not the overlap's.
        length * width * 2.0 * self.half[2] + 1e-9 * (self.volume() + other.volume())
    }

    /// Clips the other's outline to this box, whose sides are parallel to its own axes.
    fn shared_area(&self, other: &Self) -> f64 {
        let [x, y] = self.local(&other.centre);
        let [cos, sin] = self.turned(other.cos, other.sin);
        let corners = [[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]].map(|signs| {
            let along = signs[0] * other.half[0];
            let across = signs[1] * other.half[1];
            [x + along * cos - across * sin, y + along * sin + across * cos]
        });
        let mut outline = Polygon::default();
        let mut spare = Polygon::default();
        corners.into_iter().for_each(|corner| outline.push(corner));
        for axis in 0..2 {
            outline.clip(axis, 1.0, self.half[axis], &mut spare);
            spare.clip(axis, -1.0, self.half[axis], &mut outline);
        }
        outline.area()
    }
}

/// A clip adds one corner, or with rounding at most half as many again: 4, 6, 9, 13, 19.
#[derive(Default)]
struct Polygon {
    corners: [[f64; 2]; 19],
    len: usize,
}

impl Polygon {
    fn push(&mut self, corner: [f64; 2]) {
        self.corners[self.len] = corner;
        self.len += 1;
    }

    /// Sutherland-Hodgman: writes the part where `sign * corner[axis]` is at most `limit`.
    fn clip(&self, axis: usize, sign: f64, limit: f64, out: &mut Self) {
        out.len = 0;
        let corners = &self.corners[..self.len];
        let Some(mut from) = corners.last() else { return };
        for to in corners {
            let before = limit - sign * from[axis];
            let after = limit - sign * to[axis];
            if (before >= 0.0) != (after >= 0.0) {
                let share = before / (before - after);
                let mut crossing = [sign * limit; 2];
                crossing[1 - axis] = from[1 - axis] + share * (to[1 - axis] - from[1 - axis]);
                out.push(crossing);
            }
            if after >= 0.0 {
                out.push(*to);
            }
            from = to;
        }
    }

    fn area(&self) -> f64 {
        let [x, y] = self.corners[0];
        let edges = self.corners[..self.len].windows(2);
        let twice = edges.fold(0.0, |sum, edge| {
            sum + (edge[0][0] - x) * (edge[1][1] - y) - (edge[1][0] - x) * (edge[0][1] - y)
        });
        twice.max(0.0) / 2.0
    }
}
