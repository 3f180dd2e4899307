//! Cuts a cloud into overlapping tiles.

use std::collections::HashSet;
use std::convert::Infallible;

use strewn::exec::{self, Executor};
use strewn::{MAX_ROWS, memory};

use crate::error::{Result, ensure};

/// The rows that one task looks at.
const RUN: usize = 1 << 14;

/// The cells that a tile labels, without its buffer: on each axis, a start and an end.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Core([[i64; 2]; 3]);

/// What is added to the start and to the end of a core on each axis.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Margin(pub(crate) [[i64; 2]; 3]);

impl Core {
    pub(crate) fn padded(&self, margin: &Margin) -> [[i64; 2]; 3] {
        [0, 1, 2].map(|axis| [0, 1].map(|end| self.0[axis][end] + margin.0[axis][end]))
    }

    /// The longer of its sides along x and y.
    pub(crate) fn width(&self) -> i64 {
        (self.0[0][1] - self.0[0][0]).max(self.0[1][1] - self.0[1][0])
    }

    #[inline]
    pub(crate) fn holds(&self, cell: [i32; 3]) -> bool {
        let along = |axis: usize| {
            let at = i64::from(cell[axis]);
            (self.0[axis][0] <= at) & (at < self.0[axis][1])
        };
        along(0) & along(1) & along(2)
    }
}

impl Margin {
    /// Reaches every cell from any core.
    pub(crate) const EVERYWHERE: Self = Self([[-(1 << 32), 1 << 32]; 3]);

    pub(crate) fn union(self, other: Self) -> Self {
        Self([0, 1, 2].map(|axis| {
            let [start, end] = self.0[axis];
            let [other_start, other_end] = other.0[axis];
            [start.min(other_start), end.max(other_end)]
        }))
    }

    /// The farthest that it reaches beyond a core.
    pub(crate) fn reach(&self) -> i64 {
        self.0.iter().fold(0, |far, &[start, end]| far.max(-start).max(end))
    }
}

/// A core, and the ascending rows within the margin of it.
pub(crate) struct Tile {
    pub(crate) core: Core,
    pub(crate) rows: Vec<u32>,
    /// How many of the rows are wanted and in the core.
    pub(crate) own: usize,
}

/// A number of cells, and the box around them.
#[derive(Clone, Copy)]
struct Extent {
    own: usize,
    low: [i32; 3],
    high: [i32; 3],
}

impl Extent {
    const EMPTY: Self = Self { own: 0, low: [i32::MAX; 3], high: [i32::MIN; 3] };

    #[inline]
    fn join(mut self, other: Self) -> Self {
        self.own += other.own;
        for axis in 0..3 {
            self.low[axis] = self.low[axis].min(other.low[axis]);
            self.high[axis] = self.high[axis].max(other.high[axis]);
        }
        self
    }
}

/// Halves a cloud until each part is small enough, so dense places get small tiles and empty ones
/// get none. Only the parts on the way to one tile exist at a time.
pub(crate) struct Tiling<'a> {
    /// Each point's cell.
    pub(crate) cells: &'a [[i32; 3]],
    /// The points that cores are drawn around, unless all are.
    pub(crate) wanted: Option<&'a [bool]>,
    pub(crate) margin: Margin,
    /// Cores start and end at multiples of this.
    pub(crate) unit: [i64; 3],
    /// A core is not cut along an axis on which it is no longer than this.
    pub(crate) smallest: [i64; 3],
    pub(crate) exec: &'a dyn Executor,
}

