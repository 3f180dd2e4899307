//! Houses, halls and tanks.

use std::f32::consts::PI;

use super::geometry::{Rect, Roof, Shape};
use super::ground::Cover;
use super::random::Random;
use super::scene::{BUILDING, Material, SOLID, Scene};

/// Any roof of a house, with this chance of a flat one.
pub(super) fn roof(flat: f32, random: &mut Random) -> Roof {
    let slope = random.log_between(0.2, 1.5);
    match random.unit() {
        _ if random.chance(flat) => Roof::Flat,
        ..0.55 => Roof::Gable(slope),
        ..0.8 => Roof::Hip { slope, rise: 20.0 },
        ..0.9 => Roof::Hip { slope: 2.0 * slope, rise: random.between(1.0, 3.5) },
        ..0.92 => Roof::Vault(random.between(0.8, 4.0)),
        _ => Roof::Tilted([0.0, random.within(0.35)]),
    }
}

/// Walls up to the eaves at the height `top`, and a bare roof.
fn shell(scene: &mut Scene, plan: Rect, top: f32, roof: Roof, material: Material) {
    scene.ground.edit(&plan, |_, node| node.pave(Cover::Building));
    let base = scene.ground.range(&plan)[0] - 20.0;
    scene.add(Shape::Prism { plan, base, top, roof }, material, BUILDING);
}

/// Builds with the eaves at the height `top`, and adds what such a roof carries.
pub(super) fn build(scene: &mut Scene, plan: Rect, top: f32, roof: Roof, random: &mut Random) {
    // Slate, glass and wet roofs return little.
    let material = if random.chance(0.06) { Material::Solid(random.unit()) } else { SOLID };
    let eaves =
        if matches!(roof, Roof::Flat | Roof::Tilted(_)) { 0.0 } else { random.unit() * 0.7 };
    shell(scene, plan.grown(-eaves), top, roof, material);
    let mut add = |plan, base, top, roof| {
        scene.add(Shape::Prism { plan, base, top, roof }, material, BUILDING);
    };
    add(plan, top - 0.2, top, roof);
    if matches!(roof, Roof::Flat) && random.chance(0.5) {
        let parapet = top + random.between(0.2, 1.2);
        plan.sides(0.35).into_iter().for_each(|side| add(side, top, parapet, Roof::Flat));
    }
    // Chimneys, dormers, skylights and machinery.
    let clutter = random.between(0.0, 0.3) * plan.area().sqrt();
    for _ in 0..random.count(clutter) {
        let size = random.log_between(0.3, 0.4 + plan.half[0].min(plan.half[1]) / 3.0);
        let local = plan.grown(-2.0 * size).half.map(|half| random.within(half));
        let rise = match roof {
            Roof::Gable(slope) => slope * (plan.half[1] - local[1].abs()),
            Roof::Hip { slope, rise } => rise.min(-slope * plan.distance(plan.world(local))),
            Roof::Vault(rise) => rise * (1.0 - (local[1] / plan.half[1]).powi(2)),
            Roof::Flat | Roof::Tilted(_) => 0.0,
        };
        let part = plan.part(local, [size * random.between(0.7, 2.0), size]);
        add(part, top, top + rise + random.log_between(0.4, 3.0), Roof::Flat);
    }
}

/// A building of this height at its eaves, perhaps with wings. On a slope it
/// stands on a terrace, or runs into the hill.
pub(super) fn house(scene: &mut Scene, plan: Rect, height: f32, flat: f32, random: &mut Random) {
    if !scene.ground.is_free(&plan) {
        return;
    }
    let plan = plan.lengthwise();
    let [lowest, highest] = scene.ground.range(&plan);
    let mut floor = random.between(lowest, highest);
    if random.chance(0.55) {
        let yard = plan.grown(random.log_between(0.5, 7.0));
        scene.ground.flatten(&yard, floor, random.log_between(0.6, 15.0));
    } else {
        floor = floor.max(highest + 0.5 - height);
    }
    build(scene, plan, floor + height, roof(flat, random), random);
    for _ in 0..random.pick(&[0, 0, 1, 1, 2, 3]) {
        let half = plan.half.map(|half| half * random.between(0.3, 0.8));
        let wing = plan.part(plan.half.map(|half| random.within(half)), half).lengthwise();
        let top = floor + (height * random.between(0.35, 1.15)).max(2.3);
        build(scene, wing, top, roof(flat.max(0.3), random), random);
    }
    if random.chance(0.35) {
        // A veranda or a carport, or a balcony on each storey.
        let depth = if height < 6.0 { random.between(1.5, 5.0) } else { random.between(1.0, 2.0) };
        let side = random.pick(&plan.grown(depth).sides(depth));
        let length = side.half[0] * random.between(0.3, 0.9);
        let deck = side.part([random.within(side.half[0] - length), 0.0], [length, side.half[1]]);
        for storey in 1..=(height / 2.8).max(1.0) as usize {
            scene.add_slab(deck, [floor + 2.6 * storey as f32; 2], 0.2, SOLID, BUILDING);
        }
    }
}

/// A row of joined houses that differ in height.
pub(super) fn terrace(scene: &mut Scene, row: Rect, height: f32, flat: f32, random: &mut Random) {
    let unevenness = random.between(0.0, 0.35);
    let usual = roof(flat, random);
    for plan in row.pieces(random.log_between(5.0, 25.0)) {
        if !scene.ground.is_free(&plan) {
            continue;
        }
        let top = scene.ground.range(&plan)[1] + height * (1.0 + random.within(unevenness));
        let is_odd = random.chance(2.0 * unevenness);
        let plan = if is_odd { plan.lengthwise() } else { plan };
        build(scene, plan, top, if is_odd { roof(flat, random) } else { usual }, random);
    }
}

