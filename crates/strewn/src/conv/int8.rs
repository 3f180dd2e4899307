//! Convolution in int8, with exact sums.

use bytemuck::Pod;

use super::epilogue::{Finish, block};
use super::forward::gather_gemm;
use super::source::{Source, as_bytes};
use crate::coords::KernelMap;
use crate::error::{Result, ensure};
use crate::exec::Executor;
use crate::gemm::int8::{Int8, STEP};
use crate::gemm::{PackedWeights, Weights};
use crate::simd::TileShape;
use crate::{Rows, RowsMut};

/// The most products that a sum of `i32` surely holds.
pub const MAX_INT8_TERMS: usize = i32::MAX as usize / (127 * 128);

/// Packed int8 weights.
#[derive(Debug)]
pub struct Int8Weights(pub(super) PackedWeights<i8>);

impl Int8Weights {
    /// Packs `weights`.
    ///
    /// # Errors
    /// Unless a group's input channels are a multiple of four, and times the offsets are at most
    /// [`MAX_INT8_TERMS`]; or if memory runs out.
    pub fn new(weights: Weights<'_, i8>, exec: &dyn Executor) -> Result<Self> {
        Self::pack(weights, TileShape::native(), exec)
    }

    pub(super) fn pack(
        weights: Weights<'_, i8>,
        shape: TileShape,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let packed = PackedWeights::pack::<Int8>(weights, false, shape, exec)?;
        let depth = packed.panels.depth;
        let volume = packed.volume;
        ensure!(
            depth.is_multiple_of(STEP) && depth.saturating_mul(volume) <= MAX_INT8_TERMS,
            Shape,
            "{depth} input channels must be a multiple of {STEP}, and times {volume} offsets at most {MAX_INT8_TERMS}"
        );
        Ok(Self(packed))
    }
}

/// A residual, which is added to the rescaled sums. Missing last channels count as zero.
#[derive(Debug, Clone, Copy)]
pub enum Residual<'a> {
    /// Added as they are.
    Float(Rows<'a, f32>),
    /// Added times a scale for each channel.
    Int8(Rows<'a, i8>, &'a [f32]),
}

/// How exact sums become the output: `sum * scale + bias + residual`, and then the ReLU. Each step
/// is rounded to `f32`, so the bits are the same on every processor.
#[derive(Debug, Clone, Copy)]
pub struct Rescaling<'a> {
    /// One for each output channel.
    pub scale: &'a [f32],
    /// One for each output channel.
    pub bias: &'a [f32],
    /// Added row by row.
    pub residual: Option<Residual<'a>>,
    /// Whether negative values become zero.
    pub relu: bool,
}

/// What [`forward_int8`] writes: `f32`, or `i8` as [`to_int8`] gives it.
pub trait Int8Output: Pod + Send + crate::Element {
    #[doc(hidden)]
    const FLOOR: f32;
    #[doc(hidden)]
    fn of(value: f32, floor: f32) -> Self;
}

impl Int8Output for f32 {
    const FLOOR: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn of(value: f32, floor: f32) -> f32 {
        if value < floor { floor } else { value }
    }
}

impl Int8Output for i8 {
    const FLOOR: f32 = -127.0;

    #[inline(always)]
    fn of(value: f32, floor: f32) -> i8 {
        to_int8(value, floor)
    }
}

/// Rounds, with ties to even, and clamps to `lowest..=127`. NaN gives `lowest`, so a caller that
/// may meet one must track it.
#[inline(always)]
pub fn to_int8(value: f32, lowest: f32) -> i8 {
    let above = if value > lowest { value } else { lowest };
    // Adding 1.5 * 2^23 rounds to an integer, which is then in the low bits.
    ((if above < 127.0 { above } else { 127.0 }) + 12_582_912.0).to_bits() as i8
}

/// Convolves `input`, whose values must be below 128, over `map`. With others, the result depends
/// on the processor.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows, channels or offsets.
pub fn forward_int8<O: Int8Output>(
    input: Rows<'_, u8>,
    weights: &Int8Weights,
    map: &KernelMap,
    rescaling: Rescaling<'_>,
    out: RowsMut<'_, O>,
    exec: &dyn Executor,
) -> Result<()> {
    let outputs = weights.0.outputs();
    for (name, values) in [("the scale", rescaling.scale), ("the bias", rescaling.bias)] {
        Rows::new(values, 1, values.len())?.expect_shape(name, 1, outputs)?;
    }
    match rescaling.residual {
        Some(Residual::Float(rows)) => {
            rows.expect_shape("the residual", map.targets(), rows.width())?
        }
        Some(Residual::Int8(rows, scale)) => {
            rows.expect_shape("the residual", map.targets(), scale.len())?
        }
        None => {}
    }
    let finish = Rescaled(rescaling, std::marker::PhantomData);
    gather_gemm::<Int8, _>(
        Source::direct(input),
        weights.0.matrices(),
        map,
        None,
        finish,
        out,
        exec,
    )
}

#[derive(Clone, Copy)]
struct Rescaled<'a, O>(Rescaling<'a>, std::marker::PhantomData<fn() -> O>);

impl<O: Int8Output> Finish<i32> for Rescaled<'_, O> {
    type Value = O;
    type Columns<const N: usize> = [[f32; N]; 3];

    fn is_identity(&self) -> bool {
        false
    }

    fn residual(&self) -> Option<(Rows<'_, u8>, usize)> {
        self.0.residual.map(|residual| match residual {
            Residual::Float(rows) => (as_bytes(rows), size_of::<f32>()),
            Residual::Int8(rows, _) => (as_bytes(rows), 1),
        })
    }

    #[inline(always)]
    fn columns<const N: usize>(&self, channel: usize) -> Self::Columns<N> {
        let steps = match self.0.residual {
            Some(Residual::Int8(_, steps)) => padded_block(steps, channel),
            _ => [0.0; N],
        };
        [block(self.0.scale, channel), block(self.0.bias, channel), steps]
    }

    #[inline(always)]
    fn apply<const N: usize>(
        &self,
        [scale, bias, steps]: &Self::Columns<N>,
        sums: [i32; N],
        row: usize,
        channel: usize,
    ) -> [O; N] {
        let mut values = [0.0; N];
        for at in 0..N {
            values[at] = sums[at] as f32 * scale[at] + bias[at];
        }
        match self.0.residual {
            Some(Residual::Float(rows)) => {
                let added: [f32; N] = padded_block(rows.row(row), channel);
                for at in 0..N {
                    values[at] += added[at];
                }
            }
            Some(Residual::Int8(rows, _)) => {
                let added: [i8; N] = padded_block(rows.row(row), channel);
                for at in 0..N {
                    values[at] += f32::from(added[at]) * steps[at];
                }
            }
            None => {}
        }
        let mut out = [O::zeroed(); N];
        let floor = if self.0.relu { 0.0 } else { O::FLOOR };
        for at in 0..N {
            out[at] = O::of(values[at], floor);
        }
        out
    }
}

/// As [`block`], with zeros past the end.
#[inline(always)]
fn padded_block<T: Pod, const N: usize>(values: &[T], first: usize) -> [T; N] {
    #[cold]
    fn cut_short<T: Pod, const N: usize>(rest: &[T]) -> [T; N] {
        std::array::from_fn(|at| rest.get(at).copied().unwrap_or(T::zeroed()))
    }
    let rest = values.get(first..).unwrap_or_default();
    rest.first_chunk().map_or_else(|| cut_short(rest), |whole| *whole)
}
