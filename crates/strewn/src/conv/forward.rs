//! Gather-GEMM: `out[target] += input[source] @ weights[offset]` over the pairs of a kernel map.

use std::any::TypeId;
use std::ops::Range;
use std::slice::from_raw_parts_mut;

use super::epilogue::{Epilogue, Finish};
use crate::coords::{KernelMap, MAX_TILE_ROWS};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::gemm::{
    BATCH, Batch, Job, Lookahead, Microkernel, Pace, PackedWeights, Panel, PanelStep, Panels,
    Precision, joined,
};
use crate::memory::{Aligned, LINE};
use crate::simd::vectorized;
use crate::{Float, Rows, RowsMut};

/// A task takes no more panels than keep one offset's weights well inside the second-level cache.
const BLOCK_BYTES: usize = 128 << 10;
/// A deeper panel is taken in parts, to leave half of the first-level cache to the rows.
const PANEL_BYTES: usize = 16 << 10;
/// The most tiles in a task. Consecutive tiles share rows, and each prefetches for the next.
const RUN: usize = 8;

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
    if let Some(residual) = epilogue.residual {
        residual.expect_shape("the residual", map.targets(), weights.outputs())?;
    }
    gather_gemm::<T, _>(input, weights, map, epilogue.bias, epilogue, out, exec)
}

/// [`forward`] in any precision: sums start from `bias`, and `finish` turns them into the output.
pub(super) fn gather_gemm<P: Precision, F: Finish<P::Sum>>(
    input: Rows<'_, P::Input>,
    weights: &PackedWeights<P::Weight>,
    map: &KernelMap,
    bias: Option<&[P::Sum]>,
    finish: F,
    out: RowsMut<'_, F::Value>,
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
    if let Some(bias) = bias {
        Rows::new(bias, 1, bias.len())?.expect_shape("the bias", 1, outputs)?;
    }
    let mut start = Aligned::zeros(1, weights.panels.padded_width)?;
    for (panel, bias) in weights.panels.list.iter().zip(bias.iter().cycle()) {
        start[panel.column..][..panel.channels]
            .copy_from_slice(&bias[panel.output..][..panel.channels]);
    }
    let (start, out) = (&start[..], SharedMut::new(out.into_data()));
    P::dispatch(
        weights.panels.shape,
        Forward::<P, F> { input, weights, map, start, finish, out, exec },
    )
}

/// Built only by [`gather_gemm`], whose checks the unsafe blocks below rely on.
struct Forward<'a, P: Precision, F: Finish<P::Sum>> {
    input: Rows<'a, P::Input>,
    weights: &'a PackedWeights<P::Weight>,
    map: &'a KernelMap,
    /// The padded row that every sum starts from: the bias, or zeros.
    start: &'a [P::Sum],
    finish: F,
    out: SharedMut<'a, F::Value>,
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

impl Block<'_> {
    /// Adds some `channels` of each group of a batch's inputs, times a packed matrix of `depth` rows.
    ///
    /// # Safety
    /// The batch must hold whole input rows, and rows of sums with this block's columns.
    #[inline(always)]
    unsafe fn multiply<P: Precision, K: Microkernel<P>>(
        &self,
        kernel: K,
        batch: &Batch<P>,
        matrix: &[P::Weight],
        depth: usize,
        channels: Range<usize>,
        pace: &mut Pace<'_>,
    ) {
        let mut last_input = None;
        for panel in self.panels {
            let first = panel.column * depth + channels.start * panel.vectors * K::PACKING.lanes;
            let step = PanelStep {
                weights: matrix[first..].as_ptr(),
                depth: channels.len(),
                vectors: panel.vectors,
                channel: panel.input + channels.start,
                column: panel.column - self.columns.start,
                has_new_inputs: last_input.replace(panel.input) != Some(panel.input),
            };
            // SAFETY: a panel lies inside an input row, a packed matrix and the block's columns.
            unsafe { kernel.multiply(batch, step, pace) };
        }
    }
}

impl<P: Precision, F: Finish<P::Sum>> Job<P> for Forward<'_, P, F> {
    type Output = Result<()>;

    fn run<K: Microkernel<P>>(self, kernel: K) -> Result<()> {
        assert!(self.weights.panels.packing == K::PACKING, "the weights are another kernel's");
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
                // SAFETY: this task alone has this block of this tile, and the packing has been checked.
                unsafe {
                    kernel.enter(
                        #[inline(always)]
                        || self.multiply(kernel, tile, block, lookahead, padded),
                    );
                    if self.is_padded() || !self.finish.is_identity() {
                        vectorized(
                            #[inline(always)]
                            || self.finish(tile, block, padded),
                        );
                    }
                }
            }
            Ok(())
        })
    }
}