impl Tiling<'_> {
    /// Calls `visit` on tiles whose cores hold each wanted row once, and which `fit` if they can.
    pub(crate) fn visit(
        &self,
        rows: Vec<u32>,
        fits: &dyn Fn(&Tile) -> bool,
        visit: &mut dyn FnMut(&Tile) -> Result<()>,
    ) -> Result<()> {
        let everywhere = Core([[i64::MIN, i64::MAX]; 3]);
        let mut pending = Vec::from_iter(self.tile(everywhere, &rows)?);
        drop(rows);
        while let Some(tile) = pending.pop() {
            match self.halves(tile.core).filter(|_| !fits(&tile)) {
                None => visit(&tile)?,
                Some(halves) => {
                    for half in halves {
                        pending.extend(self.tile(half, &tile.rows)?);
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether a row is wanted and in the core.
    #[inline]
    pub(crate) fn answers(&self, core: Core, row: u32) -> bool {
        self.wanted.is_none_or(|mask| mask[row as usize]) && core.holds(self.cells[row as usize])
    }

    /// The tile of the wanted `rows` that are in `bounds`, with its core drawn tightly around them.
    fn tile(&self, bounds: Core, rows: &[u32]) -> Result<Option<Tile>> {
        let runs = map_runs(rows, self.exec, |rows| {
            let own = rows.iter().filter(|&&row| self.answers(bounds, row));
            own.fold(Extent::EMPTY, |all, &row| {
                let cell = self.cells[row as usize];
                all.join(Extent { own: 1, low: cell, high: cell })
            })
        });
        let Extent { own, low, high } = runs.into_iter().fold(Extent::EMPTY, Extent::join);
        if own == 0 {
            return Ok(None);
        }
        let core = Core([0, 1, 2].map(|axis| {
            let unit = self.unit[axis];
            let block = |at: i32| i64::from(at).div_euclid(self.unit[axis]);
            [block(low[axis]) * unit, (block(high[axis]) + 1) * unit]
        }));
        let padded = Core(core.padded(&self.margin));
        let near = kept(rows, self.exec, |row| padded.holds(self.cells[row as usize]))?;
        Ok(Some(Tile { core, rows: near, own }))
    }

    fn halves(&self, core: Core) -> Option<[Core; 2]> {
        let length = |axis: usize| core.0[axis][1] - core.0[axis][0];
        let can_be_cut = |&axis: &usize| length(axis) > self.unit[axis].max(self.smallest[axis]);
        let axis = (0..3).filter(can_be_cut).max_by_key(|&axis| length(axis))?;
        let cut = core.0[axis][0] + length(axis) / self.unit[axis] / 2 * self.unit[axis];
        let mut lower = core;
        let mut upper = core;
        (lower.0[axis][1], upper.0[axis][0]) = (cut, cut);
        Some([upper, lower])
    }

    /// About how many cells of a grid `stride` times as coarse hold a row of the tile. Only the
    /// cells whose hash is small are counted.
    pub(crate) fn occupied(&self, tile: &Tile, stride: [i32; 3]) -> usize {
        const ONE_IN: u64 = 64;
        let shifts = stride.map(i32::ilog2);
        let hash = |cell: [i32; 3]| {
            cell.into_iter().zip(shifts).fold(0u64, |hash, (at, shift)| {
                (hash.rotate_left(29) ^ (at >> shift) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            })
        };
        let small = map_runs(&tile.rows, self.exec, |rows| {
            let hashes = rows.iter().map(|&row| hash(self.cells[row as usize]));
            Vec::from_iter(hashes.filter(|&hash| hash < u64::MAX / ONE_IN))
        });
        small.into_iter().flatten().collect::<HashSet<_>>().len() * ONE_IN as usize
    }
}

/// The floor of each position's `place`, held inside `i32`.
pub(crate) fn cells_of(
    positions: &[[f64; 3]],
    place: impl Fn([f64; 3]) -> [f64; 3] + Sync,
    exec: &dyn Executor,
) -> Result<Vec<[i32; 3]>> {
    const CHUNK: usize = 1 << 13;
    let mut cells = memory::zeros::<[i32; 3]>(positions.len())?;
    exec::for_each_chunk_mut(exec, &mut cells, CHUNK, |chunk, part| {
        for (cell, &position) in part.iter_mut().zip(&positions[chunk * CHUNK..]) {
            // `f64::floor` is a library call on baseline x86-64.
            for (cell, value) in cell.iter_mut().zip(place(position)) {
                let whole = value as i32;
                *cell = whole.saturating_sub(i32::from(f64::from(whole) > value));
            }
        }
    });
    Ok(cells)
}

/// The rows below `count` that `keep` accepts.
pub(crate) fn rows_where(
    count: usize,
    exec: &dyn Executor,
    keep: impl Fn(usize) -> bool + Sync,
) -> Result<Vec<u32>> {
    ensure!(count <= MAX_ROWS, Input, "{count} points are more than the limit of {MAX_ROWS}");
    select(count, exec, |at| at as u32, |row| keep(row as usize))
}

/// The `rows` that `keep` accepts.
pub(crate) fn kept(
    rows: &[u32],
    exec: &dyn Executor,
    keep: impl Fn(u32) -> bool + Sync,
) -> Result<Vec<u32>> {
    select(rows.len(), exec, |at| rows[at], keep)
}

fn select(
    count: usize,
    exec: &dyn Executor,
    row_at: impl Fn(usize) -> u32 + Sync,
    keep: impl Fn(u32) -> bool + Sync,
) -> Result<Vec<u32>> {
    let mut rows = memory::zeros::<u32>(count)?;
    let mut runs = Vec::from_iter(rows.chunks_mut(RUN).map(|run| (run, 0)));
    exec::for_each_chunk_mut(exec, &mut runs, 1, |number, run| {
        let (run, len) = &mut run[0];
        let mut filled = 0;
        for row in (number * RUN..).take(run.len()).map(&row_at) {
            run[filled] = row;
            filled += usize::from(keep(row));
        }
        *len = filled;
    });
    let lens = Vec::from_iter(runs.into_iter().map(|run| run.1));
    let mut filled = 0;
    for (start, len) in (0..).step_by(RUN).zip(lens) {
        if start > filled {
            rows.copy_within(start..start + len, filled);
        }
        filled += len;
    }
    rows.truncate(filled);
    rows.shrink_to_fit();
    Ok(rows)
}

/// What `work` makes of each run of the rows, in order.
pub(crate) fn map_runs<R: Send>(
    rows: &[u32],
    exec: &dyn Executor,
    work: impl Fn(&[u32]) -> R + Sync,
) -> Vec<R> {
    let run = |number: usize| &rows[number * RUN..rows.len().min((number + 1) * RUN)];
    let runs = rows.len().div_ceil(RUN);
    let Ok(results) = exec::try_map(exec, runs, |number| Ok::<_, Infallible>(work(run(number))));
    results
}
