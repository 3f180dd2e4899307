//! Gather-GEMM: `out[target] += input[source] @ weights[offset]` over the pairs of a kernel map.

use std::ops::Range;

use super::PackedWeights;
use super::lookahead::{Lookahead, Pace};
use super::microkernel::{Operands, SHORT, TALL, accumulate, takes_tall, with_vectors};
use super::panels::{Panel, joined};
use crate::coords::{KernelMap, MAX_TILE_ROWS};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::memory::Aligned;
use crate::simd::{Kernel, Lanes, vectorized};
use crate::{Float, Rows, RowsMut};

/// A task takes no more panels than keep one offset's weights well inside the second-level cache.
const BLOCK_BYTES: usize = 128 << 10;
/// The most pairs that pass over one panel of weights while it is in the first-level cache.
const BATCH: usize = 16 * TALL;
/// The most tiles in a task. Consecutive tiles share rows, and each prefetches for the next.
const RUN: usize = 8;

/// What is applied to each output row while it is still in cache, in the order of the fields.
#[derive(Debug, Clone, Copy)]
pub struct Epilogue<'a, T> {
    /// Added to every row.
    pub bias: Option<&'a [T]>,
    /// Added row by row.
    pub residual: Option<Rows<'a, T>>,
    /// Whether negative values then become zero.
    pub relu: bool,
}

impl<T> Default for Epilogue<'_, T> {
    fn default() -> Self {
        Self { bias: None, residual: None, relu: false }
    }
}

/// Convolves `input` over `map`, overwriting `out`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows, channels or offsets.
pub fn forward<T: Float>(
    input: Rows<'_, T>,
    weights: &PackedWeights<T>,
    map: &KernelMap,
    epilogue: Epilogue<'_, T>,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let outputs = weights.outputs();
    input.expect_shape("the input", map.sources(), weights.inputs())?;
    out.as_rows().expect_shape("the output", map.targets(), outputs)?;
    ensure!(
        weights.volume == map.volume(),
        Shape,
        "the kernel has {} offsets, but the kernel map has {}",
        weights.volume,
        map.volume()
    );
    if let Some(bias) = epilogue.bias {
        Rows::new(bias, 1, bias.len())?.expect_shape("the bias", 1, outputs)?;
    }
    if let Some(residual) = epilogue.residual {
        residual.expect_shape("the residual", map.targets(), outputs)?;
    }
    let mut start = Aligned::zeros(1, weights.panels.padded_width)?;
    for (panel, bias) in weights.panels.list.iter().zip(epilogue.bias.iter().cycle()) {
        start[panel.column..][..panel.channels]
            .copy_from_slice(&bias[panel.output..][..panel.channels]);
    }
    let (start, out) = (&start[..], SharedMut::new(out.into_data()));
    weights.panels.shape.run(Forward { input, weights, map, start, epilogue, out, exec })
}

/// Built only by [`forward`], whose checks the unsafe blocks below rely on.
struct Forward<'a, T> {
    input: Rows<'a, T>,
    weights: &'a PackedWeights<T>,
    map: &'a KernelMap,
    /// The padded row that every sum starts from: the bias, or zeros.
    start: &'a [T],
    epilogue: Epilogue<'a, T>,
    out: SharedMut<'a, T>,
    exec: &'a dyn Executor,
}

/// The panels that one task computes.
struct Block<'a> {
    panels: &'a [Panel],
    runs: Vec<Panel>,
    /// The columns of a padded row, which are the width of the task's sums.
    columns: Range<usize>,
    outputs: Range<usize>,
}

impl<T: Float> Kernel<T> for Forward<'_, T> {
    type Output = Result<()>;

    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        let (tiles, blocks) = (self.map.tiles().len(), self.blocks());
        let runs =
            Chunks::of_size(tiles, (tiles * blocks.len() / (16 * self.exec.threads())).min(RUN));
        let width = blocks.iter().map(|block| block.columns.len()).max().unwrap_or(0);
        let rows = if self.is_padded() { MAX_TILE_ROWS.min(self.map.targets()) } else { 0 };
        let scratch = || Ok((Aligned::zeros(rows, width)?, Lookahead::default()));
        let tasks = runs.count() * blocks.len();
        exec::try_for_each_with(self.exec, tasks, scratch, |(padded, lookahead), task| {
            let (run, block) = (runs.range(task % runs.count()), &blocks[task / runs.count()]);
            for tile in run.clone() {
                self.look_ahead(tile, &run, block, lookahead);
                lanes.enter(
                    #[inline(always)]
                    || self.multiply(lanes, tile, block, lookahead, padded),
                );
                if self.is_padded() || self.epilogue.residual.is_some() || self.epilogue.relu {
                    vectorized(
                        #[inline(always)]
                        || self.finish(tile, block, padded),
                    );
                }
            }
            Ok(())
        })
    }
}

