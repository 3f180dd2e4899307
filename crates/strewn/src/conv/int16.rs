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
use crate::gemm::int16::quantize::{self, RowQuantizer, Strip, TOGETHER};
use crate::gemm::int16::{Int16, is_fused};
use crate::gemm::{Matrices, PackedWeights, Panels, Weights};
use crate::memory::{self, Aligned};
use crate::simd::{Kernel, Lanes, TileShape};
use crate::{Element, Result, Rows, RowsMut};

/// Deeper layers would err by more than TF32.
const MOST_CHANNELS: usize = 1024;
/// A kernel of at most this many offsets reads each row about once, so it needs more outputs to
/// repay converting the row.
const SMALL_KERNEL: usize = 8;

/// Whether a layer of this shape is faster in int16.
fn gains(shape: TileShape, volume: usize, inputs: usize, outputs: usize) -> bool {
    let Some(is_fused) = is_fused(shape) else { return false };
    let fewest = if is_fused { 24 } else { 48 };
    let fewest_outputs = if volume > SMALL_KERNEL { fewest } else { 96 };
    (fewest..=MOST_CHANNELS).contains(&inputs) && outputs >= fewest_outputs
}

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
        let shape = TileShape::native();
        if !(gains(shape, volume, from, to) && from.is_multiple_of(2) && groups == 1) {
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
        let panels = weights.panels::<Int16>(transpose, shape)?;
        shape.run(Pack { floats: Matrices::unpacked(weights, transpose, &panels), exec })
    }

    /// The number of output channels.
    pub fn outputs(&self) -> usize {
        self.packed.outputs()
    }
}

struct Pack<'a> {
    floats: Matrices<'a, f32>,
    exec: &'a dyn Executor,
}

impl Kernel<f32> for Pack<'_> {
    type Output = Result<Option<Int16Weights>>;

    fn run<L: Lanes<f32>>(self, lanes: L) -> Self::Output {
        let Self { floats, exec } = self;
        let Panels { shape, depth, outputs, ref list, .. } = *floats.panels;
        let factors = self.greatest_weights(lanes)?;
        let inverse = |&most: &f32| if most == 0.0 { 0.0 } else { most.recip() };
        let inverses = Vec::from_iter(factors.iter().map(inverse));
        let panels = Panels::new::<Int16>(shape, quantize::words(depth), outputs, 1)?;
        let is_unusual = AtomicBool::new(false);
        let scratch = || Ok((floats.room()?, Strip::new(depth)?));
        let write = |(room, strip): &mut (Aligned<f32>, Strip), offset, out: &mut [u32]| {
            let matrix = floats.get(offset, list, room);
            lanes.enter(
                #[inline(always)]
                || {
                    for panel in list {
                        let width = panel.vectors * L::LANES;
                        for first in (0..width).step_by(L::LANES) {
                            let from = &matrix[panel.column * depth + first..];
                            let out = &mut out[panel.column * panels.depth + first..];
                            let done = strip.quantize(
                                lanes,
                                depth,
                                #[inline(always)]
                                |row| {
                                    let inverse = lanes.splat(inverses[row]);
                                    lanes.mul(lanes.get(from, row * width), inverse)
                                },
                                out,
                                width,
                            );
                            if done.is_none() {
                                is_unusual.store(true, Relaxed);
                            }
                        }
                    }
                },
            );
        };
        let volume = floats.volume;
        let len = panels.matrix_len();
        let values = exec::aligned_blocks(exec, volume * len, len, scratch, write)?;
        let packed = PackedWeights { values, panels, volume };
        Ok((!is_unusual.into_inner()).then_some(Int16Weights { packed, factors }))
    }
}

impl Pack<'_> {
    /// The greatest magnitude among each input channel's weights, leaving out any NaN.
    fn greatest_weights<L: Lanes<f32>>(&self, lanes: L) -> Result<Vec<f32>> {
        let Self { floats, exec } = self;
        let Panels { depth, ref list, .. } = *floats.panels;
        let chunks = Chunks::at_most(floats.volume, 2 * exec.threads());
        let parts = exec::try_map(*exec, chunks.count(), |chunk| {
            let mut greatest = Aligned::zeros(depth, L::LANES)?;
            let mut room = floats.room()?;
            lanes.enter(
                #[inline(always)]
                || {
                    let zero = lanes.splat(0.0);
                    for offset in chunks.range(chunk) {
                        let matrix = floats.get(offset, list, &mut room);
                        for panel in list {
                            let width = panel.vectors * L::LANES;
                            let rows = matrix[panel.column * depth..].chunks_exact(width);
                            for (greatest, row) in greatest.chunks_exact_mut(L::LANES).zip(rows) {
                                let mut held = lanes.get(greatest, 0);
                                for values in row.chunks_exact(L::LANES) {
                                    let values = lanes.get(values, 0);
                                    let sizes = lanes.at_least(values, lanes.sub(zero, values));
                                    held = lanes.at_least(held, sizes);
                                }
                                lanes.set(greatest, 0, held);
                            }
                        }
                    }
                },
            );
            Ok(greatest)
        })?;
        let of_channel = |channel: usize| {
            let lanes = parts.iter().flat_map(|part| &part[channel * L::LANES..][..L::LANES]);
            f32::from_bits(lanes.map(|size| size.abs().to_bits()).fold(0, u32::max))
        };
        Ok((0..depth).map(of_channel).collect())
    }
}

/// Makes the operand of each input row.
struct Operands<'a, S> {
    input: Rows<'a, S>,
    factors: &'a [f32],
    exec: &'a dyn Executor,
}

impl<S: Element<Wide = f32>> Kernel<f32> for Operands<'_, S> {
    type Output = Result<Aligned<u32>>;

    fn run<L: Lanes<f32>>(self, lanes: L) -> Self::Output {
        let Self { input, factors, exec } = self;
        let words = quantize::words(input.width());
        let scratch = || RowQuantizer::new(factors);
        let write = |quantizer: &mut RowQuantizer, block: usize, out: &mut [u32]| {
            let rows = &input.data()[block * TOGETHER * input.width()..];
            let rows = &rows[..rows.len().min(TOGETHER * input.width())];
            lanes.enter(
                #[inline(always)]
                || out.copy_from_slice(quantizer.quantize(lanes, rows)),
            );
        };
        exec::aligned_blocks(exec, input.rows() * words, TOGETHER * words, scratch, write)
    }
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
    let Int16Weights { packed, factors } = weights;
    let operands = packed.panels.shape.run(Operands { input, factors, exec })?;
    let source = Source::direct(Rows::new(&operands, input.rows(), packed.inputs())?);
    gather_gemm::<Int16, _>(source, packed.matrices(), map, epilogue.bias, epilogue, out, exec)
}
