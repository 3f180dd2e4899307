//! The terrain through the cells that are ground, and each point's place above it.

use std::sync::Arc;

use bytemuck::Zeroable;
use strewn::exec::Executor;

use super::cell::{CELL, Returns};
use super::cells::{Cells, coarsest_minima};
use super::planes::{self, LEVELS, PERIOD, Plane, Sums, children};
use super::raster::{Raster, square};
use super::squash;
use crate::error::Result;

/// The names of [`Placement::attributes`]. Saved models depend on every value.
pub const ATTRIBUTES: [&str; 12] = [
    "terrain_height",
    "terrain_residual",
    "terrain_roughness",
    "terrain_slope",
    "terrain_support",
    "cell_ground",
    "cell_height",
    "cell_depth",
    "cell_residual",
    "cell_roughness",
    "return_kind",
    "terrain_step",
];

/// One false point makes a spike, so a cell counts only as its chance of ground rises over these.
const CHANCES: [f32; 2] = [0.5, 0.9];
/// The least depth of low noise, and how many times the terrain's roughness it must add to that.
const LOW_NOISE: [f32; 2] = [0.5, 2.0];
/// A point this far above all but a few of the cells around it is alone in the air.
const ISOLATION: f32 = 30.0;
/// Over the first height a point needs a roof or a cliff beside it. No building reaches the second.
const CEILINGS: [f32; 2] = [200.0, 850.0];

/// A point that lies on no surface.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Noise {
    /// Under the ground.
    Low,
    /// A bird, a cloud or sunlight.
    High,
}

/// How a point lies to the terrain.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Placement {
    /// Its height above it.
    pub height: f32,
    /// Whether it is plainly noise. The fine network may find more.
    pub noise: Option<Noise>,
    /// What the fine network knows of it, in the order of [`ATTRIBUTES`].
    pub attributes: [f32; ATTRIBUTES.len()],
}

/// The terrain under some [`Cells`].
#[derive(Debug)]
pub struct Surface {
    cells: Arc<Cells>,
    /// The chance that a cell's lowest point is ground, or minus the chance that it is noise.
    chances: Raster<f32>,
    /// Through the ground of each cell's neighbours.
    around: Raster<Plane>,
    /// The height of those planes once they pass through the cell's own ground.
    heights: Raster<f32>,
    /// The height of a cell's lowest point if that is likely ground, and else infinity.
    ground: Raster<f32>,
}

impl Surface {
    /// How many cells away another's chance may change the terrain. Its floor then looks
    /// [`Cells::FLOOR_REACH`] further.
    pub(crate) const REACH: i64 = 2 * PERIOD as i64 + 1;

