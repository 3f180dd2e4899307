//! Steps and lines in the ground: cliffs, terraces, levees, ditches, roads, rivers and bridges.

use super::geometry::Rect;
use super::ground::{Cover, Ground, Node};
use super::random::{Noise, Random, mix, smoothstep};
use super::scene::{BRIDGE, Material, OTHER, SOLID, Scene};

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
    let gain = random.between(0.35, 0.6);
    let outline = random.fractal(wavelength, wavelength / 1.5, gain, 4.0);
    let edge = outline.at(random.place(ground.side));
    let width = height / random.log_between(0.7, 10.0);
    let variation = random.noise(wavelength);
    let fading = random.between(0.1, 1.0);
    ground.edit_all(|place, node| {
        let rise = ((outline.at(place) - edge) / width + 0.5).clamp(0.0, 1.0);
        node.z += height * rise * (1.0 + fading * variation.at(place));
    });
}

/// Spoil heaps, knolls and craters.
pub(super) fn mounds(ground: &mut Ground, random: &mut Random) {
    let largest = random.log_between(6.0, 35.0);
    let outline = random.noise(largest / 2.0);
    for _ in 0..random.count(ground.side / 40.0) {
        let radius = largest * random.between(0.4, 1.0);
        let half = [radius * random.between(1.0, 2.5), radius];
        let plan = Rect { centre: random.place(ground.side), axis: random.direction(), half };
        let height = radius * random.between(0.15, 0.7) * random.pick(&[1.0, 1.0, -1.0]);
        let summit = random.between(0.5, 1.0);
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

/// A line that winds across the whole scene.
pub(super) struct Course {
    frame: Rect,
    bends: Noise,
    amplitude: f32,
}

impl Course {
    pub(super) fn new(side: f32, random: &mut Random) -> Self {
        let frame = Rect { centre: random.place(side), axis: random.direction(), half: [0.0; 2] };
        let wavelength = random.log_between(50.0, 300.0);
        let amplitude =
            if random.chance(0.3) { 0.0 } else { wavelength * random.between(0.0, 0.3) };
        Self { frame, bends: random.noise(wavelength), amplitude }
    }

    fn offset(&self, along: f32) -> f32 {
        self.amplitude * (self.bends.at([along, 0.0]) - self.bends.at([0.0; 2]))
    }

    /// The place that is this far along it and to its left.
    pub(super) fn place(&self, along: f32, across: f32) -> [f32; 2] {
        self.frame.world([along, self.offset(along) + across])
    }

    /// Edits the nodes within `reach`, given their distance and the smoothed height of the ground
    /// under the line.
    fn edit(&self, ground: &mut Ground, reach: f32, mut edit: impl FnMut(f32, f32, &mut Node)) {
        let length = 1.5 * ground.side + 2.0;
        let station = |at: usize| {
            let along = at as f32 - length;
            let near = (-8..=8).map(|n| ground.height(self.place(along + 4.0 * n as f32, 0.0)));
            [self.offset(along), near.sum::<f32>() / 17.0]
        };
        let stations: Vec<_> = (0..2 * length as usize + 2).map(station).collect();
        ground.edit_all(|place, node| {
            let [u, v] = self.frame.local(place);
            let at = ((u + length) as usize).min(stations.len() - 2);
            let [offset, z] =
                [0, 1].map(|n| mix(stations[at][n], stations[at + 1][n], u + length - at as f32));
            let distance = (v - offset).abs();
            if distance < reach {
                edit(distance, z, node);
            }
        });
    }
}

/// A levee or an embankment if `height` is positive, and else a ditch, a gully or a cutting.
pub(super) fn bank(scene: &mut Scene, height: f32, random: &mut Random) {
    let course = Course::new(scene.ground.side, random);
    let top = random.log_between(0.5, 2.0 + 1.5 * height.abs());
    let is_walled = height < 0.0 && random.chance(0.25);
    let slope = if is_walled { 20.0 } else { random.log_between(0.3, 1.2) };
    let foot = top + height.abs() / slope;
    let is_road = top > 2.0 && random.chance(0.7);
    course.edit(&mut scene.ground, foot, |distance, _, node| {
        node.z += height.signum() * height.abs().min((foot - distance) * slope);
        if is_road && distance < top {
            node.pave(Cover::Road);
        }
    });
    if height < -3.0 && random.chance(0.7) {
        bridge(scene, &course, foot, 0.0, random);
    }
}

/// A road or a track that is cut into slopes and filled across dips.
pub(super) fn road(scene: &mut Scene, random: &mut Random) -> Course {
    let course = Course::new(scene.ground.side, random);
    let half = random.log_between(1.5, 9.0);
    let slope = random.log_between(0.6, 6.0);
    let reach = half + 14.0;
    course.edit(&mut scene.ground, reach, |distance, z, node| {
        let allowed = slope * (distance - half).max(0.0);
        node.z = mix(node.z.clamp(z - allowed, z + allowed), node.z, (distance / reach).powi(6));
        if distance < half {
            node.pave(Cover::Road);
        }
    });
    if half > 3.0 && random.chance(0.3) {
        bridge(scene, &course, half + 4.0, random.between(4.5, 8.0), random);
    }
    course
}

/// A river with sloping banks, perhaps between levees, or a canal between quays.
pub(super) fn river(scene: &mut Scene, random: &mut Random) {
    let course = Course::new(scene.ground.side, random);
    let half = random.log_between(2.0, 30.0);
    let depth = random.log_between(0.6, 7.0);
    let slope = if random.chance(0.35) { 30.0 } else { random.log_between(0.25, 1.5) };
    let shore = half + depth / slope;
    let levee = if random.chance(0.3) { random.between(1.0, 4.0) } else { 0.0 };
    let crest = shore + 2.0 * levee + random.between(2.0, 10.0);
    let reach = crest + 2.0 * levee + 10.0;
    course.edit(&mut scene.ground, reach, |distance, z, node| {
        let bed = z - depth + slope * (distance - half).max(0.0);
        node.z = mix(node.z.min(bed), node.z, (distance / reach).powi(6));
        node.z += (levee - 0.55 * ((distance - crest).abs() - 1.5).max(0.0)).max(0.0);
        if distance < half {
            node.pave(Cover::Water);
        }
    });
    for _ in 0..random.count(0.9) {
        let rise = if depth < 2.0 || random.chance(0.3) { random.between(1.0, 5.0) } else { 0.0 };
        bridge(scene, &course, shore, rise, random);
    }
}

/// A deck across a course, whose ends stand on ramps of the height `rise`.
fn bridge(scene: &mut Scene, course: &Course, reach: f32, rise: f32, random: &mut Random) {
    let along = random.within(scene.ground.side / 4.0);
    let skew = random.within(0.5 * reach);
    let reach = reach + random.between(0.5, 3.0) + rise * random.between(0.0, 2.0);
    let ends = [course.place(along - skew, -reach), course.place(along + skew, reach)];
    let deck = Rect::between(ends[0], ends[1], random.log_between(3.0, 26.0));
    let heights = ends.map(|end| scene.ground.height(end) + rise);
    let grade = random.between(0.03, 0.1);
    let slope = random.between(0.5, 0.9);
    let ramp = 10.0 + rise / grade;
    let ramps = deck.part([0.0; 2], [deck.half[0] + ramp, deck.half[1] + 20.0]);
    scene.ground.edit(&ramps, |place, node| {
        let [u, v] = deck.local(place);
        let beyond = u.abs() - deck.half[0];
        let aside = (v.abs() - deck.half[1]).max(0.0);
        let fall = (grade * beyond).max(-3.0 * beyond) + slope * aside;
        let filled = node.z.max(heights[usize::from(u > 0.0)] - fall);
        let edge = (beyond.max(0.0) / ramp).max(aside / 20.0);
        node.z = mix(filled, node.z, edge.powi(6));
        if aside == 0.0 && node.cover != Cover::Water {
            node.pave(Cover::Road);
        }
    });
    scene.add_slab(deck, heights, random.between(0.5, 2.0), SOLID, BRIDGE);
    let railing = Material::Open(random.between(0.2, 0.9));
    for side in [-1.0, 1.0] {
        let plan = deck.part([0.0, side * deck.half[1]], [deck.half[0], 0.1]);
        scene.add_slab(plan, heights.map(|z| z + 1.1), 1.1, railing, OTHER);
    }
}
