//! Gather-GEMM: `out[target] += input[source] @ weights[offset]` over the pairs of a kernel map.

use std::ops::Range;

use super::PackedWeights;
use super::microkernel::{Operands, SHORT, TALL, accumulate, takes_tall};
use super::panels::{Panel, joined};
use crate::coords::{KernelMap, MAX_TILE_ROWS, Tile};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::memory::Aligned;
use crate::simd::{Kernel, Lanes, prefetch_row};
use crate::{Float, Rows, RowsMut};

/// A task takes no more panels than keep one offset's weights well inside the second-level cache.
const BLOCK_BYTES: usize = 128 << 10;
/// How many pairs ahead input rows are prefetched.
const LOOKAHEAD: usize = 2 * TALL;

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
    let out = SharedMut::new(out.into_data());
    weights.panels.shape.run(Forward { input, weights, map, epilogue, out, exec })
}

/// Built only by [`forward`], whose checks the unsafe blocks below rely on.
struct Forward<'a, T> {
    input: Rows<'a, T>,
    weights: &'a PackedWeights<T>,
    map: &'a KernelMap,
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
        let width = blocks.iter().map(|block| block.columns.len()).max().unwrap_or(0);
        let sums = || Aligned::zeros(MAX_TILE_ROWS.min(self.map.targets()), width);
        exec::try_for_each_with(self.exec, tiles * blocks.len(), sums, |sums, task| {
            let (tile, block) = (task % tiles, &blocks[task / tiles]);
            lanes.enter(
                #[inline(always)]
                || self.multiply(lanes, tile, block, sums),
            );
            lanes.enter(
                #[inline(always)]
                || self.write(tile, block, sums),
            );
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

    /// Adds every pair of a tile to `sums`, which has one padded row for each target.
    #[inline(always)]
    fn multiply<L: Lanes<T>>(&self, lanes: L, number: usize, block: &Block<'_>, sums: &mut [T]) {
        let (tile, targets) = (&self.map.tiles()[number], self.map.tile_targets(number));
        let sums = sums[..targets.len() * block.columns.len()].as_mut_ptr();
        let (matrix_len, outputs) = (self.weights.panels.matrix_len(), self.weights.outputs());
        // The rows to be written are scattered: fetch a few of them with each register tile.
        let pace = (targets.len() * TALL).div_ceil(tile.sources.len().max(1));
        let mut unfetched = targets.iter();
        for (offset, Range { mut start, end }) in self.map.groups(tile) {
            let matrix = self.weights.values[offset * matrix_len..][..matrix_len].as_ptr();
            while start < end {
                for &target in unfetched.by_ref().take(pace) {
                    let first = target as usize * outputs + block.outputs.start;
                    prefetch_row(self.out.address(first), block.outputs.len());
                }
                // SAFETY: `sums` has a row for each slot, and `matrix` is a whole packed matrix.
                start += unsafe {
                    if takes_tall(end - start) {
                        self.multiply_rows::<L, TALL>(lanes, tile, start..end, matrix, block, sums)
                    } else {
                        self.multiply_rows::<L, SHORT>(lanes, tile, start..end, matrix, block, sums)
                    }
                };
            }
        }
    }

    /// Adds the first `ROWS` of `pairs`, repeating the last if there are fewer, and returns `ROWS`.
    ///
    /// # Safety
    /// `pairs` is a non-empty part of one group of `tile`; `matrix` and `sums` are as in `multiply`.
    #[inline(always)]
    unsafe fn multiply_rows<L: Lanes<T>, const ROWS: usize>(
        &self,
        lanes: L,
        tile: &Tile,
        pairs: Range<usize>,
        matrix: *const T,
        block: &Block<'_>,
        sums: *mut T,
    ) -> usize {
        let (input, width) = (self.input.data().as_ptr(), self.input.width());
        let depth = self.weights.panels.depth;
        if let Some(coming) =
            tile.sources.get(pairs.start + LOOKAHEAD..pairs.start + LOOKAHEAD + ROWS)
        {
            for &source in coming {
                prefetch_row(input.wrapping_add(source as usize * width), width);
            }
        }
        // SAFETY: a map's sources are rows of `input` and its slots are rows of `sums`, and each
        // panel lies inside an input row, a packed matrix and the block's columns.
        unsafe {
            let (mut inputs, mut rows) = ([input; ROWS], [sums; ROWS]);
            for row in 0..ROWS {
                let pair = (pairs.start + row).min(pairs.end - 1);
                inputs[row] = input.add(*tile.sources.get_unchecked(pair) as usize * width);
                rows[row] =
                    sums.add(usize::from(*tile.slots.get_unchecked(pair)) * block.columns.len());
            }
            for panel in block.panels {
                let (mut inputs, mut rows) = (inputs, rows);
                for row in 0..ROWS {
                    inputs[row] = inputs[row].add(panel.input);
                    rows[row] = rows[row].add(panel.column - block.columns.start);
                }
                let operands =
                    Gathered { inputs, weights: matrix.add(panel.column * depth), depth };
                accumulate(lanes, operands, rows, panel.vectors);
            }
        }
        ROWS
    }

    /// Moves a tile's sums to the output through the epilogue, and leaves them zero.
    #[inline(always)]
    fn write(&self, number: usize, block: &Block<'_>, sums: &mut [T]) {
        let Epilogue { bias, residual, relu } = self.epilogue;
        let (targets, width) = (self.map.tile_targets(number), block.columns.len());
        for (&target, sums) in targets.iter().zip(sums.chunks_exact_mut(width)) {
            for run in &block.runs {
                let sums = &mut sums[run.column - block.columns.start..][..run.channels];
                let first = target as usize * self.weights.outputs() + run.output;
                if let Some(bias) = bias {
                    add(sums, &bias[run.output..]);
                }
                if let Some(residual) = residual {
                    add(sums, &residual.data()[first..]);
                }
                // SAFETY: a target belongs to one tile, and a channel to one block.
                let out = unsafe { self.out.part(first, run.channels) };
                let least = if relu { T::ZERO } else { T::BOTTOM };
                for (out, sum) in out.iter_mut().zip(sums.iter()) {
                    *out = if *sum < least { least } else { *sum };
                }
            }
        }
        sums[..targets.len() * width].fill(T::ZERO);
    }
}

#[inline(always)]
fn add<T: Float>(sums: &mut [T], values: &[T]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += *value);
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