/// A wide building: one roof, parallel bays, wings, or parts of different heights.
pub(super) fn hall(scene: &mut Scene, plan: Rect, random: &mut Random) {
    if !scene.ground.shows(&plan) {
        return;
    }
    let floor = scene.ground.height(plan.centre);
    let yard = plan.grown(random.between(1.0, 8.0));
    scene.ground.flatten(&yard, floor, random.log_between(0.6, 10.0));
    let height = random.log_between(3.5, 32.0);
    let top = floor + height;
    match random.unit() {
        ..0.16 => {
            // Nothing stands on it, so that only its edges tell it from a field.
            let slope = random.log_between(1e-3, 0.15);
            let roof = random.pick(&[Roof::Flat, Roof::Gable(slope), Roof::Vault(20.0 * slope)]);
            shell(scene, plan, top, roof, SOLID);
        }
        ..0.25 => build(scene, plan, top, Roof::Flat, random),
        ..0.34 => build(scene, plan, top, Roof::Gable(random.log_between(0.02, 0.35)), random),
        ..0.38 => {
            let roof = Roof::Vault(plan.half[1] * random.between(0.05, 0.5));
            build(scene, plan, floor + height / 2.0, roof, random);
        }
        ..0.5 => {
            let width = random.between(5.0, 25.0);
            let slope = random.between(0.1, 0.6);
            let roofs = [Roof::Gable(slope), Roof::Tilted([0.0, slope / 2.0]), Roof::Vault(2.0)];
            let roof = random.pick(&roofs);
            plan.pieces(width).for_each(|bay| build(scene, bay.turned(), top, roof, random));
        }
        ..0.6 => {
            for part in plan.pieces(random.between(15.0, 70.0)) {
                let half = [part.half[0], part.half[1] * random.between(0.6, 1.0)];
                let top = floor + height * random.between(0.7, 1.6);
                build(scene, part.part([0.0; 2], half), top, Roof::Flat, random);
            }
        }
        ..0.7 => podium(scene, plan, floor + height.min(12.0), random),
        ..0.82 => courts(scene, plan, floor, height, random),
        ..0.94 => wings(scene, plan, floor, height, random),
        ..0.97 => greenhouse(scene, plan, floor + random.between(3.0, 6.0), random),
        _ => tanks(scene, plan, top, random),
    }
}

/// Storeys and towers on a wide base, which is to them as the ground is to houses.
fn podium(scene: &mut Scene, plan: Rect, top: f32, random: &mut Random) {
    build(scene, plan, top, Roof::Flat, random);
    for _ in 0..random.count(0.5 + plan.area().sqrt() / 25.0) {
        let half = plan.half.map(|half| half * random.between(0.12, 0.7));
        let centre = [0, 1].map(|axis| random.within(plan.half[axis] - half[axis]));
        let top = top + random.log_between(1.5, 30.0);
        build(scene, plan.part(centre, half), top, roof(0.7, random), random);
    }
}

/// Ranges around courts and light wells, as a palace or a department store has. Some are covered.
fn courts(scene: &mut Scene, plan: Rect, floor: f32, height: f32, random: &mut Random) {
    let width = random.between(22.0, 60.0);
    let usual = roof(0.4, random);
    let unevenness = random.log_between(0.01, 0.3);
    for part in plan.pieces(width).flat_map(|row| row.turned().pieces(width)) {
        let depth = part.half[0].min(part.half[1]) * random.between(0.35, 0.85);
        for range in part.sides(depth) {
            let top = floor + height * (1.0 + random.within(unevenness));
            build(scene, range, top, usual, random);
        }
        if random.chance(0.5) {
            let top = floor + random.between(2.8, height);
            build(scene, part.grown(-depth), top, roof(0.7, random), random);
        }
    }
}

/// Crossing wings around courts, from a single storey up, as a school or a hospital has.
fn wings(scene: &mut Scene, plan: Rect, floor: f32, height: f32, random: &mut Random) {
    let skewed = random.pick(&[0.0, 0.0, 0.5]);
    for _ in 0..random.count(2.0 + plan.area().sqrt() / 9.0) {
        let site = random.pick(&[plan, plan.turned()]);
        let width = random.log_between(4.0, 16.0).min(site.half[1]);
        let half = [site.half[0] * random.between(0.2, 0.9), width];
        let centre = [0, 1].map(|axis| random.within(site.half[axis] - half[axis]));
        let top = floor + random.log_between(2.8, height);
        let axis = if random.chance(skewed) { random.direction() } else { site.axis };
        build(
            scene,
            Rect { axis, ..site.part(centre, half) }.lengthwise(),
            top,
            roof(0.7, random),
            random,
        );
    }
}

/// Pulses return from its glass, and from the ground under it.
fn greenhouse(scene: &mut Scene, plan: Rect, top: f32, random: &mut Random) {
    let glass = Material::Open(random.between(0.3, 0.9));
    for bay in plan.pieces(random.between(3.0, 9.0)).map(|bay| bay.turned()) {
        shell(scene, bay, top, Roof::Gable(0.4), glass);
    }
}

/// Round ones, each made of eight rectangles through its centre.
fn tanks(scene: &mut Scene, plan: Rect, top: f32, random: &mut Random) {
    let radius = random.log_between(3.0, 22.0).min(plan.half[0]).min(plan.half[1]);
    let half = [radius, radius * (PI / 16.0).tan()];
    for plot in plan.pieces(2.6 * radius).flat_map(|row| row.turned().pieces(2.6 * radius)) {
        for turn in 0..8 {
            let (sine, cosine) = (turn as f32 * PI / 8.0).sin_cos();
            let plan = Rect { centre: plot.centre, axis: [cosine, sine], half };
            shell(scene, plan, top, Roof::Flat, SOLID);
        }
    }
}
