//! Convolution of floats with products in int16, which is faster than `f32` for wide layers.
//!
//! Each input row has a scale, and so has each column of each offset's weights. Before that, every
//! input channel is multiplied by its greatest weight, and its weights are divided by it. A row is
//! then rounded relative to what it contributes, so a large channel does not drown the others.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::epilogue::Epilogue;
use super::forward::gather_gemm;
use super::source::Source;
use crate::coords::KernelMap;
use crate::exec::{self, Chunks, Executor};
use crate::gemm::int16::quantize::{self, ColumnNorms, STRIP};
use crate::gemm::int16::{Int16, is_available};
use crate::gemm::{PackedWeights, Panels, Weights};
use crate::memory::{self, Aligned};
use crate::simd::{TileShape, vectorized};
use crate::{Element, Result, Rows, RowsMut};

/// Narrower layers gain nothing. Deeper ones would err by more than TF32.
const FEWEST_CHANNELS: usize = 48;
const MOST_CHANNELS: usize = 1024;
/// A kernel of at most this many offsets reads each row about once, so it needs more outputs to
/// repay converting the row.
const SMALL_KERNEL: usize = 8;
const FEWEST_OUTPUTS_OF_SMALL_KERNEL: usize = 96;

/// Weights for [`forward_int16`].
#[derive(Debug)]
pub struct Int16Weights {
    packed: PackedWeights<u32>,
    /// What each input channel is multiplied by.
    factors: Vec<f32>,
}

impl Int16Weights {
    /// Packs `weights`, or with `transpose` each matrix's transpose.
    ///
    /// Gives `None` where `f32` is better: for a narrow or grouped layer, for weights that are not
    /// finite or lie 10¹⁵ apart, and on a processor without AVX2.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the copy cannot be allocated.
    pub fn new(
        weights: Weights<'_, f32>,
        transpose: bool,
        exec: &dyn Executor,
    ) -> Result<Option<Self>> {
        let Weights { volume, inputs, outputs, groups, .. } = weights;
        let (from, to) = if transpose { (outputs, inputs) } else { (inputs, outputs) };
        let fewest =
            if volume > SMALL_KERNEL { FEWEST_CHANNELS } else { FEWEST_OUTPUTS_OF_SMALL_KERNEL };
        let is_wide = (FEWEST_CHANNELS..=MOST_CHANNELS).contains(&from) && to >= fewest;
        let shape = TileShape::native();
        if !(is_wide && from.is_multiple_of(2) && groups == 1 && is_available(shape)) {
            return Ok(None);
        }
        Self::pack(weights, transpose, shape, exec)
    }

    /// As [`Int16Weights::new`], from weights that are packed for `f32`.
    ///
    /// # Errors
    /// As for [`Int16Weights::new`].
    pub fn from_packed(weights: &PackedWeights<f32>, exec: &dyn Executor) -> Result<Option<Self>> {
        let PackedWeights { values, panels, volume } = weights;
        if panels.depth != panels.inputs {
            return Ok(None);
        }
        let mut plain = memory::zero_rows(volume * panels.depth, panels.outputs)?;
        for (row, plain) in plain.chunks_exact_mut(panels.outputs.max(1)).enumerate() {
            let matrix = &values[row / panels.depth * panels.matrix_len()..];
            for panel in &panels.list {
                let width = panel.vectors * panels.packing.lanes;
                let packed = &matrix[panel.column * panels.depth + row % panels.depth * width..];
                plain[panel.output..][..panel.channels].copy_from_slice(&packed[..panel.channels]);
            }
        }
        Self::new(Weights::new(&plain, *volume, panels.inputs, panels.outputs)?, false, exec)
    }

    pub(super) fn pack(
        weights: Weights<'_, f32>,
        transpose: bool,
        shape: TileShape,
        exec: &dyn Executor,
    ) -> Result<Option<Self>> {
        let floats = PackedWeights::pack::<Int16>(weights, transpose, shape, exec)?;
        let factors = greatest_weights(&floats, exec)?;
        let inverse = |&most: &f32| if most == 0.0 { 0.0 } else { most.recip() };
        let inverses = Vec::from_iter(factors.iter().map(inverse));
        let panels =
            Panels::new::<Int16>(shape, quantize::words(floats.inputs()), floats.outputs(), 1)?;
        let is_unusual = AtomicBool::new(false);
        let values =
            exec::aligned_rows(exec, floats.volume, panels.matrix_len(), |offset, out| {
                let matrix = &floats.values[offset * floats.panels.matrix_len()..];
                let is_done = vectorized(
                    #[inline(always)]
                    || quantize_matrix(matrix, &inverses, &panels, out),
                );
                is_unusual.fetch_or(is_done.is_none(), Relaxed);
            })?;
        let packed = PackedWeights { values, panels, volume: floats.volume };
        Ok((!is_unusual.into_inner()).then_some(Self { packed, factors }))
    }

    /// The number of output channels.
    pub fn outputs(&self) -> usize {
        self.packed.outputs()
    }

