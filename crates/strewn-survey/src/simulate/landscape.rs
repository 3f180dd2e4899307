//! Puts a whole scene together: relief, earthworks, land use, and then wild plants.

use std::str::FromStr;

use super::geometry::Rect;
use super::ground::Ground;
use super::plants::{self, Species};
use super::random::{Random, smoothstep};
use super::scene::Scene;
use super::town::{Use, Zoning};
use super::{earthworks, furniture, routes};
use crate::error::Error;

/// The kind of land that a scene shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Landscape {
    /// Houses with gardens, on level ground or a hillside.
    Village,
    /// Joined houses, courtyards and blocks of flats.
    City,
    /// Halls up to 160 m wide, with their yards.
    Industry,
    /// Fields, hedges, levees and ditches.
    Farmland,
    /// Open or closed, on any slope.
    Forest,
    /// Rough slopes and cliffs, bare or with scrub.
    Mountain,
    /// Gentle, open land with pits, cliffs, tips and embankments, whose tops are as smooth as roofs.
    Quarry,
}

use Landscape::{City, Farmland, Forest, Industry, Mountain, Quarry, Village};

impl FromStr for Landscape {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let all = [Village, City, Industry, Farmland, Forest, Mountain, Quarry];
        let names = all.map(|each| format!("{each:?}").to_lowercase());
        let found = names.iter().position(|each| each == name).map(|at| all[at]);
        found.ok_or_else(|| {
            Error::Input(format!("the landscape {name:?} is none of {}", names.join(", ")))
        })
    }
}

impl Landscape {
    pub(super) fn any(random: &mut Random) -> Self {
        random.pick(&[
            Village, Village, Village, City, City, Industry, Farmland, Farmland, Forest, Forest,
            Forest, Mountain, Mountain, Quarry,
        ])
    }

    pub(super) fn generate(self, side: f32, spacing: f32, random: &mut Random) -> Scene {
        let slope = match self {
            Village => random.pick(&[0.01, 0.04, 0.12, 0.3, 0.45, 0.6]),
            City => random.pick(&[0.005, 0.02, 0.06, 0.12, 0.25]),
            Industry => random.pick(&[0.002, 0.01, 0.05]),
            Farmland => random.pick(&[0.002, 0.02, 0.08, 0.25]),
            Forest => random.pick(&[0.02, 0.1, 0.3, 0.6, 0.8]),
            Mountain => random.pick(&[0.04, 0.15, 0.4, 0.7, 0.9]),
            Quarry => random.pick(&[0.005, 0.02, 0.05, 0.1, 0.2]),
        } * random.between(0.6, 1.3);
        let mut scene = Scene { ground: Ground::level(side, spacing), objects: Vec::new() };
        self.relief(&mut scene.ground, slope, random);
        self.earthworks(&mut scene, slope, random);
        if let Some(zoning) = self.zoning(random) {
            zoning.build(&mut scene, random);
        }
        if random.chance(0.15) {
            furniture::power_line(&mut scene, random);
        }
        self.overgrow(&mut scene, random);
        scene
    }

    fn relief(self, ground: &mut Ground, slope: f32, random: &mut Random) {
        let is_wild = matches!(self, Forest | Mountain);
        let wavelength = random.log_between(if is_wild { 40.0 } else { 90.0 }, 400.0);
        let gain = if is_wild { random.between(0.33, 0.52) } else { random.between(0.25, 0.45) };
        let hilliness = random.between(0.05, 1.0);
        let hills = random.fractal(wavelength, 0.7 * hilliness * slope * wavelength, gain, 4.0);
        let tilt = random.direction().map(|part| part * slope * (1.2 - hilliness));
        let is_ridged = is_wild && random.chance(0.5);
        let sign = random.pick(&[1.0, 1.0, -1.0]);
        ground.edit_all(|place, node| {
            let hill = if is_ridged { sign * hills.ridged(place) } else { hills.at(place) };
            node.z = hill + tilt[0] * place[0] + tilt[1] * place[1];
        });
    }

