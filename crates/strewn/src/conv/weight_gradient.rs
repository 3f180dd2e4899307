//! `gradient[offset] = sum of outer(input[source], output_gradient[target])` over a map's pairs.

use std::ops::Range;

use super::microkernel::{Operands, SHORT, TALL, accumulate, takes_tall};
use super::panels::{Panel, Panels, joined};
use super::weights::check_len;
use crate::coords::{KernelMap, MAX_TILE_ROWS};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::memory::{Aligned, LINE};
use crate::simd::{Kernel, Lanes, TileShape, prefetch_row};
use crate::{Float, Result, Rows};

/// Clearing and merging a partial sum costs about as much as ten pairs per offset: with this many
/// it is lost in the noise.
const PAIRS_PER_OFFSET_AND_PARTIAL: usize = 1024;
const MAX_PARTIALS: usize = 64;
/// The most pairs summed in registers at once. Their rows stay in the first-level cache while every
/// register tile of the matrix passes over them.
const BATCH: usize = 64;
/// How many rows ahead the output gradient is prefetched while it is staged.
const LOOKAHEAD: usize = 16;

/// Overwrites `out`, of shape (offsets, input channels / groups, output channels), with the
/// gradient of [`forward`](super::forward) in its weights.
///
/// # Errors
/// If the operands disagree in rows, channels or offsets, or the groups do not divide the channels.
pub fn weight_gradient<T: Float>(
    input: Rows<'_, T>,
    output_gradient: Rows<'_, T>,
    map: &KernelMap,
    groups: usize,
    out: &mut [T],
    exec: &dyn Executor,
) -> Result<()> {
    let shape = TileShape::native();
    let panels = Panels::new::<T>(shape, input.width(), output_gradient.width(), groups)?;
    with_panels(input, output_gradient, map, &panels, out, exec)
}

pub(super) fn with_panels<T: Float>(
    input: Rows<'_, T>,
    output_gradient: Rows<'_, T>,
    map: &KernelMap,
    panels: &Panels,
    out: &mut [T],
    exec: &dyn Executor,
) -> Result<()> {
    input.expect_shape("the input", map.sources(), panels.inputs)?;
    output_gradient.expect_shape("the output gradient", map.targets(), panels.outputs)?;
    check_len("the kernel gradient", out.len(), [map.volume(), panels.depth, panels.outputs])?;
    if out.is_empty() {
        return Ok(());
    }
    // The tiles of each partial sum depend on the map alone, so the bits do too.
    let partials = map.pair_count() / map.volume() / PAIRS_PER_OFFSET_AND_PARTIAL;
    let parts = Chunks::at_most(map.tiles().len(), partials.min(MAX_PARTIALS));
    let mut partials = Aligned::zeros(parts.count() * map.volume(), panels.matrix_len())?;
    let sums = SharedMut::new(&mut partials);
    panels.shape.run(WeightGradient { input, output_gradient, map, panels, parts, sums, exec })?;
    merge(&partials, panels, map.volume(), out, exec);
    Ok(())
}

/// Adds the packed partial sums in order, into the weights' own layout.
fn merge<T: Float>(
    partials: &[T],
    panels: &Panels,
    volume: usize,
    out: &mut [T],
    exec: &dyn Executor,
) {
    let (packed_len, matrix_len) = (panels.matrix_len(), panels.depth * panels.outputs);
    let chunks = Chunks::by_cost(volume, partials.len() / volume);
    exec::for_each_chunk_mut(exec, out, chunks.size() * matrix_len, |chunk, out| {
        out.fill(T::ZERO);
        for (offset, matrix) in chunks.range(chunk).zip(out.chunks_exact_mut(matrix_len)) {
            for packed in partials.chunks_exact(packed_len).skip(offset).step_by(volume) {
                for panel in &panels.list {
                    let packed = &packed[panel.column * panels.depth..];
                    let packed = packed.chunks_exact(panel.vectors * panels.lanes);
                    for (row, packed) in matrix.chunks_exact_mut(panels.outputs).zip(packed) {
                        let row = &mut row[panel.output..][..panel.channels];
                        row.iter_mut().zip(packed).for_each(|(sum, value)| *sum += *value);
                    }
                }
            }
        }
    });
}

