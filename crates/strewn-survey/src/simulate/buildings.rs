//! Buildings, and the small things around them.

use super::geometry::{Rect, Roof, Shape};
use super::ground::Cover;
use super::random::Random;
use super::scene::{BUILDING, Material, OTHER, SOLID, Scene, WIRE};

/// Any roof of a house, with this chance of a flat one.
pub(super) fn roof(flat: f32, random: &mut Random) -> Roof {
    let slope = random.log_between(0.2, 1.5);
    match random.unit() {
        _ if random.chance(flat) => Roof::Flat,
        ..0.55 => Roof::Gable(slope),
        ..0.8 => Roof::Hip { slope, rise: 20.0 },
        ..0.9 => Roof::Hip { slope: 2.0 * slope, rise: random.between(1.0, 3.5) },
        _ => Roof::Tilted([0.0, random.within(0.25)]),
    }
}

/// Builds with the eaves at the height `top`, and adds what such a roof carries.
pub(super) fn build(scene: &mut Scene, plan: Rect, top: f32, roof: Roof, random: &mut Random) {
    scene.ground.edit(&plan, |_, node| node.pave(Cover::Building));
    let base = scene.ground.range(&plan)[0] - 20.0;
    // Slate, glass and wet roofs return little.
    let material = if random.chance(0.06) { Material::Solid(random.unit()) } else { SOLID };
    let mut add = |plan, base, top, roof| {
        scene.add(Shape::Prism { plan, base, top, roof }, material, BUILDING);
    };
    let eaves =
        if matches!(roof, Roof::Flat | Roof::Tilted(_)) { 0.0 } else { random.unit() * 0.7 };
    add(plan.grown(-eaves), base, top, roof);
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

/// A wide, low building on level ground: one roof, parallel bays, or parts of different heights.
pub(super) fn hall(scene: &mut Scene, plan: Rect, random: &mut Random) {
    if !scene.ground.shows(&plan) {
        return;
    }
    let floor = scene.ground.height(plan.centre);
    let yard = plan.grown(random.between(1.0, 8.0));
    scene.ground.flatten(&yard, floor, random.log_between(0.6, 10.0));
    let top = floor + random.log_between(3.5, 22.0);
    match random.unit() {
        ..0.2 => {
            let roof = Roof::Hip { slope: 1e-3, rise: 0.0 };
            scene.ground.edit(&plan, |_, node| node.pave(Cover::Building));
            scene.add(Shape::Prism { plan, base: floor - 1.0, top, roof }, SOLID, BUILDING);
        }
        ..0.4 => build(scene, plan, top, Roof::Flat, random),
        ..0.55 => build(scene, plan, top, Roof::Gable(random.log_between(0.02, 0.35)), random),
        ..0.75 => {
            let slope = random.between(0.1, 0.6);
            let roof = random.pick(&[Roof::Gable(slope), Roof::Tilted([0.0, slope / 2.0])]);
            for bay in plan.pieces(random.between(5.0, 25.0)) {
                build(scene, bay.turned(), top, roof, random);
            }
        }
        _ => {
            for part in plan.pieces(random.between(15.0, 70.0)) {
                let part =
                    part.part([0.0; 2], [part.half[0], part.half[1] * random.between(0.6, 1.0)]);
                let top = floor + (top - floor) * random.between(0.7, 1.6);
                build(scene, part, top, Roof::Flat, random);
            }
        }
    }
}

/// Cars, vans and lorries along a line, with this share of the places taken.
pub(super) fn vehicles(scene: &mut Scene, line: Rect, taken: f32, random: &mut Random) {
    let is_across = line.half[1] > 2.0;
    for place in line.pieces(if is_across { 2.6 } else { 6.0 }) {
        let is_clear =
            !matches!(scene.ground.node(place.centre).cover, Cover::Building | Cover::Water);
        if !is_clear || !random.chance(taken) {
            continue;
        }
        let place = if is_across { place.turned() } else { place };
        let material = Material::Solid(random.between(0.6, 1.2));
        if random.chance(0.1) {
            let body = place.part([0.0; 2], [random.between(2.4, 6.0), 1.1]);
            scene.add_box(body, random.between(1.9, 3.6), material, OTHER);
        } else {
            scene.add_box(place.part([0.0; 2], [2.15, 0.88]), 0.9, material, OTHER);
            let cabin = place.part([random.within(0.5), 0.0], [1.1, 0.72]);
            scene.add_box(cabin, random.between(1.35, 1.7), material, OTHER);
        }
    }
}

/// A wall or a fence that follows the ground.
pub(super) fn wall(scene: &mut Scene, line: Rect, random: &mut Random) {
    let height = random.between(0.6, 2.6);
    let material = random.pick(&[SOLID, Material::Open(0.4)]);
    line.pieces(3.0).for_each(|piece| scene.add_box(piece, height, material, OTHER));
}

/// Poles, bins, benches and stacked goods.
pub(super) fn clutter(scene: &mut Scene, area: &Rect, random: &mut Random) {
    let count = area.area() * random.log_between(2e-4, 6e-3);
    for _ in 0..random.count(count) {
        let is_pole = random.chance(0.3);
        let half = [(); 2].map(|()| if is_pole { 0.12 } else { random.log_between(0.2, 1.3) });
        let plan = Rect { centre: area.any_place(random), axis: area.axis, half };
        let height = if is_pole { random.between(3.0, 10.0) } else { random.between(0.4, 1.8) };
        scene.add_box(plan, height, SOLID, OTHER);
    }
}

/// Sagging wires between pylons.
pub(super) fn power_line(scene: &mut Scene, random: &mut Random) {
    let height = random.log_between(7.0, 50.0);
    let span = height * random.between(4.0, 7.0);
    let half = [(scene.ground.side / span).ceil() * span, 0.2 * height];
    let line = Rect { centre: random.place(scene.ground.side), axis: random.direction(), half };
    let wires = [(); 4].map(|()| [random.within(half[1]), random.between(0.75, 1.0) * height]);
    let material = Material::Open(random.between(0.2, 1.0));
    for section in line.pieces(span) {
        let ends =
            [-1.0, 1.0].map(|sign| section.part([sign * span / 2.0, 0.0], [0.04 * height; 2]));
        scene.add_box(ends[0], height, Material::Foliage(4.0 / height), OTHER);
        let feet = ends.map(|end| scene.ground.height(end.centre));
        for [across, up] in wires {
            let z = |along: f32| {
                let t = along / span + 0.5;
                feet[0] + (feet[1] - feet[0]) * t + up - height * t * (1.0 - t)
            };
            for piece in section.part([0.0, across], [span / 2.0, 0.15]).pieces(8.0) {
                let along = section.local(piece.centre)[0];
                let heights = [z(along - piece.half[0]), z(along + piece.half[0])];
                scene.add_slab(piece, heights, 0.03, material, WIRE);
            }
        }
    }
}
