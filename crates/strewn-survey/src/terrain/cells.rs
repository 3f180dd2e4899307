//! The cells of a box, and the shapes that their lowest points make.

use bytemuck::Zeroable;
use strewn::exec::Executor;

use super::cell::{CELL, Cell, Window, locate};
use super::planes::{self, LEVELS, PERIOD, Plane, Sums, children};
use super::raster::{Raster, square};
use crate::error::{Error, Result};

/// How far the floor looks, in cells: past the middle of the widest roofs.
const FLOOR_RADIUS: usize = 48;
const MOST_CELLS: f64 = 1e8;

/// The lowest points of a cloud, and the shape that they make.
#[derive(Debug)]
pub struct Cells {
    corner: [i64; 2],
    pub(super) cells: Raster<Cell>,
    /// Each cell's lowest height.
    pub(super) heights: Raster<f32>,
    /// The same without pits of one or two cells, which may be noise.
    pub(super) closed: Raster<f32>,
    /// The lowest of those within [`FLOOR_RADIUS`].
    pub(super) floor: Raster<f32>,
    /// For each level, planes through the lowest point of each of its cells.
    pub(super) planes: Vec<Raster<Plane>>,
}

impl Cells {
    /// How many cells away another may change a cell's floor.
    pub(crate) const FLOOR_REACH: i64 = FLOOR_RADIUS as i64 + 2;

    /// Takes cells with their columns and rows. Those that share a place are merged.
    ///
    /// # Errors
    /// If the box around them has over 10⁸ cells, or memory runs out.
    pub fn new(
        given: impl Iterator<Item = ([i64; 2], Cell)> + Clone,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let windows = given.clone().map(|(index, _)| Window::of(index));
        let Window { low, high } = windows.reduce(Window::union).unwrap_or(Window::of([0; 2]));
        let [columns, rows] = [0, 1].map(|axis| high[axis] as f64 - low[axis] as f64 + 1.0);
        if columns * rows > MOST_CELLS {
            return Err(Error::Input(format!("the points span over {MOST_CELLS} terrain cells")));
        }
        // Whole cells of the coarsest level, with an empty cell around each point to blend with.
        let period = PERIOD as i64;
        let corner = low.map(|index| (index - 1).div_euclid(period) * period);
        let size = [0, 1].map(|n| ((high[n] + 2 - corner[n]) as usize).next_multiple_of(PERIOD));
        let mut cells = Raster::<Cell>::zeros(size)?;
        for (index, cell) in given {
            cells[[0, 1].map(|axis| (index[axis] - corner[axis]) as usize)].merge(&cell);
        }
        let height = |at| if cells[at].count > 0 { cells[at].lowest[2] } else { f32::INFINITY };
        let heights = Raster::from_fn(size, exec, height)?;
        let closed = heights.closed(1)?;
        let floor = closed.eroded(FLOOR_RADIUS)?;
        let planes = lowest_planes(&cells, &heights, exec)?;
        Ok(Self { corner, cells, heights, closed, floor, planes })
    }

    /// The cells that have a point, row by row.
    pub(super) fn occupied(&self) -> impl Iterator<Item = [usize; 2]> + Clone {
        let [width, height] = self.cells.size;
        let all = (0..height).flat_map(move |y| (0..width).map(move |x| [x, y]));
        all.filter(|&at| self.cells[at].count > 0)
    }

    /// The column and row of each cell that has a point, on the grid through the origin.
    pub fn indices(&self) -> Vec<[i64; 2]> {
        let index = |at: [usize; 2]| [0, 1].map(|axis| at[axis] as i64 + self.corner[axis]);
        self.occupied().map(index).collect()
    }

    /// The cell of one of the points that it was made from, and the point's place in it.
    #[inline]
    pub(super) fn find(&self, position: [f64; 3]) -> ([usize; 2], [f32; 3]) {
        let (index, point) = locate(position);
        ([(index[0] - self.corner[0]) as usize, (index[1] - self.corner[1]) as usize], point)
    }

    /// For each cell that has a point, the row of its lowest among the `positions` that it was made
    /// from.
    pub fn lowest_rows(&self, positions: &[[f64; 3]]) -> Result<Vec<u32>> {
        let mut rows = Raster::zeros(self.cells.size)?;
        for (row, &position) in (0..).zip(positions) {
            let (at, point) = self.find(position);
            if point == self.cells[at].lowest {
                rows[at] = row;
            }
        }
        Ok(self.occupied().map(|at| rows[at]).collect())
    }
}

/// For each cell of the coarsest level, the lowest of these heights in it and around it.
pub(super) fn coarsest_minima(
    heights: &Raster<f32>,
    exec: &dyn Executor,
) -> strewn::Result<Raster<f32>> {
    let size = heights.size.map(|cells| cells / PERIOD);
    let own = Raster::from_fn(size, exec, |[x, y]| {
        let row =
            |dy| &heights.values[(y * PERIOD + dy) * heights.size[0] + x * PERIOD..][..PERIOD];
        (0..PERIOD).flat_map(row).copied().fold(f32::INFINITY, f32::min)
    })?;
    Raster::from_fn(size, exec, |at| {
        let near = square(1).filter_map(|step| own.beside(at, step).copied());
        Some(near.fold(f32::INFINITY, f32::min)).filter(|z| z.is_finite()).unwrap_or(0.0)
    })
}

fn lowest_planes(
    cells: &Raster<Cell>,
    heights: &Raster<f32>,
    exec: &dyn Executor,
) -> strewn::Result<Vec<Raster<Plane>>> {
    let finest = |at| [cells[at].lowest[0], cells[at].lowest[1], heights[at]];
    let mut lowest = vec![Raster::from_fn(cells.size, exec, finest)?];
    for level in 0..LEVELS - 1 {
        let side = CELL * (1 << level) as f64;
        let below = &lowest[level];
        lowest.push(Raster::from_fn(below.size.map(|cells| cells / 2), exec, |at| {
            let points = children(at).map(|(child, [dx, dy])| {
                let [x, y, z] = below[child];
                [x + (dx * side) as f32, y + (dy * side) as f32, z]
            });
            points.into_iter().fold(points[0], |a, b| if b[2] < a[2] { b } else { a })
        })?);
    }
    let sums = |level: usize, at| match lowest[level][at] {
        [_, _, f32::INFINITY] => Sums::zeroed(),
        point => Sums::of(point, 1.0),
    };
    let floor = coarsest_minima(heights, exec)?;
    planes::fit(cells.size, sums, |at| floor[at], exec)
}