/// Built only by [`with_panels`], whose checks the unsafe blocks below rely on.
struct WeightGradient<'a, T> {
    input: Rows<'a, T>,
    output_gradient: Rows<'a, T>,
    map: &'a KernelMap,
    panels: &'a Panels,
    /// The tiles of each partial sum.
    parts: Chunks,
    /// For each partial sum, a packed matrix for each offset.
    sums: SharedMut<'a, T>,
    exec: &'a dyn Executor,
}

impl<T: Float> Kernel<T> for WeightGradient<'_, T> {
    type Output = Result<()>;

    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        // Offsets and columns are independent, so their cuts may follow the thread count.
        let wanted = (8 * (self.exec.threads() - 1)).div_ceil(self.parts.count().max(1));
        let blocks = Chunks::at_most(self.panels.list.len(), wanted);
        let offsets = Chunks::at_most(self.map.volume(), wanted.div_ceil(blocks.count()));
        let per_part = blocks.count() * offsets.count();
        // An odd number of cache lines spreads the staged rows over all the cache's sets.
        let line = LINE / size_of::<T>();
        let widest = (blocks.size() * L::PANEL * L::LANES).min(self.panels.padded_width);
        let stride = if widest <= 2 * line { widest } else { (widest.div_ceil(line) | 1) * line };
        let stage = || Aligned::zeros(MAX_TILE_ROWS.min(self.map.targets()), stride);
        exec::try_for_each_with(self.exec, self.parts.count() * per_part, stage, |stage, task| {
            let (part, rest) = (task / per_part, task % per_part);
            let panels = &self.panels.list[blocks.range(rest % blocks.count())];
            let offsets = offsets.range(rest / blocks.count());
            let task = Task { part, panels, runs: joined(panels), offsets, stride };
            for tile in self.parts.range(part) {
                lanes.enter(
                    #[inline(always)]
                    || self.stage(&task, tile, stage),
                );
                lanes.enter(
                    #[inline(always)]
                    || self.multiply(lanes, &task, tile, stage),
                );
            }
            Ok(())
        })
    }
}

/// The share of one partial sum that a task computes.
struct Task<'a> {
    part: usize,
    panels: &'a [Panel],
    runs: Vec<Panel>,
    offsets: Range<usize>,
    /// The distance between staged rows.
    stride: usize,
}

