//! Conversions between all data types.

use half::{bf16, f16};

use super::kernel::{Kernel, kernel, with_types, with_word};
use crate::{DType, Element, with_element};

/// The kernel that converts `from` to `to`.
pub(super) fn cast(from: DType, to: DType) -> Kernel {
    match (from, to) {
        (DType::Bool, _) => with_element!(to, T => kernel!(|a: u8| T::from_i32(i32::from(a != 0)))),
        (_, DType::Bool) => with_element!(from, S => kernel!(|a: S| u8::from(a.widen() != 0 as _))),
        _ if from == to => with_word!(to, W => kernel!(|a: W| a)),
        _ => with_element!(from, S => cast_from::<S>(to)),
    }
}

fn cast_from<S: Convert>(to: DType) -> Kernel {
    if const { S::IS_FLOAT } {
        with_element!(to, T => converter::<S, T>())
    } else if to.is_float() {
        with_types!(to, T => converter::<S, T>();
            DType::F16 => f16, DType::BF16 => bf16, DType::F32 => f32, _ => f64)
    } else {
        // An integer wraps to the same bits with or without a sign, so one loop serves both.
        with_word!(to, T => converter::<S, T>())
    }
}

fn converter<S: Convert, T: Convert>() -> Kernel {
    kernel!(|a: S| a.convert::<T>())
}

/// Every type is converted through the narrowest of five that holds it exactly.
trait Convert: Element {
    fn from_i32(value: i32) -> Self;
    fn from_i64(value: i64) -> Self;
    fn from_u64(value: u64) -> Self;
    fn from_single(value: f32) -> Self;
    fn from_double(value: f64) -> Self;
    fn convert<T: Convert>(self) -> T;
}

macro_rules! conversions {
    ($($type:ty, $through:ident, $integer:expr, $single:expr, $double:expr;)+) => {$(
        impl Convert for $type {
            #[inline(always)]
            fn from_i32(value: i32) -> Self {
                $integer(value as _)
            }
            #[inline(always)]
            fn from_i64(value: i64) -> Self {
                $integer(value as _)
            }
            #[inline(always)]
            fn from_u64(value: u64) -> Self {
                $integer(value as _)
            }
            #[inline(always)]
            fn from_single(value: f32) -> Self {
                $single(value) as _
            }
            #[inline(always)]
            fn from_double(value: f64) -> Self {
                $double(value) as _
            }
            #[inline(always)]
            fn convert<T: Convert>(self) -> T {
                T::$through(self.widen() as _)
            }
        }
    )+};
}

conversions! {
    i8, from_i32, same::<i8>, single_to_i32, double_to_i32;
    i16, from_i32, same::<i16>, single_to_i32, double_to_i32;
    i32, from_i32, same::<i32>, single_to_i32, double_to_i32;
    i64, from_i64, same::<i64>, to_i64, to_i64;
    u8, from_i32, same::<u8>, single_to_i32, double_to_i32;
    u16, from_i32, same::<u16>, single_to_i32, double_to_i32;
    u32, from_i64, same::<u32>, to_i64, to_i64;
    u64, from_u64, same::<u64>, to_u64, to_u64;
    f16, from_single, f16::narrow, f16::narrow, to_half::<f16>;
    bf16, from_single, to_half::<bf16>, bf16::narrow, to_half::<bf16>;
    f32, from_single, same::<f32>, same, same;
    f64, from_double, same::<f64>, same, same;
}

#[inline(always)]
fn same<T>(value: T) -> T {
    value
}

// Rust's `as` saturates, which neither vectorises nor agrees with NumPy. These do what an x86
// processor does: NaN and values out of range give the lowest integer.
macro_rules! truncations {
    ($($name:ident: $float:ty => $integer:ty;)+) => {$(
        #[inline(always)]
        fn $name(value: $float) -> $integer {
            let lowest = <$integer>::MIN as $float;
            // SAFETY: the value is finite and in range.
            unsafe { if value.abs() < -lowest { value } else { lowest }.to_int_unchecked() }
        }
    )+};
}

truncations! {
    single_to_i32: f32 => i32;
    double_to_i32: f64 => i32;
    double_to_i64: f64 => i64;
}

#[inline(always)]
fn to_i64(value: impl Into<f64>) -> i64 {
    double_to_i64(value.into())
}

#[inline(always)]
fn to_u64(value: impl Into<f64>) -> u64 {
    const TOP_BIT: u64 = 1 << 63;
    let value = value.into();
    let top = if value >= TOP_BIT as f64 { TOP_BIT } else { 0 };
    double_to_i64(value - top as f64) as u64 ^ top
}

/// Rounding to `f32` first could land on a tie. Rounding there to an odd last bit cannot.
#[inline(always)]
fn to_half<T: Element<Wide = f32>>(value: f64) -> T {
    let nearest = value as f32;
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    T::narrow(f32::from_bits(toward_zero | u32::from(f64::from(nearest) != value)))
}
