//! The elementwise operations: for each, the type of its result and the loop that computes it.
//!
//! A loop exists only for the types that need their own. Other operands are converted a tile at a
//! time: half floats to `f32`, integers to floats for `sqrt`, anything to `bool` for `logical_and`.

use super::kernel::{Kernel, kernel, with_number, with_types, with_word};
use super::math;
use crate::DType::{self, BF16, Bool, F16, F32, F64};
use crate::error::{Result, ensure};

/// Defines an enum of operations, with their names.
macro_rules! operations {
    ($(#[$doc:meta])* $enum:ident { $($(#[$about:meta])* $variant:ident $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $enum {
            $(#[doc = concat!("NumPy's `", $name, "`.")] $(#[$about])* $variant,)+
        }

        impl $enum {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that NumPy gives it.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl std::str::FromStr for $enum {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                match name {
                    $($name => Ok(Self::$variant),)+
                    _ => Err($crate::Error::Argument(format!("there is no operation {name:?}"))),
                }
            }
        }
    };
}
pub(super) use operations;

operations! {
    /// An operation on each element of one array.
    Unary {
        /// Integers wrap.
        Negative "negative",
        Abs "abs",
        Sqrt "sqrt",
        Exp "exp",
        Sin "sin",
        Cos "cos",
        Floor "floor",
        Ceil "ceil",
        /// Ties go to the even neighbour.
        Round "round",
        Trunc "trunc",
        IsNan "isnan",
        IsInf "isinf",
        IsFinite "isfinite",
        LogicalNot "logical_not",
    }
}

operations! {
    /// An operation on each pair of elements of two arrays. Integers wrap.
    Binary {
        Add "add",
        Subtract "subtract",
        Multiply "multiply",
        /// Integers give `f64`.
        Divide "divide",
        /// NaN if either is.
        Minimum "minimum",
        /// NaN if either is.
        Maximum "maximum",
        Equal "equal",
        NotEqual "not_equal",
        Less "less",
        LessEqual "less_equal",
        Greater "greater",
        GreaterEqual "greater_equal",
        LogicalAnd "logical_and",
        LogicalOr "logical_or",
        LogicalXor "logical_xor",
    }
}

/// A kernel, and the types that it reads and writes.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub(super) kernel: Kernel,
    pub(super) reads: DType,
    pub(super) writes: DType,
}

impl Loop {
    fn closed(dtype: DType, kernel: Kernel) -> Self {
        Self { kernel, reads: dtype, writes: dtype }
    }

    fn test(dtype: DType, kernel: Kernel) -> Self {
        Self { kernel, reads: dtype, writes: Bool }
    }
}

/// The type that `dtype` is computed in.
pub(super) fn working(dtype: DType) -> DType {
    if matches!(dtype, F16 | BF16) { F32 } else { dtype }
}

/// The smallest float that NumPy takes to hold every value of `dtype`.
fn floating(dtype: DType) -> DType {
    match dtype.size() {
        _ if dtype.is_float() => dtype,
        1 => F16,
        2 => F32,
        _ => F64,
    }
}

macro_rules! on_floats {
    ($dtype:expr, |$($name:ident),+| $value:expr) => {
        with_types!($dtype, T => kernel!(|$($name: T),+| $value); F64 => f64, _ => f32)
    };
}

/// For what signed and unsigned integers do alike.
macro_rules! on_words {
    ($dtype:expr, |$($name:ident),+| $value:expr) => {
        with_word!($dtype, T => kernel!(|$($name: T),+| $value))
    };
}

macro_rules! on_numbers {
    ($dtype:expr, |$($name:ident),+| $value:expr) => {
        with_number!($dtype, T => kernel!(|$($name: T),+| $value))
    };
}

/// Any non-zero byte is true.
macro_rules! on_booleans {
    (|$($name:ident),+| $value:expr) => {
        Loop::closed(Bool, kernel!(|$($name: u8),+| {
            $(let $name = $name != 0;)+
            u8::from($value)
        }))
    };
}

impl Unary {
    /// The type of the result for an input of `dtype`, which is NumPy's.
    ///
    /// # Errors
    /// [`Error::DType`](crate::Error::DType) for the negative of booleans.
    pub fn output_dtype(self, dtype: DType) -> Result<DType> {
        ensure!(
            (self, dtype) != (Self::Negative, Bool),
            DType,
            "negative does not take bool: use logical_not"
        );
        Ok(match self {
            Self::Sqrt | Self::Exp | Self::Sin | Self::Cos => floating(dtype),
            Self::Round if dtype == Bool => F16,
            Self::IsNan | Self::IsInf | Self::IsFinite | Self::LogicalNot => Bool,
            _ => dtype,
        })
    }