impl<T: Float> WeightGradient<'_, T> {
    /// Copies the output gradient of a tile's targets into padded rows.
    #[inline(always)]
    fn stage(&self, task: &Task<'_>, tile: usize, stage: &mut [T]) {
        let (targets, first_column) = (self.map.tile_targets(tile), task.panels[0].column);
        for (slot, staged) in stage.chunks_exact_mut(task.stride).take(targets.len()).enumerate() {
            let row = self.output_gradient.row(targets[slot] as usize);
            let coming = targets[(slot + LOOKAHEAD).min(targets.len() - 1)];
            let coming = self.output_gradient.row(coming as usize);
            for run in &task.runs {
                prefetch_row(&raw const coming[run.output], run.channels);
                let staged = &mut staged[run.column - first_column..][..run.channels];
                staged.copy_from_slice(&row[run.output..][..run.channels]);
            }
        }
    }

    #[inline(always)]
    fn multiply<L: Lanes<T>>(&self, lanes: L, task: &Task<'_>, number: usize, stage: &[T]) {
        let (tile, depth) = (&self.map.tiles()[number], self.panels.depth);
        let (input, width) = (self.input.data().as_ptr(), self.input.width());
        let columns = self.panels.columns(task.panels);
        let mut rows = [(input, stage.as_ptr()); BATCH];
        for (offset, pairs) in self.map.groups(tile) {
            if !task.offsets.contains(&offset) {
                continue;
            }
            let matrix = (task.part * self.map.volume() + offset) * self.panels.matrix_len();
            let (first, len) = (matrix + columns.start * depth, columns.len() * depth);
            // SAFETY: only this task has these columns of this offset in this partial sum.
            let sums = unsafe { self.sums.part(first, len) };
            let batches = Chunks::at_most(pairs.len(), pairs.len().div_ceil(BATCH));
            for batch in 0..batches.count() {
                let batch = batches.range(batch);
                let batch = pairs.start + batch.start..pairs.start + batch.end;
                let members = tile.sources[batch.clone()].iter().zip(&tile.slots[batch.clone()]);
                for (row, (&source, &slot)) in rows.iter_mut().zip(members) {
                    let staged = stage.as_ptr().wrapping_add(usize::from(slot) * task.stride);
                    *row = (input.wrapping_add(source as usize * width), staged);
                }
                let coming = &tile.sources[batch.end..tile.sources.len().min(batch.end + BATCH)];
                // SAFETY: a map's sources are rows of `input`, and its slots are staged rows.
                unsafe { self.multiply_batch(lanes, task, &rows[..batch.len()], coming, sums) };
            }
        }
    }

    /// Adds the outer products of `rows` to the task's columns of one packed matrix, and meanwhile
    /// prefetches the input rows in `coming`.
    ///
    /// # Safety
    /// Each of `rows` is the address of an input row and of a staged row.
    #[inline(always)]
    unsafe fn multiply_batch<L: Lanes<T>>(
        &self,
        lanes: L,
        task: &Task<'_>,
        rows: &[(*const T, *const T)],
        coming: &[u32],
        sums: &mut [T],
    ) {
        let (depth, width) = (self.panels.depth, self.input.width());
        let pace = coming.len().div_ceil(task.panels.len() * depth.div_ceil(TALL));
        let mut unfetched = coming.iter();
        for panel in task.panels {
            let (column, stride) = (panel.column - task.panels[0].column, panel.vectors * L::LANES);
            let sums = &mut sums[column * depth..][..stride * depth];
            let mut channel = 0;
            while channel < depth {
                for &source in unfetched.by_ref().take(pace) {
                    let row = self.input.data().as_ptr().wrapping_add(source as usize * width);
                    prefetch_row(row, width);
                }
                let operands = Paired { rows, channel: panel.input + channel, column };
                let (sums, left) = (sums[channel * stride..].as_mut_ptr(), depth - channel);
                // SAFETY: each tile is no taller than the channels left in the group.
                channel += unsafe {
                    match left {
                        1 => operands.add_to::<L, 1>(lanes, sums, panel.vectors),
                        2 => operands.add_to::<L, 2>(lanes, sums, panel.vectors),
                        3 => operands.add_to::<L, 3>(lanes, sums, panel.vectors),
                        _ if left >= TALL && takes_tall(left) => {
                            operands.add_to::<L, TALL>(lanes, sums, panel.vectors)
                        }
                        _ => operands.add_to::<L, SHORT>(lanes, sums, panel.vectors),
                    }
                };
            }
        }
    }
}

/// A few channels of input rows, times a panel of the staged rows that they are paired with.
#[derive(Clone, Copy)]
struct Paired<'a, T> {
    rows: &'a [(*const T, *const T)],
    channel: usize,
    column: usize,
}

impl<T: Copy> Paired<'_, T> {
    /// Adds to `ROWS` consecutive rows of a packed panel, and returns `ROWS`.
    ///
    /// # Safety
    /// The panel and the input rows must each have that many left.
    #[inline(always)]
    unsafe fn add_to<L: Lanes<T>, const ROWS: usize>(
        self,
        lanes: L,
        first: *mut T,
        vectors: usize,
    ) -> usize {
        let mut sums = [first; ROWS];
        for (row, sum) in sums.iter_mut().enumerate() {
            *sum = first.wrapping_add(row * vectors * L::LANES);
        }
        // SAFETY: the caller's promise.
        unsafe { accumulate(lanes, self, sums, vectors) };
        ROWS
    }
}

impl<T: Copy> Operands<T> for Paired<'_, T> {
    #[inline(always)]
    fn depth(self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    unsafe fn scalar(self, step: usize, row: usize) -> *const T {
        // SAFETY: the caller's promise.
        unsafe { self.rows.get_unchecked(step) }.0.wrapping_add(self.channel + row)
    }

    #[inline(always)]
    unsafe fn vectors(self, step: usize, _width: usize) -> *const T {
        // SAFETY: the caller's promise.
        unsafe { self.rows.get_unchecked(step) }.1.wrapping_add(self.column)
    }
}
