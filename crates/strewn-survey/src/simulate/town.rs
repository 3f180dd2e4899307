//! Divides land into blocks between streets, and gives each block a use.

use super::buildings::{self, hall, house, terrace};
use super::earthworks;
use super::furniture::{clutter, vehicles, wall};
use super::geometry::Rect;
use super::ground::Cover;
use super::plants::{self, Species};
use super::random::Random;
use super::scene::Scene;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Houses,
    /// Joined houses around a courtyard.
    OldTown,
    Flats,
    Hall,
    Parking,
    Park,
    Field,
    Wild,
}

/// How land is divided and built on.
pub(super) struct Zoning {
    /// A block takes any one of these.
    pub(super) uses: &'static [Use],
    /// The longest side of a block.
    pub(super) block: f32,
    /// The width of a street.
    pub(super) street: f32,
}

/// What the blocks of one town have in common.
struct Style {
    trees: [Species; 2],
    shrub: Species,
    /// The share of a garden that is under trees.
    shade: f32,
    flat_roofs: f32,
    /// The share of the plots that have a house.
    built: f32,
    parked: f32,
    /// The share of the gardens that are levelled between retaining walls.
    levelled: f32,
}

impl Zoning {
    pub(super) fn build(&self, scene: &mut Scene, random: &mut Random) {
        let style = Style {
            trees: [(); 2].map(|()| Species::tree(random)),
            shrub: Species::shrub(random),
            shade: random.log_between(0.03, 0.7),
            flat_roofs: random.pick(&[0.05, 0.2, 0.5, 0.9]),
            built: random.between(0.5, 1.0),
            parked: random.between(0.0, 0.6),
            levelled: random.pick(&[0.0, 0.3, 0.6, 0.9]),
        };
        let side = scene.ground.side;
        let half = [1.5 * side + self.block; 2];
        let mut pending = vec![Rect { centre: random.place(side), axis: random.direction(), half }];
        while let Some(area) = pending.pop() {
            let area = area.lengthwise();
            if !scene.ground.shows(&area) {
                continue;
            }
            if 2.0 * area.half[0] > self.block * random.between(0.7, 1.0) {
                let first = area.half[0] * random.between(0.35, 0.65);
                let second = area.half[0] - first;
                pending.push(area.part([-second, 0.0], [first, area.half[1]]));
                pending.push(area.part([first, 0.0], [second, area.half[1]]));
                continue;
            }
            let usage = random.pick(self.uses);
            let mut block = area.grown(-self.street * random.between(0.3, 0.7));
            // Streets are seldom quite parallel.
            let [c, s] = block.axis;
            let (sine, cosine) = random.within(self.street / self.block).sin_cos();
            block.axis = [c * cosine - s * sine, s * cosine + c * sine];
            match usage {
                Use::Wild => {}
                Use::Field => style.farm(scene, &block, random),
                _ => style.develop(scene, &area, &block, usage, random),
            }
        }
    }
}

impl Style {
    fn farm(&self, scene: &mut Scene, block: &Rect, random: &mut Random) {
        plants::field(scene, block, random);
        for side in block.sides(2.0) {
            match random.unit() {
                ..0.12 => plants::hedge(scene, side, random),
                ..0.24 => random.pick(&self.trees).scatter(scene, &side, 6.0, random),
                _ => {}
            }
        }
    }

