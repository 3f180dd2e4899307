//! Gather-GEMM: `out[target] += input[source] @ weights[offset]` over the pairs of a kernel map.

use std::any::TypeId;
use std::ops::Range;

use super::epilogue::{Epilogue, Finish};
use super::output::{Block, Output, OutputWriter};
use super::source::Source;
use crate::coords::{KernelMap, MAX_TILE_ROWS};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::gemm::{
    BATCH, Batch, Job, Lookahead, Matrices, Microkernel, PackedWeights, PanelStep, Panels,
    Precision, Prefetcher, Weights, joined,
};
use crate::memory::{Aligned, LINE};
use crate::simd::TileShape;
use crate::{Float, Rows, RowsMut, SummedIn};

/// A task takes no more panels than keep one offset's weights well inside the second-level cache.
const BLOCK_BYTES: usize = 128 << 10;
/// A deeper panel is taken in parts, to leave half of the first-level cache to the rows.
const PANEL_BYTES: usize = 16 << 10;
/// The most tiles in a task. Consecutive tiles share rows, and each prefetches for the next.
const RUN: usize = 8;

/// Up to this many tiles each pack a matrix for themselves faster than all are packed in memory.
const FEW_TILES: usize = 2;

const IN_ORDER: [u32; BATCH] = {
    let mut rows = [0; BATCH];
    let mut row = 0;
    while row < BATCH {
        rows[row] = row as u32;
        row += 1;
    }
    rows
};

/// Convolves `input` over `map`, overwriting `out`. Half types are summed in `f32`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows, channels or offsets.
pub fn forward<T: Float, S: SummedIn<T>>(
    input: Rows<'_, S>,
    weights: &PackedWeights<T>,
    map: &KernelMap,
    epilogue: Epilogue<'_, S>,
    out: RowsMut<'_, S>,
    exec: &dyn Executor,
) -> Result<()> {
    epilogue.check(map.targets(), weights.outputs())?;
    let matrices = weights.matrices();
    gather_gemm::<T, _>(Source::of(input), matrices, map, epilogue.bias, epilogue, out, exec)
}

/// As [`forward`], with weights that are used once, or with `transpose` each matrix's transpose. On
/// a small map they are read where they lie, one matrix at a time.
///
/// # Errors
/// As for [`forward`], and if memory runs out.
pub fn forward_unpacked<T: Float, S: SummedIn<T>>(
    input: Rows<'_, S>,
    weights: Weights<'_, T>,
    transpose: bool,
    map: &KernelMap,
    epilogue: Epilogue<'_, S>,
    out: RowsMut<'_, S>,
    exec: &dyn Executor,
) -> Result<()> {
    if map.tiles().len() > FEW_TILES {
        let packed = PackedWeights::pack::<T>(weights, transpose, TileShape::native(), exec)?;
        return forward(input, &packed, map, epilogue, out, exec);
    }
    let panels = weights.panels::<T>(transpose, TileShape::native())?;
    epilogue.check(map.targets(), panels.outputs)?;
    let matrices = Matrices::unpacked(weights, transpose, &panels);
    gather_gemm::<T, _>(Source::of(input), matrices, map, epilogue.bias, epilogue, out, exec)
}

/// [`forward`] in any precision: sums start from `bias`, and `finish` turns them into the output.
pub(super) fn gather_gemm<P: Precision, F: Finish<P::Sum>>(
    input: Source<'_, P::Input>,
    weights: Matrices<'_, P::Weight>,
    map: &KernelMap,
    bias: Option<&[P::Sum]>,
    finish: F,
    out: RowsMut<'_, F::Value>,
    exec: &dyn Executor,
) -> Result<()> {
    let outputs = weights.panels.outputs;
    input.bytes.expect_shape("the input", map.sources(), input.bytes.width())?;
    let width = input.width;
    let needed = weights.panels.inputs;
    ensure!(width == needed, Shape, "the input has {width} channels, but needs {needed}");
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
    let is_padded =
        TypeId::of::<F::Value>() != TypeId::of::<P::Sum>() || weights.panels.padded_width > outputs;
    let out =
        &Output { values: SharedMut::new(out.into_data()), width: outputs, is_padded, finish };
    P::dispatch(
        weights.panels.shape,
        Forward::<P> { input, weights, map, start: &start, is_padded, out, exec },
    )
}

/// Built only by [`gather_gemm`], whose checks the unsafe blocks below rely on.
struct Forward<'a, P: Precision> {
    input: Source<'a, P::Input>,
    weights: Matrices<'a, P::Weight>,
    map: &'a KernelMap,
    /// The padded row that every sum starts from: the bias, or zeros.
    start: &'a [P::Sum],
    /// Whether sums need padded rows of their own. Otherwise they accumulate in the output.
    is_padded: bool,
    out: &'a dyn OutputWriter<P::Sum>,
    exec: &'a dyn Executor,
}

/// A thread's buffers, reused for each tile.
struct Scratch<P: Precision> {
    padded: Aligned<P::Sum>,
    /// A batch's input rows, if they have to be converted.
    widened: Aligned<P::Input>,
    /// One offset's weights, if they have to be packed.
    matrix: Aligned<P::Weight>,
    lookahead: Lookahead,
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
        batch: &Batch<P::Input, P::Sum>,
        matrix: &[P::Weight],
        depth: usize,
        channels: Range<usize>,
        prefetcher: &mut Prefetcher<'_>,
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
            unsafe { kernel.multiply(batch, step, prefetcher) };
        }
    }
}

