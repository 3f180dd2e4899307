//! What the coarse network knows of a cell. Saved models depend on every value here.

use strewn::exec::{self, Executor};
use strewn::memory;

use super::cell::{CELL, Returns};
use super::cells::Cells;
use super::planes::offset;
use super::raster::Raster;
use super::squash;
use crate::error::Result;

/// The coarse network's input channels.
pub const FEATURES: usize = 42;
/// Opposite directions are four places apart.
const NEIGHBOURS: [[isize; 2]; 8] =
    [[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]];
/// The radii of openings in cells: of the lowest points, and of those with their pits closed.
const OPENINGS: [usize; 6] = [1, 2, 4, 8, 15, 24];
const CLOSED_OPENINGS: [usize; 3] = [2, 7, 20];
/// The steps of a walk from the widest of those, and the rises that a step may take freely.
const WALK: usize = 24;
const FREE_RISES: [f32; 2] = [0.6, 1.6];
const CHUNK: usize = 1 << 10;

impl Cells {
    /// How many cells away another may change a cell's features. The walks look furthest.
    pub(crate) const REACH: i64 = (2 + 2 * CLOSED_OPENINGS[2] + WALK) as i64;

    /// A row of [`FEATURES`] values for each of the [`Cells::indices`].
    ///
    /// # Errors
    /// If memory runs out.
    pub fn features(&self, exec: &dyn Executor) -> Result<Vec<f32>> {
        let filter = |number: usize| match number {
            0..6 => self.heights.opened(OPENINGS[number]),
            6..9 => self.closed.opened(CLOSED_OPENINGS[number - 6]),
            9 => self.heights.closed(3),
            _ => self.heights.eroded(3),
        };
        let filtered = exec::try_map(exec, 11, filter)?;
        let walk = |number: usize| self.heights.climbs(&filtered[8], FREE_RISES[number], WALK);
        let climbs = exec::try_map(exec, FREE_RISES.len(), walk)?;
        let cells: Vec<_> = self.occupied().collect();
        let mut matrix = memory::zero_rows(cells.len(), FEATURES)?;
        exec::for_each_chunk_mut(exec, &mut matrix, CHUNK * FEATURES, |chunk, rows| {
            for (row, &at) in rows.chunks_exact_mut(FEATURES).zip(&cells[chunk * CHUNK..]) {
                let mut slots = row.iter_mut();
                let mut put = |value| *slots.next().expect("a feature has no channel") = value;
                self.steps(at, &mut put);
                self.residuals(at, &mut put);
                self.filters(at, &filtered, &mut put);
                self.column(at, &mut put);
                climbs.iter().for_each(|climbs| put(squash(climbs[at], 0.3)));
            }
        });
        Ok(matrix)
    }

    /// The rise to each neighbour, and the least and greatest bend along a line through the cell.
    fn steps(&self, at: [usize; 2], put: &mut impl FnMut(f32)) {
        let [x, y, z] = self.cells[at].lowest;
        let slopes = self.planes[1][at.map(|index| index / 2)].slopes.map(|s| s.clamp(-1.5, 1.5));
        let rises = NEIGHBOURS.map(|step| {
            let other = self.cells.beside(at, step).filter(|other| other.count > 0)?.lowest;
            // As if both points lay at their cells' centres.
            Some(other[2] - z - slopes[0] * (other[0] - x) - slopes[1] * (other[1] - y))
        });
        rises.iter().for_each(|rise| put(rise.map_or(0.0, |rise| squash(rise, 0.3))));
        put(rises.iter().flatten().count() as f32 / 8.0);
        let bends = (0..4).filter_map(|line| Some((rises[line]? + rises[line + 4]?).abs()));
        put(bends.clone().reduce(f32::min).map_or(0.0, |bend| squash(bend, 0.1)));
        put(bends.reduce(f32::max).map_or(0.0, |bend| squash(bend, 0.1)));
    }

    /// The height over each level's plane, which a slope does not change.
    fn residuals(&self, at: [usize; 2], put: &mut impl FnMut(f32)) {
        let [x, y, z] = self.cells[at].lowest;
        for (level, planes) in self.planes.iter().enumerate() {
            let plane = planes[at.map(|index| index >> level)];
            let [dx, dy] = offset(at, level).map(|cells| cells * CELL as f32);
            put(squash(z - plane.at([x + dx, y + dy]), if level == 0 { 0.1 } else { 0.3 }));
            if level < 2 {
                put(squash(plane.roughness, 0.1));
            }
            if level % 2 == 0 {
                put(squash(plane.steepness(), 0.1));
            }
        }
    }

    fn filters(&self, at: [usize; 2], filtered: &[Raster<f32>], put: &mut impl FnMut(f32)) {
        for raster in filtered.iter().chain([&self.closed, &self.floor]) {
            put(squash(self.heights[at] - raster[at], 0.3));
        }
    }

    /// What lies above the lowest point.
    fn column(&self, at: [usize; 2], put: &mut impl FnMut(f32)) {
        let cell = self.cells[at];
        for z in [cell.next[0].min(cell.top), cell.next[1].min(cell.top), cell.top] {
            put(squash(z - cell.lowest[2], 0.2));
        }
        put(cell.count as f32 / 4.0);
        put(f32::from(cell.returns == Returns::Last as u32));
        put(f32::from(cell.returns == Returns::Earlier as u32));
    }
}
