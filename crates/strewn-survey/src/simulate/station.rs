//! Casts pulses from a tripod or a vehicle, which sees walls and trunks but hardly a roof.

use std::f32::consts::TAU;

use super::geometry::Ray;
use super::ground::{Cover, Ground};
use super::random::Random;
use super::scan::Scan;
use super::scene::{GROUND, Material, Object, Scene};

/// A ray's points are named by their z, so none may be quite level.
const LEAST_SLOPE: f32 = 0.006;

/// Turns the scanner once at each of a few places, for about this many pulses in all.
pub(super) fn scan(scene: &Scene, pulses: f32, random: &mut Random) -> Scan {
    let stations = random.pick(&[1, 1, 1, 2, 5]);
    let lowest = -random.between(0.3, 0.6);
    let highest = random.pick(&[0.04, 0.04, 0.2, 0.4, 1.2]);
    // A vehicle's rings are further apart than their points.
    let stretch = random.log_between(1.0, 8.0);
    let step = (TAU * (highest - lowest) * stations as f32 / pulses / stretch).sqrt();
    let rings = (0..((highest - lowest) / (step * stretch)) as usize + 1).map(|ring| {
        let slope = (lowest + ring as f32 * step * stretch).tan();
        slope.abs().max(LEAST_SLOPE).copysign(slope)
    });
    let slopes: Vec<_> = rings.collect();
    let error = random.log_between(0.005, 0.03);
    let mut scan = Scan::default();
    for _ in 0..stations {
        let [x, y] = open_place(&scene.ground, random);
        let eye = [x, y, scene.ground.height([x, y]) + random.between(1.5, 2.3)];
        for column in 0..(TAU / step) as usize {
            let (sine, cosine) = (column as f32 * step).sin_cos();
            let fan = Fan { eye, heading: [cosine, sine] };
            for (position, class) in fan.cast(scene, &slopes, random) {
                scan.push(
                    position.map(|along| along + error * random.normal()),
                    class,
                    [1, 1],
                    0.0,
                );
            }
        }
    }
    scan
}

fn open_place(ground: &Ground, random: &mut Random) -> [f32; 2] {
    let places = (0..20).map(|_| random.place(0.6 * ground.side).map(|at| at + 0.2 * ground.side));
    let is_taken = |place: &_| matches!(ground.node(*place).cover, Cover::Building | Cover::Water);
    places.min_by_key(is_taken).unwrap_or_default()
}

/// The pulses in one upright plane. Ranges are measured level.
struct Fan {
    eye: [f32; 3],
    heading: [f32; 2],
}

impl Fan {
    fn at(&self, range: f32, slope: f32) -> [f32; 3] {
        let [x, y, z] = self.eye;
        [x + range * self.heading[0], y + range * self.heading[1], z + range * slope]
    }

    /// The first thing that each pulse meets within the scene. The `slopes` must rise.
    fn cast(&self, scene: &Scene, slopes: &[f32], random: &mut Random) -> Vec<([f32; 3], u8)> {
        let objects: Vec<_> = scene.objects.iter().filter(|each| self.may_meet(each)).collect();
        let is_inside = |range| {
            self.at(range, 0.0)[..2].iter().all(|along| (0.0..scene.ground.side).contains(along))
        };
        let mut hits = Vec::new();
        // A higher pulse clears all the ground that a lower one did.
        let mut clear = 0.0;
        for &slope in slopes {
            let gap = |range| {
                let [x, y, z] = self.at(range, slope);
                z - scene.ground.height([x, y])
            };
            let stride = scene.ground.spacing;
            while is_inside(clear) && gap(clear + stride) > 0.0 {
                clear += stride;
            }
            let share = (gap(clear) / (gap(clear) - gap(clear + stride))).clamp(0.0, 1.0);
            let mut hit = (clear + stride * share, GROUND);
            for object in &objects {
                if let Some(range) = self.range(object, slope, random).filter(|&at| at < hit.0) {
                    hit = (range, object.class);
                }
            }
            if is_inside(hit.0) {
                hits.push((self.at(hit.0, slope), hit.1));
            }
        }
        hits
    }

    fn may_meet(&self, object: &Object) -> bool {
        let [low, high] = object.shape.bounds();
        let [x, y] = [0, 1].map(|axis| low[axis].midpoint(high[axis]) - self.eye[axis]);
        let radius = (high[0] - low[0]).hypot(high[1] - low[1]) / 2.0;
        let [c, s] = self.heading;
        (y * c - x * s).abs() < radius && x * c + y * s > -radius
    }

    /// Where an object returns a pulse, if it does.
    fn range(&self, object: &Object, slope: f32, random: &mut Random) -> Option<f32> {
        let span = object.shape.span(&Ray::through(self.eye, self.heading.map(|c| c / slope)))?;
        let [a, b] = span.map(|z| (z - self.eye[2]) / slope);
        let range = match object.material {
            Material::Solid(_) => a.min(b),
            Material::Open(share) => random.chance(share).then_some(a.min(b))?,
            Material::Foliage(leaves) => a.min(b) + random.exponential() / leaves,
        };
        (1.0..=a.max(b)).contains(&range).then_some(range)
    }
}