    /// `chances` has a value for each of the [`Cells::indices`]: the chance that its lowest point is
    /// ground or, if it is more likely low noise, minus that chance.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn new(cells: Arc<Cells>, chances: &[f32], exec: &dyn Executor) -> Result<Self> {
        let size = cells.cells.size;
        let mut raster = Raster::zeros(size)?;
        cells.occupied().zip(chances).for_each(|(at, &chance)| raster[at] = chance);
        let weight = |at| {
            let share: f32 = (raster[at] - CHANCES[0]) / (CHANCES[1] - CHANCES[0]);
            share.clamp(0.0, 1.0).powi(2)
        };
        let sums = |merged: &[Raster<Sums>], level: usize, at| match level {
            0 => Sums::of(cells.cells[at].lowest, weight(at)),
            _ => merged[level - 1][at],
        };
        let mut merged = Vec::new();
        for level in 0..LEVELS - 1 {
            let side = CELL * (1 << level) as f64;
            let merge = |at| {
                let mut all = Sums::zeroed();
                for (child, place) in children(at) {
                    all.add(&sums(&merged, level, child), place.map(|cells| cells * side));
                }
                all
            };
            merged.push(Raster::from_fn(size.map(|cells| cells >> (level + 1)), exec, merge)?);
        }
        let floor = coarsest_minima(&cells.floor, exec)?;
        let sums = |level, at| sums(&merged, level, at);
        let around = planes::fit(size, sums, |at| floor[at], exec)?.swap_remove(0);
        let heights = Raster::from_fn(size, exec, |at| {
            let [x, y, z] = cells.cells[at].lowest;
            around[at].z + weight(at) * (z - around[at].at([x, y]))
        })?;
        let lowest = |at| if raster[at] > CHANCES[0] { cells.heights[at] } else { f32::INFINITY };
        let ground = Raster::from_fn(size, exec, lowest)?;
        Ok(Self { cells, chances: raster, around, heights, ground })
    }

    /// Where one of the points that the cells were made from lies.
    #[inline]
    pub fn describe(&self, position: [f64; 3], returns: Returns) -> Placement {
        let (at, point) = self.cells.find(position);
        let height = self.height(at, point);
        let attributes = self.attributes(at, point, height, returns);
        Placement { height, noise: self.noise(at, point[2], height), attributes }
    }

    /// Blends the planes of the four nearest cells.
    #[inline]
    fn height(&self, at: [usize; 2], [x, y, z]: [f32; 3]) -> f32 {
        let side = CELL as f32;
        let near = |index: usize, along: f32| {
            let (other, centre) = if along < 0.0 { (index - 1, -side) } else { (index + 1, side) };
            let share = along.abs() / side;
            [(index, along, 1.0 - share), (other, along - centre, share)]
        };
        let mut height = 0.0;
        for (row, y, down) in near(at[1], y) {
            for (column, x, across) in near(at[0], x) {
                let [a, b] = self.around[[column, row]].slopes;
                height += down * across * (z - self.heights[[column, row]] - a * x - b * y);
            }
        }
        height
    }

    #[inline]
    fn attributes(
        &self,
        at: [usize; 2],
        [x, y, z]: [f32; 3],
        height: f32,
        returns: Returns,
    ) -> [f32; ATTRIBUTES.len()] {
        let cell = &self.cells.cells[at];
        let terrain = &self.around[at];
        let lowest = &self.cells.planes[0][at];
        let rise =
            terrain.slopes[0] * (x - cell.lowest[0]) + terrain.slopes[1] * (y - cell.lowest[1]);
        [
            squash(height, 0.1),
            squash(z - terrain.at([x, y]), 0.1),
            squash(terrain.roughness, 0.05),
            squash(terrain.steepness(), 0.1),
            terrain.support,
            self.chances[at],
            squash(z - cell.lowest[2] - rise, 0.1),
            squash(cell.top - z, 0.2),
            squash(z - lowest.at([x, y]), 0.1),
            squash(lowest.roughness, 0.05),
            [0.0, -1.0, 1.0][returns as usize],
            squash(self.step(at, z).unwrap_or(height), 0.1),
        ]
    }

    /// The least step up or down to a point from the ground of the eight cells around. The terrain
    /// rounds off a cliff or a retaining wall, but this is small along its top.
    #[inline]
    fn step(&self, [x, y]: [usize; 2], z: f32) -> Option<f32> {
        let row = |y| &self.ground.values[y * self.ground.size[0] + x - 1..][..3];
        let [below, own, above] = [row(y - 1), row(y), row(y + 1)];
        let near = [below[0], below[1], below[2], own[0], own[2], above[0], above[1], above[2]];
        // Turning the sign to the last bit orders the steps by size, with no branch.
        let keys = near.map(|ground| (z - ground).to_bits().rotate_left(1));
        let least = f32::from_bits(keys.into_iter().min()?.rotate_right(1));
        least.is_finite().then_some(least)
    }

    #[inline]
    fn noise(&self, at: [usize; 2], z: f32, height: f32) -> Option<Noise> {
        if (-LOW_NOISE[0]..ISOLATION).contains(&height) {
            return None;
        }
        if height < 0.0 {
            let depth = LOW_NOISE[0] + LOW_NOISE[1] * self.around[at].roughness;
            return (self.chances[at] < 0.0 && height < -depth).then_some(Noise::Low);
        }
        let near = square(3).filter_map(|step| self.cells.cells.beside(at, step));
        let mut near = near.filter(|cell| cell.count > 0);
        let is_noise = match height {
            _ if height > CEILINGS[1] => true,
            _ if height > CEILINGS[0] => near.all(|cell| cell.lowest[2] < z - CEILINGS[0] / 2.0),
            _ => near.filter(|cell| cell.top > z - ISOLATION).nth(2).is_none(),
        };
        is_noise.then_some(Noise::High)
    }
}
