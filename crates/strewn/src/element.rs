//! The number types that kernels compute on.

use std::fmt::{Debug, Display};
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use bytemuck::Pod;
use half::{bf16, f16};

use crate::DType;
use crate::simd::Vectors;

pub(crate) mod sealed {
    pub trait Sealed {}
}
use sealed::Sealed;

/// A number as it is stored.
pub trait Element: Pod + PartialOrd + Debug + Send + Sync + Sealed {
    /// What sums and products are held in: `f32` for the half types, 64 bits for integers.
    type Wide: Accumulator;
    /// This type, as a value.
    const DTYPE: DType;
    /// Whether this is a floating-point type.
    const IS_FLOAT: bool = Self::DTYPE.is_float();
    /// The lowest finite value.
    const LOWEST: Self;
    /// The highest finite value.
    const HIGHEST: Self;

    /// Converts to the accumulator type, exactly.
    fn widen(self) -> Self::Wide;
    /// Rounds a float, or wraps an integer, back to this type.
    fn narrow(wide: Self::Wide) -> Self;
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

/// A number that sums and products are held in. Integers wrap.
pub trait Accumulator: Element<Wide = Self> {
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// A value that no other is below.
    const BOTTOM: Self;
    /// A value that no other is above.
    const TOP: Self;

    /// The sum.
    fn plus(self, other: Self) -> Self;
    /// The product.
    fn times(self, other: Self) -> Self;
    /// Divides by a positive count. Integers round down if `floor` is set, else toward zero.
    fn over(self, count: usize, floor: bool) -> Self;

    /// Whether this is NaN.
    #[inline(always)]
    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

/// `f32` or `f64`.
pub trait Float:
    Accumulator
    + Vectors
    + Display
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
{
    /// The nearest value to `value`.
    fn from_f64(value: f64) -> Self;
}

/// A type of features whose sums are `T`: `T` itself, or a half type for `f32`. Unlike
/// `Element<Wide = T>`, it lets the compiler infer the type of a float literal from `T`.
pub trait SummedIn<T>: Element<Wide = T> {}

impl<T: Float> SummedIn<T> for T {}
impl SummedIn<f32> for f16 {}
impl SummedIn<f32> for bf16 {}

/// An integer type that indices come in.
pub trait Index: Element + Ord + Into<i64> {}
impl Index for i32 {}
impl Index for u32 {}
impl Index for i64 {}

macro_rules! elements {
    ($($type:ty => $wide:ty, $dtype:ident, $widen:expr, $narrow:expr;)+) => {$(
        impl Sealed for $type {}
        impl Element for $type {
            type Wide = $wide;
            const DTYPE: DType = DType::$dtype;
            const LOWEST: Self = <$type>::MIN;
            const HIGHEST: Self = <$type>::MAX;

            #[inline(always)]
            fn widen(self) -> $wide {
                $widen(self)
            }
            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                $narrow(wide)
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.widen() as f64
            }
        }
    )+};
}

elements! {
    i8 => i64, I8, i64::from, |wide| wide as i8;
    i16 => i64, I16, i64::from, |wide| wide as i16;
    i32 => i64, I32, i64::from, |wide| wide as i32;
    i64 => i64, I64, i64::from, i64::from;
    u8 => i64, U8, i64::from, |wide| wide as u8;
    u16 => i64, U16, i64::from, |wide| wide as u16;
    u32 => i64, U32, i64::from, |wide| wide as u32;
    u64 => u64, U64, u64::from, u64::from;
    f16 => f32, F16, widen_f16, narrow_f16;
    bf16 => f32, BF16, widen_bf16, narrow_bf16;
    f32 => f32, F32, f32::from, f32::from;
    f64 => f64, F64, f64::from, f64::from;
}

// `half` converts single values behind a branch or a feature test, which keeps a loop scalar.
// These four are branch-free, so the loops around them vectorise.

#[inline(always)]
fn widen_bf16(value: bf16) -> f32 {
    f32::from_bits(u32::from(value.to_bits()) << 16)
}

#[inline(always)]
fn narrow_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + ((bits >> 16) & 1));
    bf16::from_bits((if value.is_nan() { bits | 0x40_0000 } else { rounded } >> 16) as u16)
}

/// The difference between the exponent biases of `f32` and `f16`, in place.
const REBIAS: u32 = (127 - 15) << 23;

#[inline(always)]
fn widen_f16(value: f16) -> f32 {
    let bits = u32::from(value.to_bits());
    let magnitude = bits & 0x7fff;
    let subnormal = (magnitude as i32 as f32 * (1.0 / 16_777_216.0)).to_bits();
    let normal = (magnitude << 13) + if magnitude >= 0x7c00 { 2 * REBIAS } else { REBIAS };
    f32::from_bits(if magnitude < 0x400 { subnormal } else { normal } | ((bits & 0x8000) << 16))
}

#[inline(always)]
fn narrow_f16(value: f32) -> f16 {
    let magnitude = value.to_bits() & 0x7fff_ffff;
    // Floats near one half are 2^-24 apart, as f16's subnormals are, so this sum rounds to one.
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = magnitude.wrapping_sub(REBIAS).wrapping_add(0xfff + ((magnitude >> 13) & 1)) >> 13;
    let finite = if magnitude < REBIAS + (1 << 23) { subnormal } else { normal.min(0x7c00) };
    let bits = if value.is_nan() { 0x7e00 } else { finite };
    f16::from_bits((bits | ((value.to_bits() >> 16) & 0x8000)) as u16)
}

macro_rules! integer_accumulators {
    ($($type:ty),+) => {$(
        impl Accumulator for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const BOTTOM: Self = <$type>::MIN;
            const TOP: Self = <$type>::MAX;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
            #[inline(always)]
            fn over(self, count: usize, floor: bool) -> Self {
                if floor { self.div_euclid(count as Self) } else { self / count as Self }
            }
        }
    )+};
}
integer_accumulators!(i64, u64);

macro_rules! floats {
    ($($type:ty),+) => {$(
        impl Accumulator for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const BOTTOM: Self = <$type>::NEG_INFINITY;
            const TOP: Self = <$type>::INFINITY;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
            #[inline(always)]
            fn over(self, count: usize, _floor: bool) -> Self {
                self / count as i64 as Self
            }
        }

        impl Float for $type {
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }
    )+};
}
floats!(f32, f64);

#[cfg(test)]
mod tests {
    use super::*;

    fn same(ours: f32, reference: f32) -> bool {
        ours.to_bits() == reference.to_bits() || (ours.is_nan() && reference.is_nan())
    }

    #[test]
    fn every_half_widens_exactly() {
        for bits in 0..=u16::MAX {
            assert!(same(f16::from_bits(bits).widen(), f16::from_bits(bits).to_f32()), "{bits}");
            assert!(same(bf16::from_bits(bits).widen(), bf16::from_bits(bits).to_f32()), "{bits}");
        }
    }

    #[test]
    fn narrowing_rounds_to_nearest_even_at_and_around_every_tie() {
        for high in 0..1u32 << 20 {
            for low in [0, 1, 0xfff] {
                let value = f32::from_bits((high << 12) | low);
                assert!(same(f16::narrow(value).to_f32(), f16::from_f32(value).to_f32()));
                assert!(same(bf16::narrow(value).to_f32(), bf16::from_f32(value).to_f32()));
            }
        }
    }
}
