//! Lines across the land: levees, ditches, roads, railways, rivers and their bridges.

use std::f32::consts::TAU;

use super::geometry::Rect;
use super::ground::{Cover, Ground, Node};
use super::random::{Noise, Random, mix};
use super::scene::{BRIDGE, BUILDING, Material, OTHER, SOLID, Scene};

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

    /// Levels a bed of this half width, `lift` above the land, between banks of this slope.
    fn grade(&self, ground: &mut Ground, half: f32, lift: f32, slope: f32) {
        let reach = half + 14.0;
        self.edit(ground, reach, |distance, z, node| {
            let allowed = slope * (distance - half).max(0.0);
            let graded = node.z.clamp(z + lift - allowed, z + lift + allowed);
            node.z = mix(graded, node.z, (distance / reach).powi(6));
            if distance < half {
                node.pave(Cover::Road);
            }
        });
    }
}

/// A levee or an embankment if `height` is positive, and else a ditch, a gully or a cutting.
pub(super) fn bank(scene: &mut Scene, height: f32, random: &mut Random) {
    let course = Course::new(scene.ground.side, random);
    let top = random.log_between(0.5, 2.0 + 2.0 * height.abs());
    let is_walled = height < 0.0 && random.chance(0.25);
    let slope = if is_walled { 20.0 } else { random.log_between(0.35, 1.4) };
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
    course.grade(&mut scene.ground, half, 0.0, random.log_between(0.6, 6.0));
    if half > 3.0 && random.chance(0.3) {
        bridge(scene, &course, half + 4.0, random.between(4.5, 8.0), random);
    }
    course
}

/// Tracks with their ballast, their platforms, and the trains that stand on them.
pub(super) fn railway(scene: &mut Scene, random: &mut Random) {
    const SPACING: f32 = 4.5;
    let side = scene.ground.side;
    let course = Course::new(side, random);
    let tracks = random.pick(&[1, 2, 2, 4, 9]);
    let half = SPACING * tracks as f32 / 2.0;
    let slope = random.pick(&[0.7, 0.7, 15.0]);
    course.grade(&mut scene.ground, half, random.pick(&[0.5, 0.5, 3.0, 5.0, -4.0]), slope);
    course.edit(&mut scene.ground, half, |distance, _, node| {
        node.z += 0.08 * (TAU * distance / SPACING).cos();
    });
    let has_station = tracks > 2 && random.chance(0.5);
    for track in 0..tracks {
        let across = (track as f32 + 0.5) * SPACING - half;
        let start = random.within(side / 2.0);
        if has_station && track % 3 == 1 {
            let ends = [-1.0, 1.0].map(|sign| course.place(0.2 * start + sign * 30.0, across));
            platform(scene, Rect::between(ends[0], ends[1], 1.4 * SPACING), random);
            continue;
        }
        let height = random.between(2.5, 4.2);
        for wagon in 0..random.pick(&[0, 0, 2, 8]) {
            let ends =
                [0.0, 17.0].map(|end| course.place(start + 18.0 * wagon as f32 + end, across));
            scene.add_box(Rect::between(ends[0], ends[1], 2.9), height, SOLID, OTHER);
        }
    }
}

/// It counts as ground, and its canopy as a building.
fn platform(scene: &mut Scene, plan: Rect, random: &mut Random) {
    let height = random.between(0.3, 1.0);
    scene.ground.edit(&plan.part([0.0; 2], [2.0 * plan.half[0], plan.half[1]]), |_, node| {
        node.z += height;
    });
    if random.chance(0.7) {
        let top = scene.ground.range(&plan)[1] + random.between(3.0, 4.5);
        scene.add_slab(plan.grown(random.between(0.0, 1.5)), [top; 2], 0.3, SOLID, BUILDING);
    }
}

/// A road on pillars, which crosses the whole scene.
pub(super) fn viaduct(scene: &mut Scene, random: &mut Random) {
    let side = scene.ground.side;
    let line = Rect { centre: random.place(side), axis: random.direction(), half: [side, 0.0] };
    let line = line.part([0.0; 2], [1.5 * side, random.log_between(2.0, 14.0)]);
    let top = scene.ground.height(line.centre) + random.log_between(5.0, 20.0);
    let grade = random.within(0.05);
    for span in line.pieces(20.0) {
        let along = line.local(span.centre)[0];
        let ends = [-1.0, 1.0].map(|sign| top + grade * (along + sign * span.half[0]));
        scene.ground.edit(&span, |_, node| node.pave(Cover::Road));
        scene.add_slab(span, ends, 1.5, SOLID, BRIDGE);
    }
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