impl<T: Float> Forward<'_, T> {
    /// Columns are independent, so their cut may follow the thread count without changing a bit.
    fn blocks(&self) -> Vec<Block<'_>> {
        let panels = &self.weights.panels;
        let for_cache = (panels.matrix_len() * size_of::<T>()).div_ceil(BLOCK_BYTES);
        let for_threads = (4 * (self.exec.threads() - 1)).div_ceil(self.map.tiles().len().max(1));
        let size = Chunks::at_most(panels.list.len(), for_cache.max(for_threads)).size();
        let blocks = panels.list.chunks(size).map(|list| {
            let last = list[list.len() - 1];
            let outputs = list[0].output..last.output + last.channels;
            Block { panels: list, runs: joined(list), columns: panels.columns(list), outputs }
        });
        blocks.collect()
    }

    /// Whether sums need padded rows of their own. Otherwise they grow in the output itself.
    fn is_padded(&self) -> bool {
        self.weights.panels.padded_width > self.weights.outputs()
    }

    /// Lists the rows of the run's next tile, after those of `tile` itself if it is the first.
    fn look_ahead(&self, tile: usize, run: &Range<usize>, block: &Block<'_>, list: &mut Lookahead) {
        let (input, width) = (self.input.data().as_ptr(), self.input.width());
        list.clear();
        for tile in tile + usize::from(tile > run.start)..run.end.min(tile + 2) {
            list.add(input, width, self.map.main_sources(tile), 0..width);
            let targets = self.map.tile_targets(tile);
            list.add(self.out.address(0), self.weights.outputs(), targets, block.outputs.clone());
        }
    }

    /// Sums every pair of a tile, in the output or else in `padded`.
    #[inline(always)]
    fn multiply<L: Lanes<T>>(
        &self,
        lanes: L,
        number: usize,
        block: &Block<'_>,
        lookahead: &Lookahead,
        padded: &mut [T],
    ) {
        let (tile, targets) = (&self.map.tiles()[number], self.map.tile_targets(number));
        let input = self.input.data().as_ptr();
        let (matrix_len, depth) = (self.weights.panels.matrix_len(), self.weights.panels.depth);
        let (first_row, stride) = (self.start[block.columns.clone()].as_ptr(), block.columns.len());
        // A target's first pair reads the starting row, so no pass has to clear the sums.
        let mut rows = [(first_row, padded.as_mut_ptr()); MAX_TILE_ROWS];
        for (slot, ((_, sums), &target)) in rows.iter_mut().zip(targets).enumerate() {
            *sums = if self.is_padded() {
                sums.wrapping_add(slot * stride)
            } else {
                self.out.address(target as usize * self.weights.outputs() + block.outputs.start)
            };
        }
        let mut pace = lookahead.over(tile.sources.len() / TALL * block.panels.len());
        let mut batch =
            Batch { pairs: [Pair { input, from: first_row, to: rows[0].1 }; _], len: 0 };
        for (offset, Range { mut start, end }) in self.map.groups(tile) {
            let matrix = &self.weights.values[offset * matrix_len..][..matrix_len];
            while start < end {
                let pairs = start..end.min(start + BATCH);
                batch.fill(self.input, &tile.sources[pairs.clone()], &tile.slots[pairs], &mut rows);
                for panel in block.panels {
                    let weights = matrix[panel.column * depth..].as_ptr();
                    let (channel, column) = (panel.input, panel.column - block.columns.start);
                    let step = PanelStep { weights, depth, channel, column };
                    // SAFETY: a map's sources are rows of `input` and its slots are this tile's
                    // targets, whose columns in this block no other task has. A panel lies inside
                    // an input row, a packed matrix and the block's columns.
                    with_vectors!(panel.vectors, L, VECTORS => unsafe {
                        batch.multiply::<L, VECTORS>(lanes, step, &mut pace);
                    });
                }
                start += batch.len;
            }
        }
        for &(_, sums) in rows[..targets.len()].iter().filter(|(from, _)| *from == first_row) {
            // SAFETY: as above. This target has no pair, so nothing has been written to it.
            unsafe { sums.copy_from_nonoverlapping(first_row, stride) };
        }
    }

    /// Brings a tile's sums to the output, and applies the rest of the epilogue.
    #[inline(always)]
    fn finish(&self, number: usize, block: &Block<'_>, padded: &[T]) {
        for (slot, &target) in self.map.tile_targets(number).iter().enumerate() {
            for run in &block.runs {
                let first = target as usize * self.weights.outputs() + run.output;
                // SAFETY: a target belongs to one tile, and a channel to one block.
                let out = unsafe { self.out.part(first, run.channels) };
                if self.is_padded() {
                    let column = slot * block.columns.len() + run.column - block.columns.start;
                    out.copy_from_slice(&padded[column..][..run.channels]);
                }
                if let Some(residual) = self.epilogue.residual {
                    let residual = &residual.data()[first..];
                    out.iter_mut().zip(residual).for_each(|(out, value)| *out += *value);
                }
                if self.epilogue.relu {
                    out.iter_mut()
                        .for_each(|out| *out = if *out < T::ZERO { T::ZERO } else { *out });
                }
            }
        }
    }
}

