//! The inner loops of elementwise operations, which see only consecutive elements.

use crate::simd::vectorized;

/// Computes `len` elements of the first operand from those of the others.
///
/// Its caller promises that each operand points at `len` aligned elements of the type that the
/// kernel was made for, and that the first overlaps no other.
pub(super) type Kernel = unsafe fn(operands: &[*mut u8], len: usize);

/// The [`Kernel`] for a closure whose parameters have their types written out.
macro_rules! kernel {
    (|$($name:ident: $type:ty),+| $value:expr) => {
        (|operands: &[*mut u8], len: usize| {
            let &[out, $($name),+] = operands else { unreachable!("a kernel's arity is fixed") };
            // SAFETY: the promise of a `Kernel`.
            unsafe {
                $crate::strided::kernel::write_each(out.cast(), len, #[inline(always)] move |at| {
                    $(let $name = $name.cast::<$type>().add(at).read();)+
                    $value
                });
            }
        }) as $crate::strided::kernel::Kernel
    };
}
pub(super) use kernel;

/// # Safety
/// `out` must point at `len` writable elements.
#[inline(always)]
pub(super) unsafe fn write_each<T>(out: *mut T, len: usize, value: impl Fn(usize) -> T) {
    vectorized(
        #[inline(always)]
        move || {
            for at in 0..len {
                // SAFETY: the caller's promise.
                unsafe { out.add(at).write(value(at)) };
            }
        },
    );
}

/// Evaluates an expression with `$word` as the unsigned integer of a [`DType`](crate::DType)'s
/// size.
macro_rules! with_word {
    ($dtype:expr, $word:ident => $work:expr) => {
        $crate::strided::kernel::with_types!($dtype.size(), $word => $work;
            1 => u8, 2 => u16, 4 => u32, _ => u64)
    };
}
pub(super) use with_word;

/// Evaluates an expression with `$name` as the type that a value's pattern is paired with.
macro_rules! with_types {
    ($value:expr, $name:ident => $work:expr; $($pattern:pat => $type:ty),+) => {
        match $value {
            $($pattern => {
                type $name = $type;
                $work
            })+
        }
    };
}
pub(super) use with_types;

/// Evaluates an expression with `$number` as the type that a [`DType`](crate::DType) is compared
/// in: `u8` for booleans, `f32` for the half types, and otherwise itself.
macro_rules! with_number {
    ($dtype:expr, $number:ident => $work:expr) => {{
        use $crate::DType::*;
        $crate::strided::kernel::with_types!($dtype, $number => $work;
            I8 => i8, I16 => i16, I32 => i32, I64 => i64, Bool | U8 => u8, U16 => u16, U32 => u32,
            U64 => u64, F16 | BF16 | F32 => f32, F64 => f64)
    }};
}
pub(super) use with_number;
