//! Steps, heaps and hollows in the ground: cliffs, terraces, quarries, ramps and lakes.

use super::geometry::Rect;
use super::ground::{Cover, Ground};
use super::random::{Noise, Random, mix, smoothstep};

/// Turns part of the slopes into treads and risers: terraces if `step` is low, and else benches
/// and bands of cliffs.
pub(super) fn terrace(ground: &mut Ground, step: f32, random: &mut Random) {
    let patches = random.noise(150.0);
    let extent = random.between(-0.2, 0.8);
    let wobble = random.fractal(30.0, 0.4 * step, 0.5, 6.0);
    let riser = random.log_between(0.02, 0.4);
    let strength = random.between(0.6, 1.0);
    ground.edit_all(|place, node| {
        let share = smoothstep((patches.at(place) + extent) * 6.0);
        if share > 0.0 {
            let level = (node.z + wobble.at(place)) / step;
            let within = level - level.floor();
            node.z += share * strength * step * (smoothstep((within - 0.5) / riser + 0.5) - within);
        }
    });
}

/// Raises one side of a winding edge, which may close around a mesa or a pit.
pub(super) fn escarpment(ground: &mut Ground, height: f32, random: &mut Random) {
    let wavelength = random.log_between(50.0, 400.0);
    let gain = random.between(0.2, 0.55);
    let outline = random.fractal(wavelength, wavelength / 1.5, gain, 4.0);
    let edge = outline.at(random.place(ground.side));
    let width = height / random.log_between(0.7, 30.0);
    let variation = random.noise(wavelength);
    let fading = random.log_between(0.03, 1.0);
    ground.edit_all(|place, node| {
        let rise = ((outline.at(place) - edge) / width + 0.5).clamp(0.0, 1.0);
        node.z += height * rise * (1.0 + fading * variation.at(place));
    });
}

/// A pit with level benches, whose faces may be straight or ragged. Ramps lead down some of them,
/// and spurs and knolls are left standing.
pub(super) fn quarry(ground: &mut Ground, random: &mut Random) {
    let half = [(); 2].map(|()| random.log_between(25.0, 160.0));
    let plan = Rect { centre: random.place(ground.side), axis: random.direction(), half };
    let raggedness = random.log_between(2.0, 40.0);
    let outline = random.fractal(70.0, raggedness, 0.45, 3.0);
    let roughness = random.log_between(0.05, 1.0);
    let rubble = random.fractal(12.0, roughness, 0.5, 2.0);
    let spurs = random.fractal(90.0, 1.0, 0.35, 10.0);
    let left = random.between(0.15, 1.2);
    let ramps = random.noise(45.0);
    let rim = ground.range(&plan)[1];
    let step = random.log_between(3.0, 28.0);
    let face = step / random.log_between(1.0, 15.0);
    let tread = random.log_between(2.0, 25.0);
    let benches = [(); 5].map(|()| random.noise(50.0));
    let count = random.pick(&[1, 2, 3, 5]);
    let cover = random.pick(&[Cover::Road, Cover::Road, Cover::Wild]);
    ground.edit(&plan.grown(2.0 * raggedness), |place, node| {
        let inside =
            (outline.at(place) - plan.distance(place)).min(70.0 * (left - spurs.at(place)));
        let ramp = 3.0 * step * smoothstep(3.0 * (ramps.at(place) - 0.45));
        let descent = |(bench, wobble): (usize, &Noise)| {
            let edge = bench as f32 * (face + tread) + 0.6 * tread * (1.0 + wobble.at(place));
            ((inside - edge) / (face + ramp)).clamp(0.0, 1.0)
        };
        let depth = step * benches[..count].iter().enumerate().map(descent).sum::<f32>();
        // The first face starts at the old surface, wherever that lies.
        let floor = mix(node.z, rim.min(node.z + step / 2.0), (depth / step).min(1.0)) - depth;
        if depth > 0.0 {
            node.z = node.z.min(floor + rubble.at(place).max(0.0));
            node.pave(cover);
        }
    });
}

/// Leads between upright walls to a raised square if `rise` is positive, and else to an underpass.
pub(super) fn ramp(ground: &mut Ground, plan: &Rect, rise: f32, random: &mut Random) {
    let run = (rise.abs() / random.log_between(0.06, 0.5)).min(2.0 * plan.half[0]);
    ground.edit(plan, |place, node| {
        if matches!(node.cover, Cover::Wild | Cover::Tended) {
            node.z += rise * ((plan.local(place)[0] + plan.half[0]) / run).min(1.0);
        }
    });
}

/// Spoil heaps, tips with level tops, knolls and craters.
pub(super) fn mounds(ground: &mut Ground, random: &mut Random) {
    let largest = random.log_between(6.0, 50.0);
    let outline = random.noise(largest / 2.0);
    for _ in 0..random.count(ground.side / 40.0) {
        let radius = largest * random.between(0.4, 1.0);
        let half = [radius * random.between(1.0, 2.5), radius];
        let plan = Rect { centre: random.place(ground.side), axis: random.direction(), half };
        let height = radius * random.between(0.15, 0.85) * random.pick(&[1.0, 1.0, -1.0]);
        let summit = random.between(0.25, 1.0);
        ground.edit(&plan.grown(radius), |place, node| {
            let [u, v] = plan.local(place);
            let distance = (u / half[0]).hypot(v / half[1]) + 0.2 * outline.at(place);
            node.z += height * (1.0 - distance).clamp(0.0, summit);
        });
    }
}

/// Floods all that is below the ground at some low place.
pub(super) fn lake(ground: &mut Ground, random: &mut Random) {
    let samples = (0..random.pick(&[1, 3, 6])).map(|_| ground.height(random.place(ground.side)));
    let level = samples.fold(f32::INFINITY, f32::min);
    let bank = random.log_between(0.1, 2.0);
    ground.edit_all(|_, node| {
        if node.z < level {
            node.z = level - bank;
            node.pave(Cover::Water);
        }
    });
}
