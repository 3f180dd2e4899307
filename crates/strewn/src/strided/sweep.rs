//! How one thread reduces its piece of a plan.
//!
//! A tile is a matrix whose one side is output elements and whose other is what they reduce. Long
//! reduced rows are folded *across*. Everything else is folded *down*, one output to a vector lane:
//! short rows after a transpose, and few outputs after laying several rows side by side.

use super::folds::{Cells, Matrix, Reducer};
use super::layout::PerAxis;
use super::plan::Plan;
use super::stage::{Buffer, Port, Stage};
use super::tiles::{TILE_BYTES, Tile, step_within, walk};

/// The operand whose offsets count the elements of each result in row-major order. It has no data.
pub(super) const POSITION: usize = 0;
pub(super) const INPUT: usize = 1;
pub(super) const OUTPUT: usize = 2;

/// From this length on, a row repays the folding of its lanes into one.
const LONG_ROW: usize = 128;
/// Fewer output elements do not fill enough vectors.
const NARROW: usize = 64;
/// The most cells that rows laid side by side may fill. With more, a band of them is no longer read
/// nearly in order, and memory is half as fast.
const SIDE_BY_SIDE: usize = 128;

/// A reduction's operands and loops.
pub(super) struct Job {
    pub(super) input: Port,
    pub(super) output: Port,
    pub(super) reducer: Reducer,
    /// What a mean divides its `f64` sums by.
    pub(super) divisor: Option<f64>,
}

/// The tiling of a plan. The parts of a plan that was split along a reduced axis share one.
pub(super) struct Tiling {
    steps: PerAxis<usize>,
    is_across: bool,
    /// How many rows lie side by side. Each output element has this many cells.
    lanes: usize,
    /// The output elements in a full tile, and the workloads of each.
    outputs: usize,
    depth: usize,
}

impl Tiling {
    pub(super) fn new(plan: &Plan, job: &Job) -> Self {
        let axes = &plan.axes;
        let room = TILE_BYTES / job.input.widest_size();
        let stride = |axis: usize| axes[axis].strides[INPUT].unsigned_abs();
        let mut reduced = 0..plan.reduced;
        let mut kept = plan.reduced..axes.len();
        let mut steps = PerAxis::from_elem(1, axes.len());
        let mut outputs = 1;
        let mut depth = 1;
        let mut is_across = plan.output_elements() == 1;
        // The tile grows in the input's memory order. Each kind of axis stops at the first that
        // does not fit whole, so the positions in a tile are consecutive.
        while !(reduced.is_empty() && kept.is_empty()) {
            let is_reduced = !reduced.is_empty()
                && (kept.is_empty() || stride(reduced.start) < stride(kept.start));
            let free = room / (outputs * depth);
            let (next, count, free) = match is_reduced {
                true => (&mut reduced, &mut depth, free),
                // Leave room for a band of rows, so that cells are not reloaded for each.
                false => {
                    let free = free.min(room / 4 / outputs);
                    (&mut kept, &mut outputs, free)
                }
            };
            let axis = next.start;
            let len = axes[next.start].len;
            steps[axis] = step_within(len, free);
            *count *= steps[axis];
            next.start = if steps[axis] < len { next.end } else { axis + 1 };
            is_across |= outputs == 1 && depth >= LONG_ROW;
        }
        let lanes = match is_across || outputs >= NARROW || job.reducer.is_ordered {
            true => 1,
            false => 1 << (SIDE_BY_SIDE / outputs).min(depth / 8).max(1).ilog2(),
        };
        Self { steps, is_across, lanes, outputs, depth }
    }
}

/// The cells of one tile of output elements.
pub(super) struct Results {
    values: Buffer,
    /// The positions and the winners.
    places: Option<[Buffer; 2]>,
    size: usize,
}

impl Results {
    pub(super) fn new(job: &Job, tiling: &Tiling) -> Self {
        let len = tiling.outputs * tiling.lanes;
        let size = job.reducer.holds.size();
        let places = || [size_of::<i64>(), size_of::<u32>()].map(|size| Buffer::new(len * size));
        Self { values: Buffer::new(len * size), places: job.reducer.locates.then(places), size }
    }

    /// The cells from `first` on.
    fn cells(&mut self, first: usize) -> Cells {
        let starts = |places: &mut [Buffer; 2]| places.each_mut().map(Buffer::start);
        let [positions, winners] = self.places.as_mut().map_or([std::ptr::null_mut(); 2], starts);
        Cells {
            values: self.values.start().wrapping_add(first * self.size),
            positions: positions.cast::<i64>().wrapping_add(first),
            winners: winners.cast::<u32>().wrapping_add(first),
        }
    }
}

/// One thread's buffers for a plan.
///
/// Each unsafe method needs a plan whose offsets are elements of the job's ports and whose outputs
/// no other thread writes, and results that were made for this tiling.
pub(super) struct Sweep<'a> {
    job: &'a Job,
    tiling: &'a Tiling,
    plan: &'a Plan,
    input: Stage,
    output: Stage,
}

impl<'a> Sweep<'a> {
    pub(super) fn new(job: &'a Job, tiling: &'a Tiling, plan: &'a Plan) -> Self {
        let input = Stage::new(job.input, tiling.outputs * tiling.depth);
        Self { job, tiling, plan, input, output: Stage::new(job.output, tiling.outputs) }
    }