    fn earthworks(self, scene: &mut Scene, slope: f32, random: &mut Random) {
        let is_wild = matches!(self, Forest | Mountain);
        let ground = &mut scene.ground;
        if slope > 0.07 && random.chance(0.35) {
            let tallest = if is_wild { 25.0 } else { 6.0 };
            earthworks::terrace(ground, random.log_between(1.0, tallest), random);
        }
        let (cliffs, tallest, quarried) = match self {
            Quarry => (random.between(0.0, 2.5), 35.0, 0.5),
            Mountain => (0.9, 45.0, 0.4),
            Farmland | Forest => (0.25, 45.0, 0.15),
            Village | City | Industry => (0.25, 10.0, 0.04),
        };
        for _ in 0..random.count(cliffs) {
            let lowest = if self == Quarry { 3.0 } else { 1.5 };
            earthworks::escarpment(ground, random.log_between(lowest, tallest), random);
        }
        if slope < 0.45 && random.chance(quarried) {
            earthworks::quarry(ground, random);
        }
        if random.chance(if self == Quarry { 0.35 } else { 0.2 }) {
            earthworks::mounds(ground, random);
        }
        self.roughen(ground, slope, random);
        let lines = 0.3 + ground.side / 250.0;
        for _ in 0..random.count(lines * if matches!(self, Farmland | Quarry) { 1.3 } else { 0.5 })
        {
            let lowest = if self == Quarry { 3.0 } else { 0.5 };
            let height = random.log_between(lowest, 11.0) * random.pick(&[1.0, -1.0]);
            routes::bank(scene, height, random);
        }
        for _ in 0..random.count(lines * 0.6) {
            let road = routes::road(scene, random);
            for _ in 0..random.pick(&[0, 2, 8]) {
                let along = random.within(scene.ground.side);
                let lane = Rect::between(road.place(along, 0.0), road.place(along + 6.0, 0.0), 2.0);
                furniture::vehicles(scene, lane, 1.0, random);
            }
        }
        let is_urban = matches!(self, City | Industry);
        if slope < 0.15 && random.chance(lines * if is_urban { 0.16 } else { 0.04 }) {
            routes::railway(scene, random);
        }
        if random.chance(lines * if is_urban { 0.06 } else { 0.015 }) {
            routes::viaduct(scene, random);
        }
        if slope < 0.35 && random.chance(0.25 * lines) {
            routes::river(scene, random);
        }
        if random.chance(0.1) {
            earthworks::lake(&mut scene.ground, random);
        }
    }

    /// Hummocks everywhere, and on a mountain patches of rock.
    fn roughen(self, ground: &mut Ground, slope: f32, random: &mut Random) {
        if random.chance(if self == Quarry { 0.4 } else { 0.15 }) {
            return;
        }
        let is_wild = matches!(self, Forest | Mountain);
        let height = random.log_between(0.01, if is_wild { 0.4 } else { 0.12 + 0.7 * slope });
        let hummocks = random.fractal(5.0, height, 0.55, 2.0 * ground.spacing);
        let has_rocks = random.chance(if self == Mountain { 0.6 } else { 0.04 });
        let size = random.log_between(5.0, 25.0);
        let height = size * random.between(0.04, 0.25);
        let rocks = random.fractal(size, height, 0.5, 2.0 * ground.spacing);
        let patches = random.noise(70.0);
        let extent = random.between(-0.3, 0.8);
        ground.edit_all(|place, node| {
            node.z += hummocks.at(place);
            if has_rocks {
                node.z += smoothstep(2.0 * (patches.at(place) + extent)) * rocks.ridged(place);
            }
        });
    }

    fn zoning(self, random: &mut Random) -> Option<Zoning> {
        use Use::{Field, Flats, Hall, Houses, OldTown, Park, Parking, Wild};
        let (uses, [least, most]): (&[Use], _) = match self {
            Village if random.chance(0.4) => (&[Houses, Houses, Wild, Wild, Field], [40.0, 110.0]),
            Village => {
                (&[Houses, Houses, Houses, Houses, OldTown, Park, Hall, Wild], [45.0, 130.0])
            }
            City => {
                let uses =
                    &[OldTown, OldTown, OldTown, OldTown, Flats, Hall, Hall, Houses, Parking, Park];
                (uses, [45.0, 150.0])
            }
            Industry => (&[Hall, Hall, Hall, Hall, Parking, Flats, Field, Wild], [80.0, 280.0]),
            Farmland => (&[Field, Field, Field, Field, Field, Wild, Wild, Houses], [60.0, 200.0]),
            Forest | Mountain | Quarry if random.chance(0.8) => return None,
            Quarry => (&[Wild, Wild, Wild, Field, Field, Field, Hall], [40.0, 120.0]),
            Forest | Mountain => (&[Wild, Wild, Wild, Wild, Wild, Houses, Field], [30.0, 70.0]),
        };
        let block = random.between(least, most);
        Some(Zoning { uses, block, street: random.log_between(5.0, 20.0) })
    }

    fn overgrow(self, scene: &mut Scene, random: &mut Random) {
        let [trees, shrubs, herbs] = match self {
            Forest => [1.0, 0.7, 0.6],
            Mountain | Quarry => [0.25, 0.4, 0.3],
            Village | City | Industry | Farmland => [0.7, 0.55, 0.45],
        };
        if random.chance(trees) {
            let extent =
                if self == Forest { random.between(0.4, 1.3) } else { random.unit() * 0.7 };
            for _ in 0..random.pick(&[1, 1, 2]) {
                Species::tree(random).grow(scene, extent, random);
            }
        }
        if random.chance(shrubs) {
            Species::shrub(random).grow(scene, random.between(0.1, 0.9), random);
        }
        if self == Forest && random.chance(0.3) {
            // Young trees under the old ones.
            Species::sapling(random).grow(scene, random.between(0.4, 1.2), random);
        }
        if random.chance(herbs) {
            plants::herbs(scene, random);
        }
    }
}