    /// `area` is the block with its half of the streets.
    fn develop(
        &self,
        scene: &mut Scene,
        area: &Rect,
        block: &Rect,
        usage: Use,
        random: &mut Random,
    ) {
        let [lowest, highest] = scene.ground.range(block);
        // Nobody builds on a precipice.
        if highest - lowest > 1.9 * block.half[0] {
            return;
        }
        let kerb = random.between(0.0, 0.15);
        scene.ground.edit(area, |place, node| {
            if node.cover == Cover::Wild {
                node.pave(Cover::Tended);
                node.z += if block.distance(place) < 1.5 { kerb } else { 0.0 };
            }
        });
        if highest - lowest < 12.0 && random.chance(0.3) {
            let level = random.between(lowest - 2.0, highest + 1.8);
            scene.ground.flatten(block, level, random.log_between(0.6, 20.0));
        }
        if usage != Use::Houses && random.chance(0.15) {
            let half = [block.half[0] * random.between(0.3, 1.0), random.log_between(2.5, 20.0)];
            let plan =
                Rect { centre: block.any_place(random), half, ..random.pick(&block.sides(1.0)) };
            let rise = random.pick(&[3.5, -7.0]) * random.between(0.25, 1.0);
            earthworks::ramp(&mut scene.ground, &plan, rise, random);
        }
        let mut shade = self.shade * random.between(0.3, 1.5);
        match usage {
            Use::Houses => self.houses(scene, block, random),
            Use::OldTown => self.old_town(scene, block, random),
            Use::Flats => {
                let height = random.log_between(8.0, 70.0);
                for plot in block.pieces(random.between(22.0, 50.0)) {
                    let half =
                        [random.between(5.0, 12.0), plot.half[1] * random.between(0.4, 0.95)];
                    house(scene, plot.part([0.0; 2], half), height, 0.75, random);
                }
            }
            Use::Hall => {
                let half = block.half.map(|half| (half * random.between(0.6, 1.0)).min(80.0));
                hall(scene, block.part([0.0; 2], half), random);
                shade *= 0.2;
            }
            Use::Parking => {
                for row in block.turned().pieces(9.0) {
                    let row = row.turned();
                    vehicles(
                        scene,
                        row.part([0.0; 2], [row.half[0], 2.5]),
                        self.parked + 0.2,
                        random,
                    );
                }
                shade *= 0.2;
            }
            Use::Park | Use::Field | Use::Wild => shade += 0.2,
        }
        for species in self.trees {
            species.scatter(scene, block, shade / 2.0, random);
        }
        self.shrub.scatter(scene, block, shade.min(0.5) / 3.0, random);
        clutter(scene, area, random);
        for side in block.grown(2.6).sides(2.0) {
            vehicles(scene, side, self.parked, random);
            if random.chance(0.15) {
                for place in side.pieces(random.between(7.0, 15.0)) {
                    self.trees[0].plant(scene, place.centre, random);
                }
            }
        }
    }

    fn houses(&self, scene: &mut Scene, block: &Rect, random: &mut Random) {
        let width = random.between(12.0, 32.0);
        let height = random.between(2.6, 7.5);
        let tallest = random.between(1.0, 3.5);
        let rows = block.turned().pieces(random.between(18.0, 35.0));
        for plot in rows.flat_map(|row| row.turned().pieces(width)) {
            if random.chance(self.levelled) {
                for part in plot.lengthwise().pieces(random.between(6.0, 20.0)) {
                    let level = scene.ground.height(part.centre) + random.within(0.4);
                    scene.ground.edit(&part, |_, node| {
                        if node.cover == Cover::Tended {
                            node.z = level.clamp(node.z - tallest, node.z + tallest);
                        }
                    });
                }
            }
            if random.chance(self.built) {
                let half = plot.half.map(|half| random.between(3.2, 9.0).min(half));
                let centre = [0, 1].map(|axis| random.within(plot.half[axis] - half[axis]));
                let mut plan = plot.part(centre, half);
                if random.chance(0.15) {
                    plan.axis = random.direction();
                }
                house(scene, plan, height * random.between(0.9, 1.3), self.flat_roofs, random);
            }
            if random.chance(0.4) {
                shed(scene, &plot, random);
            }
            match random.unit() {
                ..0.3 => plants::hedge(scene, random.pick(&plot.sides(1.0)), random),
                ..0.6 => wall(scene, random.pick(&plot.sides(0.25)), random),
                _ => {}
            }
        }
    }

    fn old_town(&self, scene: &mut Scene, block: &Rect, random: &mut Random) {
        let depth = random.between(8.0, 16.0).min(block.half[0].min(block.half[1]));
        let height = random.log_between(5.0, 26.0);
        for side in block.sides(depth) {
            if random.chance(0.88) {
                terrace(scene, side, height, self.flat_roofs, random);
            }
        }
        let yard = block.grown(2.0 - depth);
        let infill = yard.area() * random.log_between(1e-3, 2.5e-2);
        for _ in 0..random.count(infill) {
            let half = [random.between(3.0, 10.0), random.between(2.0, 5.0)];
            let plan =
                Rect { centre: yard.any_place(random), half, ..random.pick(&yard.sides(1.0)) };
            if scene.ground.is_free(&plan) {
                let top = scene.ground.range(&plan)[1] + random.log_between(2.5, height);
                buildings::build(scene, plan, top, buildings::roof(0.6, random), random);
            }
        }
    }
}

fn shed(scene: &mut Scene, plot: &Rect, random: &mut Random) {
    let half = [random.between(1.5, 3.5), random.between(1.2, 2.5)];
    let plan = Rect { centre: plot.any_place(random), axis: plot.axis, half };
    if scene.ground.is_free(&plan) {
        let top = scene.ground.height(plan.centre) + random.between(2.0, 3.0);
        buildings::build(scene, plan, top, buildings::roof(0.5, random), random);
    }
}