    pub(super) fn inner_loop(self, dtype: DType) -> Loop {
        let float = working(floating(dtype));
        let is_integer = !dtype.is_float();
        match self {
            Self::Negative if is_integer => {
                Loop::closed(dtype, on_words!(dtype, |a| a.wrapping_neg()))
            }
            Self::Abs if dtype.is_signed() => Loop::closed(
                dtype,
                with_types!(dtype.size(), T => kernel!(|a: T| a.wrapping_abs());
                    1 => i8, 2 => i16, 4 => i32, _ => i64),
            ),
            Self::Abs | Self::Floor | Self::Ceil | Self::Round | Self::Trunc if is_integer => {
                Loop::closed(dtype, super::cast::cast(dtype, dtype))
            }
            Self::Negative => Loop::closed(float, on_floats!(float, |a| -a)),
            Self::Abs => Loop::closed(float, on_floats!(float, |a| a.abs())),
            Self::Sqrt => Loop::closed(float, on_floats!(float, |a| a.sqrt())),
            Self::Exp if float == F32 => Loop::closed(F32, kernel!(|a: f32| crate::simd::exp(a))),
            Self::Sin if float == F32 => Loop::closed(F32, math::sines::<0>),
            Self::Cos if float == F32 => Loop::closed(F32, math::sines::<1>),
            Self::Exp => Loop::closed(F64, kernel!(|a: f64| a.exp())),
            Self::Sin => Loop::closed(F64, kernel!(|a: f64| a.sin())),
            Self::Cos => Loop::closed(F64, kernel!(|a: f64| a.cos())),
            Self::Floor => Loop::closed(float, on_floats!(float, |a| a.floor())),
            Self::Ceil => Loop::closed(float, on_floats!(float, |a| a.ceil())),
            Self::Round => Loop::closed(float, on_floats!(float, |a| a.round_ties_even())),
            Self::Trunc => Loop::closed(float, on_floats!(float, |a| a.trunc())),
            Self::IsNan => Loop::test(float, on_floats!(float, |a| a.is_nan())),
            Self::IsInf => Loop::test(float, on_floats!(float, |a| a.is_infinite())),
            Self::IsFinite => Loop::test(float, on_floats!(float, |a| a.is_finite())),
            Self::LogicalNot => on_booleans!(|a| !a),
        }
    }
}

impl Binary {
    /// The type of the result for inputs of `dtype`, which is NumPy's.
    ///
    /// # Errors
    /// [`Error::DType`](crate::Error::DType) for the difference of booleans.
    pub fn output_dtype(self, dtype: DType) -> Result<DType> {
        ensure!(
            (self, dtype) != (Self::Subtract, Bool),
            DType,
            "subtract does not take bool: use logical_xor"
        );
        Ok(match self {
            Self::Divide if !dtype.is_float() => F64,
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide => dtype,
            Self::Minimum | Self::Maximum => dtype,
            _ => Bool,
        })
    }

    /// Whether the loop takes the operands in the other order. That makes `a > b` into `b < a`,
    /// and of two equal `f16` zeros picks the first, as NumPy does for that type alone.
    pub(super) fn swaps_operands(self, dtype: DType) -> bool {
        matches!(self, Self::Greater | Self::GreaterEqual)
            || (matches!(self, Self::Minimum | Self::Maximum) && dtype == F16)
    }

    pub(super) fn inner_loop(self, dtype: DType) -> Loop {
        // Booleans are compared as the numbers 0 and 1.
        let number = if dtype == Bool { DType::U8 } else { working(dtype) };
        let closed = |it| Loop::closed(number, it);
        let test = |it| Loop::test(number, it);
        let is_integer = !dtype.is_float();
        match self {
            Self::Add | Self::Maximum if dtype == Bool => Self::LogicalOr.inner_loop(Bool),
            Self::Multiply | Self::Minimum if dtype == Bool => Self::LogicalAnd.inner_loop(Bool),
            Self::Add if is_integer => closed(on_words!(number, |a, b| a.wrapping_add(b))),
            Self::Subtract if is_integer => closed(on_words!(number, |a, b| a.wrapping_sub(b))),
            Self::Multiply if is_integer => closed(on_words!(number, |a, b| a.wrapping_mul(b))),
            Self::Divide if is_integer => self.inner_loop(F64),
            Self::Equal if is_integer => test(on_words!(number, |a, b| a == b)),
            Self::NotEqual if is_integer => test(on_words!(number, |a, b| a != b)),
            Self::Add => closed(on_floats!(number, |a, b| a + b)),
            Self::Subtract => closed(on_floats!(number, |a, b| a - b)),
            Self::Multiply => closed(on_floats!(number, |a, b| a * b)),
            Self::Divide => closed(on_floats!(number, |a, b| a / b)),
            Self::Minimum => closed(on_numbers!(number, |a, b| lesser(a, b))),
            Self::Maximum => closed(on_numbers!(number, |a, b| greater(a, b))),
            Self::Equal => test(on_floats!(number, |a, b| a == b)),
            Self::NotEqual => test(on_floats!(number, |a, b| a != b)),
            Self::Less | Self::Greater => test(on_numbers!(number, |a, b| a < b)),
            Self::LessEqual | Self::GreaterEqual => test(on_numbers!(number, |a, b| a <= b)),
            Self::LogicalAnd => on_booleans!(|a, b| a & b),
            Self::LogicalOr => on_booleans!(|a, b| a | b),
            Self::LogicalXor => on_booleans!(|a, b| a ^ b),
        }
    }
}

#[inline(always)]
pub(super) fn is_nan<T: PartialOrd>(value: T) -> bool {
    value.partial_cmp(&value).is_none()
}

/// The smaller, or NaN if either is.
#[inline(always)]
pub(super) fn lesser<T: PartialOrd + Copy>(a: T, b: T) -> T {
    let ordered = if a < b { a } else { b };
    if is_nan(a) { a } else { ordered }
}

/// The larger, or NaN if either is.
#[inline(always)]
pub(super) fn greater<T: PartialOrd + Copy>(a: T, b: T) -> T {
    let ordered = if a > b { a } else { b };
    if is_nan(a) { a } else { ordered }
}