    /// Visits each tile of output elements.
    pub(super) fn for_each_tile(mut self, visit: &mut dyn FnMut(&mut Self, &Tile)) {
        let plan = self.plan;
        let steps = &self.tiling.steps;
        let kept = plan.reduced..plan.axes.len();
        walk(&plan.axes[kept.clone()], &steps[kept], plan.starts, &mut |tile| {
            visit(&mut self, tile)
        });
    }

    /// Reduces all of the plan's workloads for these output elements.
    pub(super) unsafe fn accumulate(&mut self, kept: &Tile, results: &mut Results) {
        let Self { plan, tiling, .. } = &*self;
        let reducer = self.job.reducer;
        let plan = *plan;
        let tiling = *tiling;
        let outputs = kept.len();
        let cells = results.cells(0);
        // SAFETY: the caller's promise. The tiling sized the results and the stage for its tiles.
        unsafe {
            (reducer.reset)(cells, outputs * tiling.lanes);
            walk(&plan.axes[..plan.reduced], &tiling.steps, kept.offsets, &mut |reduced| {
                let matrix = self.matrix(kept, reduced);
                if tiling.is_across {
                    (reducer.across)(&matrix, cells);
                } else {
                    side_by_side(matrix, tiling.lanes).for_each(|it| (reducer.down)(&it, cells));
                }
            });
            for half in (0..tiling.lanes.ilog2()).rev().map(|bit| 1 << bit) {
                (reducer.merge)(cells, results.cells(half * outputs), half * outputs, half as i64);
            }
        }
    }

    /// The input's tile, where it lies if that is possible.
    unsafe fn matrix(&mut self, kept: &Tile, reduced: &Tile) -> Matrix {
        let (columns, rows) = if self.tiling.is_across { (reduced, kept) } else { (kept, reduced) };
        let port = &self.job.input;
        let width = columns.len();
        let offset = reduced.offsets[INPUT];
        let ahead =
            Some(reduced.ahead(INPUT)).filter(|&ahead| ahead != 0).unwrap_or(kept.ahead(INPUT));
        let mut tile_copy =
            self.input.tile_copy(columns.dims(INPUT).chain(rows.dims(INPUT)), ahead);
        // The copy of a dense tile is as large as the tile, so the fold can fetch the next one in
        // step.
        let is_mirrored = port.is_direct() && tile_copy.transposes_dense_source(port.stored_size());
        if is_mirrored {
            tile_copy = tile_copy.without_lookahead();
        }
        let source = port.start.wrapping_offset(offset);
        let may_have_gaps = self.tiling.lanes == 1;
        let (start, stride) = match *tile_copy.axes() {
            [row, next]
                if (row.len, row.from) == (width, row.to) && port.is_direct() && may_have_gaps =>
            {
                (source, next.from)
            }
            // SAFETY: the caller's promise.
            _ => (
                unsafe { self.input.load(offset, &tile_copy) },
                (width * port.used_size()) as isize,
            ),
        };
        let next = source.wrapping_offset(ahead).addr().wrapping_sub(start.addr()) as isize;
        let ahead = if ahead != 0 && (is_mirrored || start == source) { next } else { 0 };
        let position = reduced.offsets[POSITION] as i64;
        Matrix { start, rows: rows.len(), width, stride, ahead, position, step: 1 }
    }

    /// Folds the results of a later part of the plan into those of an earlier one.
    pub(super) unsafe fn merge(&self, kept: &Tile, earlier: &mut Results, later: &mut Results) {
        // SAFETY: the caller's promise.
        unsafe { (self.job.reducer.merge)(earlier.cells(0), later.cells(0), kept.len(), 0) };
    }

    /// Writes finished results to the output.
    pub(super) unsafe fn store(&mut self, kept: &Tile, results: &mut Results) {
        let cells = results.cells(0);
        let values = if self.job.reducer.locates { cells.positions.cast() } else { cells.values };
        let tile_copy = self.output.tile_copy(kept.dims(OUTPUT), kept.ahead(OUTPUT));
        // SAFETY: the caller's promise, and a job with a divisor holds `f64`.
        unsafe {
            if let Some(divisor) = self.job.divisor {
                let sums = std::slice::from_raw_parts_mut(values.cast::<f64>(), kept.len());
                sums.iter_mut().for_each(|sum| *sum /= divisor);
            }
            self.output.store(kept.offsets[OUTPUT], &tile_copy, values);
        }
    }
}

/// A packed matrix with each `lanes` rows read as one, and then the rows left over as one more.
fn side_by_side(matrix: Matrix, lanes: usize) -> impl Iterator<Item = Matrix> {
    let rows = matrix.rows >> lanes.ilog2();
    let rest = matrix.rows & (lanes - 1);
    let width = matrix.width * lanes;
    let stride = matrix.stride * lanes as isize;
    let whole = Matrix { rows, width, stride, step: lanes as i64, ..matrix };
    let left_over = Matrix {
        start: matrix.start.wrapping_offset(rows as isize * stride),
        rows: usize::from(rest > 0),
        width: matrix.width * rest,
        position: matrix.position + (rows * lanes) as i64,
        ..whole
    };
    [whole, left_over].into_iter().filter(|matrix| matrix.rows > 0)
}
