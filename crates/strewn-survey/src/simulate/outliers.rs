//! False echoes below the ground and in the air.

use super::random::Random;
use super::scan::Scan;
use super::scene::{HIGH_NOISE, LOW_NOISE, Scene};

pub(super) fn add(scan: &mut Scan, scene: &Scene, random: &mut Random) {
    let count = scan.positions.len();
    if count == 0 {
        return;
    }
    let area = scene.ground.side.powi(2);
    let density = count as f32 / area;
    // Adds points around a scanned place, so that they keep to the file's outline.
    let mut cluster = |points: usize, radius: f32, heights: [f32; 2], random: &mut Random| {
        let [x, y, _] = scan.positions[(random.unit() * count as f32) as usize % count];
        for _ in 0..points {
            let place = [x, y].map(|along| along as f32 + 0.6 * radius * random.normal());
            let height = random.between(heights[0], heights[1]);
            let class = if height < 0.0 { LOW_NOISE } else { HIGH_NOISE };
            scan.push(
                [place[0], place[1], scene.ground.height(place) + height],
                class,
                [1, 1],
                0.0,
            );
        }
    };

    if random.chance(0.3) {
        // Stray low echoes, from a handful to a haze of them.
        let share = random.log_between(1e-4, 2e-2).min(0.2 / density);
        let deepest = random.log_between(3.0, 80.0);
        for _ in 0..random.count(share * count as f32 + 0.5) {
            let depth = if random.chance(0.5) {
                random.log_between(1.0, deepest)
            } else {
                random.between(1.0, deepest)
            };
            cluster(1, 0.5, [-depth; 2], random);
        }
    }
    if random.chance(0.15) {
        // Echoes that came back by way of a window or of water lie together.
        for _ in 0..random.count(0.7 + area / 15_000.0) {
            let radius = random.log_between(0.5, 9.0);
            let depth = random.log_between(2.0, 45.0) + radius / 2.0;
            let mean = (density * radius * radius).min(80.0) * random.between(0.4, 2.0);
            let points = 2 + random.count(mean);
            let thickness = random.between(0.03, 0.5);
            cluster(points, radius, [-depth * (1.0 + thickness), -depth], random);
        }
    }
    if random.chance(0.15) {
        // Birds, and sunlight in the receiver.
        let share = random.log_between(1e-4, 3e-3);
        for _ in 0..random.count(share * count as f32 + 0.5) {
            let height = random.log_between(55.0, 800.0);
            cluster(random.pick(&[1, 1, 1, 3]), 1.0, [height, height + 1.0], random);
        }
    }
    if random.chance(0.06) {
        // A cloud.
        let radius = random.log_between(3.0, 25.0);
        let height = random.log_between(100.0, 1500.0);
        let points = density * radius * radius * random.log_between(0.05, 2.0);
        let top = height + random.log_between(3.0, 40.0);
        cluster(5 + random.count(points.min(0.1 * count as f32)), radius, [height, top], random);
    }
}