impl<P: Precision, F: Finish<P::Sum>> Forward<'_, P, F> {
    /// Columns are independent, so their cut may follow the thread count without changing a bit.
    fn blocks(&self) -> Vec<Block<'_>> {
        let panels = &self.weights.panels;
        let for_cache = (panels.matrix_len() * size_of::<P::Weight>()).div_ceil(BLOCK_BYTES);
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
        TypeId::of::<F::Value>() != TypeId::of::<P::Sum>()
            || self.weights.panels.padded_width > self.weights.outputs()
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
    ///
    /// # Safety
    /// No other task may have this block of this tile, and the weights must be packed for `kernel`.
    /// If sums are padded, `padded` must have the block's columns for each target.
    #[inline(always)]
    unsafe fn multiply<K: Microkernel<P>>(
        &self,
        kernel: K,
        number: usize,
        block: &Block<'_>,
        lookahead: &Lookahead,
        padded: &mut [P::Sum],
    ) {
        let (tile, targets) = (&self.map.tiles()[number], self.map.tile_targets(number));
        let Panels { depth, packed_depth, .. } = self.weights.panels;
        let matrix_len = self.weights.panels.matrix_len();
        let (first_row, stride) = (self.start[block.columns.clone()].as_ptr(), block.columns.len());
        // A target's first pair reads the starting row, so no pass has to clear the sums.
        let mut rows = [(first_row, padded.as_mut_ptr()); MAX_TILE_ROWS];
        for (slot, ((_, sums), &target)) in rows.iter_mut().zip(targets).enumerate() {
            let first = target as usize * self.weights.outputs() + block.outputs.start;
            self.out.claim(first, block.outputs.len());
            *sums = if self.is_padded() {
                sums.wrapping_add(slot * stride)
            } else {
                self.out.address(first).cast()
            };
        }
        let row_bytes = K::PACKING.widest * K::PACKING.lanes * size_of::<P::Weight>();
        let parts = depth.div_ceil(PANEL_BYTES / row_bytes).max(1);
        let part = depth.div_ceil(parts).next_multiple_of(LINE / size_of::<P::Input>());
        let mut pace = lookahead.over(tile.sources.len() * parts * stride / K::TILE_SUMS);
        let mut batch = Batch::<P>::new();
        for (offset, pairs) in self.map.groups(tile) {
            let matrix = &self.weights.values[offset * matrix_len..][..matrix_len];
            let (sources, slots) = (&tile.sources[pairs.clone()], &tile.slots[pairs]);
            for (sources, slots) in sources.chunks(BATCH).zip(slots.chunks(BATCH)) {
                batch.fill(self.input, sources, slots, &mut rows);
                let mut first = 0;
                loop {
                    let channels = first..depth.min(first + part);
                    // SAFETY: a map's sources are rows of `input`, and its slots are this tile's
                    // targets, whose columns in this block no other task has.
                    unsafe {
                        block.multiply(kernel, &batch, matrix, packed_depth, channels, &mut pace)
                    };
                    first += part;
                    if first >= depth {
                        break;
                    }
                    batch.carry_on();
                }
            }
        }
        for &(_, sums) in rows[..targets.len()].iter().filter(|(from, _)| *from == first_row) {
            // SAFETY: as above. This target has no pair, so nothing has been written to it.
            unsafe { sums.copy_from_nonoverlapping(first_row, stride) };
        }
    }

    /// Brings a tile's sums to the output, and applies the rest of the epilogue.
    ///
    /// # Safety
    /// No other task may have this block of this tile.
    #[inline(always)]
    unsafe fn finish(&self, number: usize, block: &Block<'_>, padded: &[P::Sum]) {
        for (slot, &target) in self.map.tile_targets(number).iter().enumerate() {
            for run in &block.runs {
                let first = target as usize * self.weights.outputs() + run.output;
                // SAFETY: the caller's promise, and a target is a row of the output.
                let out = unsafe { from_raw_parts_mut(self.out.address(first), run.channels) };
                let column = slot * block.columns.len() + run.column - block.columns.start;
                let sums = self.is_padded().then(|| &padded[column..][..run.channels]);
                self.finish.apply(sums, target as usize, run.output, out);
            }
        }
    }
}