impl<P: Precision> Job<P> for Forward<'_, P> {
    type Output = Result<()>;

    fn run<K: Microkernel<P>>(self, kernel: K) -> Result<()> {
        assert!(self.weights.panels.packing == K::PACKING, "the weights are another kernel's");
        let tiles = self.map.tiles().len();
        let blocks = self.blocks();
        let runs =
            Chunks::of_size(tiles, (tiles * blocks.len() / (16 * self.exec.threads())).min(RUN));
        let width = blocks.iter().map(|block| block.columns.len()).max().unwrap_or(0);
        let rows = if self.is_padded { MAX_TILE_ROWS.min(self.map.targets()) } else { 0 };
        let scratch = || {
            let widened = Aligned::zeros(self.input.widen.map_or(0, |_| BATCH), self.input.width)?;
            Ok(Scratch {
                padded: Aligned::zeros(rows, width)?,
                widened,
                matrix: self.weights.room()?,
                lookahead: Lookahead::default(),
            })
        };
        let tasks = runs.count() * blocks.len();
        exec::try_for_each_with(self.exec, tasks, scratch, |scratch, task| {
            let run = runs.range(task % runs.count());
            let block = &blocks[task / runs.count()];
            for tile in run.clone() {
                self.look_ahead(tile, &run, block, &mut scratch.lookahead);
                // SAFETY: this task alone has this block of this tile, and the packing has been checked.
                unsafe {
                    kernel.enter(
                        #[inline(always)]
                        || self.multiply(kernel, tile, block, scratch),
                    );
                    self.out.finish(self.map.tile_targets(tile), block, &scratch.padded);
                }
            }
            Ok(())
        })
    }
}

impl<P: Precision> Forward<'_, P> {
    /// Cuts the columns into blocks. They are independent, so the thread count changes no result.
    fn blocks(&self) -> Vec<Block<'_>> {
        let panels = self.weights.panels;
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

    /// Lists the rows of the run's next tile, after those of `tile` itself if it is the first, and then
    /// the residual of `tile`.
    fn look_ahead(&self, tile: usize, run: &Range<usize>, block: &Block<'_>, list: &mut Lookahead) {
        let input = self.input.bytes.data().as_ptr();
        let width = self.input.bytes.width();
        let (out, size) = self.out.place();
        list.clear();
        for tile in tile + usize::from(tile > run.start)..run.end.min(tile + 2) {
            list.add(input, width, self.map.main_sources(tile), 0..width);
            let columns = block.outputs.start * size..block.outputs.end * size;
            list.add(out, self.weights.panels.outputs * size, self.map.tile_targets(tile), columns);
        }
        if let Some((rows, size)) = self.out.residual() {
            let columns = block.outputs.start * size..block.outputs.end * size;
            list.add(rows.data().as_ptr(), rows.width(), self.map.tile_targets(tile), columns);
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
        Scratch { padded, widened, matrix, lookahead }: &mut Scratch<P>,
    ) {
        let tile = &self.map.tiles()[number];
        let targets = self.map.tile_targets(number);
        let Panels { depth, packed_depth, outputs, .. } = *self.weights.panels;
        let first_row = self.start[block.columns.clone()].as_ptr();
        let stride = block.columns.len();
        // A target's first pair reads the starting row, so no pass has to clear the sums.
        let mut rows = [(first_row, padded.as_mut_ptr()); MAX_TILE_ROWS];
        let out = self.out.place().0.cast::<P::Sum>().wrapping_add(block.outputs.start);
        for (slot, ((_, sums), &target)) in rows.iter_mut().zip(targets).enumerate() {
            *sums = if self.is_padded {
                sums.wrapping_add(slot * stride)
            } else {
                out.wrapping_add(target as usize * outputs)
            };
        }
        let row_bytes = K::PACKING.widest * K::PACKING.lanes * size_of::<P::Weight>();
        let parts =
            if P::MAY_SPLIT_DEPTH { depth.div_ceil(PANEL_BYTES / row_bytes).max(1) } else { 1 };
        let part = depth.div_ceil(parts).next_multiple_of(LINE / size_of::<P::Input>());
        let mut prefetcher = lookahead.over(tile.sources.len() * parts * stride / K::TILE_SUMS);
        let mut batch = Batch::new();
        for (offset, pairs) in self.map.groups(tile) {
            let matrix = self.weights.get(offset, block.panels, matrix);
            let sources = &tile.sources[pairs.clone()];
            let slots = &tile.slots[pairs];
            for (sources, slots) in sources.chunks(BATCH).zip(slots.chunks(BATCH)) {
                let (start, sources) = match self.input.widen {
                    Some(widen) => {
                        widen(self.input.bytes, sources, widened);
                        (widened.as_ptr(), &IN_ORDER[..sources.len()])
                    }
                    None => (self.input.bytes.data().as_ptr().cast(), sources),
                };
                batch.fill(start, self.input.width, sources, slots, &mut rows);
                let mut first = 0;
                loop {
                    let channels = first..depth.min(first + part);
                    // SAFETY: a map's sources are rows of `input`, and its slots are this tile's
                    // targets, whose columns in this block no other task has.
                    unsafe {
                        block.multiply(
                            kernel,
                            &batch,
                            matrix,
                            packed_depth,
                            channels,
                            &mut prefetcher,
                        )
                    };
                    first += part;
                    if first >= depth {
                        break;
                    }
                    batch.keep_accumulating();
                }
            }
        }
        for &(_, sums) in rows[..targets.len()].iter().filter(|(from, _)| *from == first_row) {
            // SAFETY: as above. This target has no pair, so nothing has been written to it.
            unsafe { sums.copy_from_nonoverlapping(first_row, stride) };
        }
    }
}
