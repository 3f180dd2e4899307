//! What is neither ground, plant nor building: vehicles, fences, poles and wires.

use super::geometry::Rect;
use super::ground::Cover;
use super::random::Random;
use super::scene::{Material, OTHER, SOLID, Scene, WIRE};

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