    fn quantize<S: Element<Wide = f32>>(
        &self,
        input: Rows<'_, S>,
        exec: &dyn Executor,
    ) -> Result<Aligned<u32>> {
        /// So many rows' norms are found first, since each is slow to finish.
        const TOGETHER: usize = 16;
        let words = self.packed.inputs();
        let mut operands = exec::aligned_zeros(exec, input.rows(), words)?;
        let chunks = Chunks::by_cost(input.rows(), input.width());
        exec::for_each_chunk_mut(exec, &mut operands, chunks.size() * words, |chunk, out| {
            vectorized(
                #[inline(always)]
                || {
                    let firsts = chunks.range(chunk).step_by(TOGETHER);
                    for (first, out) in firsts.zip(out.chunks_mut(TOGETHER * words)) {
                        let mut squares = [0.0; TOGETHER];
                        for (at, squares) in squares[..out.len() / words].iter_mut().enumerate() {
                            *squares = quantize::squared_norm(input.row(first + at), &self.factors);
                        }
                        for (at, out) in out.chunks_exact_mut(words).enumerate() {
                            quantize::row(input.row(first + at), &self.factors, squares[at], out);
                        }
                    }
                },
            );
        });
        Ok(operands)
    }
}

/// The greatest magnitude among each input channel's weights. A NaN counts as the greatest.
fn greatest_weights(weights: &PackedWeights<f32>, exec: &dyn Executor) -> Result<Vec<f32>> {
    const LANES: usize = 8;
    let panels = &weights.panels;
    let chunks = Chunks::by_cost(weights.volume, panels.matrix_len());
    let parts = exec::try_map(exec, chunks.count(), |chunk| {
        let mut greatest = memory::zeros::<[u32; LANES]>(panels.depth)?;
        vectorized(
            #[inline(always)]
            || {
                for offset in chunks.range(chunk) {
                    for panel in &panels.list {
                        let start = offset * panels.matrix_len() + panel.column * panels.depth;
                        let rows = weights.values[start..]
                            .chunks_exact(panel.vectors * panels.packing.lanes);
                        for (greatest, row) in greatest.iter_mut().zip(rows) {
                            let mut held = *greatest;
                            for block in row.as_chunks::<LANES>().0 {
                                for at in 0..LANES {
                                    held[at] = held[at].max(block[at].abs().to_bits());
                                }
                            }
                            *greatest = std::hint::black_box(held);
                        }
                    }
                }
            },
        );
        Ok(greatest)
    })?;
    let of_channel = |channel: usize| parts.iter().flat_map(|part| part[channel]).fold(0, u32::max);
    Ok((0..panels.depth).map(|channel| f32::from_bits(of_channel(channel))).collect())
}

/// Quantizes a packed matrix whose rows are first multiplied by `factors`.
#[inline(always)]
fn quantize_matrix(
    matrix: &[f32],
    factors: &[f32],
    panels: &Panels,
    out: &mut [u32],
) -> Option<()> {
    let mut strip = vec![[0.0; STRIP]; factors.len()];
    for panel in &panels.list {
        let width = panel.vectors * panels.packing.lanes;
        for first in (0..width).step_by(STRIP) {
            let from = &matrix[panel.column * factors.len() + first..];
            let out = &mut out[panel.column * panels.depth + first..];
            if width < STRIP {
                quantize_strip::<{ STRIP / 2 }>(from, factors, &mut strip, out, width)?;
            } else {
                quantize_strip::<STRIP>(from, factors, &mut strip, out, width)?;
            }
        }
    }
    Some(())
}

#[inline(always)]
fn quantize_strip<const N: usize>(
    from: &[f32],
    factors: &[f32],
    strip: &mut [[f32; STRIP]],
    out: &mut [u32],
    pitch: usize,
) -> Option<()> {
    let mut norms = ColumnNorms::default();
    for (row, (to, factor)) in strip.iter_mut().zip(factors).enumerate() {
        let (from, mut scaled) = (&from[row * pitch..][..N], [0.0; STRIP]);
        for at in 0..N {
            scaled[at] = from[at] * factor;
        }
        norms.add(&scaled);
        *to = scaled;
    }
    quantize::columns::<N>(strip, &norms.gains()?, out, pitch);
    Some(())
}

/// As [`forward`](super::forward), with products in int16. A row's error is about 10⁻⁴ of its norm.
///
/// # Errors
/// As for [`forward`](super::forward), and if memory runs out.
pub fn forward_int16<S: Element<Wide = f32>>(
    input: Rows<'_, S>,
    weights: &Int16Weights,
    map: &KernelMap,
    epilogue: Epilogue<'_, S>,
    out: RowsMut<'_, S>,
    exec: &dyn Executor,
) -> Result<()> {
    input.expect_shape("the input", map.sources(), weights.factors.len())?;
    epilogue.check(map.targets(), weights.outputs())?;
    let operands = weights.quantize(input, exec)?;
    let source = Source::direct(Rows::new(&operands, input.rows(), weights.packed.inputs())?);
    gather_gemm::<Int16, _>(source, &weights.packed, map, epilogue.bias, epilogue, out, exec)
}