/// An input row, and where the sums that it adds to are read and written.
#[derive(Clone, Copy)]
struct Pair<T> {
    input: *const T,
    from: *const T,
    to: *mut T,
}

/// Some pairs of one offset.
struct Batch<T> {
    pairs: [Pair<T>; BATCH + SHORT],
    len: usize,
}

/// A packed panel, the first input channel that it reads, and the first column that it adds to.
#[derive(Clone, Copy)]
struct PanelStep<T> {
    weights: *const T,
    depth: usize,
    channel: usize,
    column: usize,
}

impl<T: Copy> Batch<T> {
    /// Takes up to `BATCH` pairs, and notes in `rows` that their targets' sums have begun.
    #[inline(always)]
    fn fill(
        &mut self,
        input: Rows<'_, T>,
        sources: &[u32],
        slots: &[u16],
        rows: &mut [(*const T, *mut T); MAX_TILE_ROWS],
    ) {
        let (start, width) = (input.data().as_ptr(), input.width());
        for (pair, (&source, &slot)) in self.pairs.iter_mut().zip(sources.iter().zip(slots)) {
            let (from, to) = &mut rows[usize::from(slot) % MAX_TILE_ROWS];
            let input = start.wrapping_add(source as usize * width);
            *pair = Pair { input, from: std::mem::replace(from, *to), to: *to };
        }
        // Copies of the last pair fill the last register tile, and add nothing further.
        self.len = sources.len();
        let last = self.pairs[self.len - 1];
        self.pairs[self.len..][..SHORT].fill(last);
    }

    /// # Safety
    /// The panel must lie inside every input row and row of sums.
    #[inline(always)]
    unsafe fn multiply<L: Lanes<T>, const VECTORS: usize>(
        &self,
        lanes: L,
        panel: PanelStep<T>,
        pace: &mut Pace<'_>,
    ) {
        let mut first = 0;
        // SAFETY: the caller's promise. A tile ends at most `SHORT - 1` rows past the last pair.
        unsafe {
            while takes_tall(self.len.saturating_sub(first)) {
                pace.step();
                self.multiply_rows::<L, TALL, VECTORS>(lanes, panel, first);
                first += TALL;
            }
            while first < self.len {
                self.multiply_rows::<L, SHORT, VECTORS>(lanes, panel, first);
                first += SHORT;
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply_rows<L: Lanes<T>, const ROWS: usize, const VECTORS: usize>(
        &self,
        lanes: L,
        PanelStep { weights, depth, channel, column }: PanelStep<T>,
        first: usize,
    ) {
        // SAFETY: promised to `multiply`.
        unsafe {
            let pairs = self.pairs.get_unchecked(first..first + ROWS);
            let mut inputs = [pairs[0].input; ROWS];
            for row in 0..ROWS {
                inputs[row] = pairs[row].input.add(channel);
            }
            let from = |row: usize| pairs[row].from.add(column);
            let to = |row: usize| pairs[row].to.add(column);
            accumulate::<T, L, ROWS, VECTORS>(lanes, Gathered { inputs, weights, depth }, from, to);
        }
    }
}

/// Input rows, read where they lie, times a packed panel.
#[derive(Clone, Copy)]
struct Gathered<T, const ROWS: usize> {
    inputs: [*const T; ROWS],
    weights: *const T,
    depth: usize,
}

impl<T: Copy, const ROWS: usize> Operands<T> for Gathered<T, ROWS> {
    #[inline(always)]
    fn depth(self) -> usize {
        self.depth
    }

    #[inline(always)]
    unsafe fn scalar(self, step: usize, row: usize) -> *const T {
        self.inputs[row].wrapping_add(step)
    }

    #[inline(always)]
    unsafe fn vectors(self, step: usize, width: usize) -> *const T {
        self.weights.wrapping_add(step * width)
    }
}
