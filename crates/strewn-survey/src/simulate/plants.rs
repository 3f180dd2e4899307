//! Trees, shrubs, hedges, grass and crops.

use super::geometry::{Rect, Shape};
use super::ground::Cover;
use super::random::{Random, smoothstep};
use super::scene::{Material, SOLID, Scene, VEGETATION};

/// What the trees of one stand have in common.
#[derive(Debug, Clone, Copy)]
pub(super) struct Species {
    height: f32,
    /// The crown's radius over the tree's height.
    spread: f32,
    /// The share of the height that has branches.
    depth: f32,
    /// Leaves on a metre of a pulse's path: few in winter, and many in a rain forest.
    leaves: f32,
    is_conifer: bool,
}

impl Species {
    pub(super) fn tree(random: &mut Random) -> Self {
        let is_conifer = random.chance(0.35);
        let height = random.log_between(5.0, 40.0);
        let spread = if is_conifer { random.between(0.1, 0.22) } else { random.between(0.2, 0.45) };
        Self {
            height,
            spread: spread * (15.0 / height).powf(0.3),
            depth: random.between(0.3, 0.9),
            leaves: random.log_between(0.1, 2.5),
            is_conifer,
        }
    }

    pub(super) fn sapling(random: &mut Random) -> Self {
        Self { height: random.between(2.5, 8.0), depth: 0.95, ..Self::tree(random) }
    }

    pub(super) fn shrub(random: &mut Random) -> Self {
        Self {
            height: random.log_between(0.7, 4.0),
            spread: random.between(0.5, 1.3),
            depth: 1.1,
            leaves: random.log_between(0.5, 6.0),
            is_conifer: false,
        }
    }

    fn crown_area(&self) -> f32 {
        2.2 * (self.spread * self.height).powi(2)
    }

    /// Plants one, unless the place is built on or under water.
    pub(super) fn plant(&self, scene: &mut Scene, place: [f32; 2], random: &mut Random) {
        let is_inside = place.iter().all(|along| (-8.0..scene.ground.side + 8.0).contains(along));
        if !is_inside || matches!(scene.ground.node(place).cover, Cover::Building | Cover::Water) {
            return;
        }
        let height = self.height * random.between(0.55, 1.15);
        let radius = height * self.spread * random.between(0.75, 1.25);
        let half_height = height * self.depth / 2.0;
        let middle = scene.ground.height(place) + height - half_height;
        let material = Material::Foliage(self.leaves * random.between(0.6, 1.4));
        let clumps = if height < 3.0 { 2 } else { 5 };
        for clump in 0..clumps {
            // A conifer is a stack of narrowing tiers. Other crowns are lumps around a core.
            let (offset, size) = if self.is_conifer {
                let level = clump as f32 / 5.0;
                ([0.0, 0.0, 1.8 * level - 0.75], [1.0 - level, 0.32])
            } else if clump == 0 {
                ([0.0; 3], [0.8, 0.9])
            } else {
                let size = random.between(0.3, 0.6);
                ([random.within(0.65), random.within(0.65), random.within(0.6)], [size; 2])
            };
            let centre = [
                place[0] + radius * offset[0],
                place[1] + radius * offset[1],
                middle + half_height * offset[2],
            ];
            let shape = Shape::Ellipsoid {
                centre,
                radius: radius * size[0],
                half_height: half_height * size[1],
            };
            scene.add(shape, material, VEGETATION);
        }
        if height > 5.0 {
            let trunk = Rect { centre: place, axis: [1.0, 0.0], half: [0.01 * height; 2] };
            scene.add_box(trunk, height - half_height, SOLID, VEGETATION);
        }
    }

    /// Scatters as many over an area as would cover this share of it.
    pub(super) fn scatter(&self, scene: &mut Scene, area: &Rect, share: f32, random: &mut Random) {
        for _ in 0..random.count(share * area.area() / self.crown_area()) {
            self.plant(scene, area.any_place(random), random);
        }
    }

    /// Grows patches of them on wild ground. An `extent` of 1 or more covers all of it.
    pub(super) fn grow(&self, scene: &mut Scene, extent: f32, random: &mut Random) {
        let wavelength = random.log_between(25.0, 200.0);
        let patches = random.fractal(wavelength, 1.0, 0.4, 15.0);
        let closure = random.log_between(0.25, 3.0);
        let side = scene.ground.side + 10.0;
        for _ in 0..random.count(closure * side * side / self.crown_area().max(4.0)) {
            let place = random.place(side).map(|along| along - 5.0);
            if scene.ground.node(place).cover == Cover::Wild
                && random.chance(0.02 + smoothstep(8.0 * (patches.at(place) + 2.0 * extent - 1.0)))
            {
                self.plant(scene, place, random);
            }
        }
    }
}

/// A clipped hedge that follows the ground.
pub(super) fn hedge(scene: &mut Scene, line: Rect, random: &mut Random) {
    let height = random.log_between(0.7, 3.5);
    let material = Material::Foliage(random.log_between(1.5, 10.0));
    for piece in line.pieces(2.0) {
        let piece = piece.grown(random.within(0.2));
        if scene.ground.is_free(&piece) {
            scene.add_box(piece, height * random.between(0.88, 1.12), material, VEGETATION);
        }
    }
}

/// Patches of tall grass, bracken or heath on wild ground.
pub(super) fn herbs(scene: &mut Scene, random: &mut Random) {
    let wavelength = random.log_between(4.0, 60.0);
    let patches = random.fractal(wavelength, 1.0, 0.7, wavelength / 5.0);
    let extent = random.between(-0.5, 0.9);
    let height = random.log_between(0.15, 1.4);
    let opacity = random.between(0.15, 0.85);
    scene.ground.edit_all(|place, node| {
        if node.cover == Cover::Wild {
            node.herbs = height * (patches.at(place) + extent).clamp(0.0, 1.3);
            node.opacity = opacity;
        }
    });
}

/// Furrows, a crop, vines or an orchard.
pub(super) fn field(scene: &mut Scene, plan: &Rect, random: &mut Random) {
    let height = if random.chance(0.4) { random.log_between(0.3, 2.8) } else { 0.0 };
    let opacity = random.between(0.6, 0.97);
    let furrows = random.between(0.0, 0.06);
    let growth = random.noise(6.0);
    scene.ground.edit(plan, |place, node| {
        if node.cover == Cover::Wild {
            node.cover = Cover::Tended;
            node.z += furrows * (3.0 * plan.local(place)[1]).sin();
            node.herbs = height * (1.0 + 0.15 * growth.at(place));
            node.opacity = opacity;
        }
    });
    if height > 0.0 || random.chance(0.7) {
        return;
    }
    let species = Species { height: random.between(2.0, 7.0), ..Species::tree(random) };
    let are_vines = random.chance(0.4);
    for row in plan.turned().pieces(if are_vines { 2.5 } else { species.height + 1.0 }) {
        let row = row.turned();
        if are_vines {
            hedge(scene, row.part([0.0; 2], [row.half[0], 0.3]), random);
        } else {
            row.pieces(species.height).for_each(|each| species.plant(scene, each.centre, random));
        }
    }
}
