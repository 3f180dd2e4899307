//! The vector operations that the matrix kernels are generic over.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m256;
use std::marker::PhantomData;

use fearless_simd::{
    Level, Select, Simd, SimdFloat, SimdFloatElement, SimdMask, f32x4, f32x8, f32x16, f64x2, f64x4,
    f64x8,
};

/// A float's vector type at each register size.
pub trait Vectors: SimdFloatElement {
    /// 128 bits.
    type V128<S: Simd>: SimdFloat<S, Element = Self>;
    /// 256 bits.
    type V256<S: Simd>: SimdFloat<S, Element = Self>;
    /// 512 bits.
    type V512<S: Simd>: SimdFloat<S, Element = Self>;
}

impl Vectors for f32 {
    type V128<S: Simd> = f32x4<S>;
    type V256<S: Simd> = f32x8<S>;
    type V512<S: Simd> = f32x16<S>;
}

impl Vectors for f64 {
    type V128<S: Simd> = f64x2<S>;
    type V256<S: Simd> = f64x4<S>;
    type V512<S: Simd> = f64x8<S>;
}

/// Vectors of `T`, with proof that the processor has the instructions.
pub(crate) trait Lanes<T>: Copy + Send + Sync {
    type Vector: Copy;
    /// Values in a vector.
    const LANES: usize;
    /// The most vectors in a row of a register tile of six rows.
    const PANEL: usize;
    /// Whether [`Self::mul_add_in_order`] keeps its order, so that a tile may use every register.
    const KEEPS_ORDER: bool;
    /// The most vectors in a row of any register tile of a convolution.
    const WIDEST: usize = if Self::KEEPS_ORDER { 4 } else { Self::PANEL };

    /// Runs an `#[inline(always)]` closure with the instructions enabled.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;
    fn splat(self, value: T) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sqrt(self, vector: Self::Vector) -> Self::Vector;
    /// The greater of the two. A NaN `value` stays.
    fn at_least(self, value: Self::Vector, floor: Self::Vector) -> Self::Vector;
    /// The lesser of the two. A NaN `value` stays.
    fn at_most(self, value: Self::Vector, ceiling: Self::Vector) -> Self::Vector;
    /// A bit for each lane where `a <= b`.
    fn not_above(self, a: Self::Vector, b: Self::Vector) -> u32;
    /// The greatest lane of a vector that has no NaN.
    fn greatest(self, vector: Self::Vector) -> T;
    /// The sum of the lanes.
    fn total(self, vector: Self::Vector) -> T;
    /// The bits that are set in `a` or in `b`.
    fn either_bits(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// In lanes of 32 bits, the low half of `high` above that of `low`.
    fn low_halves(self, low: Self::Vector, high: Self::Vector) -> Self::Vector;
    /// Shifts the bits of each lane up by the length of its mantissa.
    fn low_bits_as_exponent(self, vector: Self::Vector) -> Self::Vector;
    /// `a * b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// The same, but if [`Self::KEEPS_ORDER`], the compiler may move no load across it. Left alone,
    /// it starts loads so early that a full register file spills, which costs a third of the speed.
    fn mul_add_in_order(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// # Safety
    /// `from` must point at `LANES` readable values.
    unsafe fn load(self, from: *const T) -> Self::Vector;
    /// # Safety
    /// `to` must point at `LANES` writable values.
    unsafe fn store(self, to: *mut T, vector: Self::Vector);

    /// The vector that starts at `values[at]`.
    #[inline(always)]
    fn get(self, values: &[T], at: usize) -> Self::Vector {
        // SAFETY: the slice has this many values.
        unsafe { self.load(values[at..at + Self::LANES].as_ptr()) }
    }

    #[inline(always)]
    fn set(self, values: &mut [T], at: usize, vector: Self::Vector) {
        // SAFETY: the slice has this many values.
        unsafe { self.store(values[at..at + Self::LANES].as_mut_ptr(), vector) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Registers<S, V, const PANEL: usize>(pub(super) S, pub(super) PhantomData<V>);

impl<S: Simd, V: SimdFloat<S>, const PANEL: usize> Lanes<V::Element> for Registers<S, V, PANEL> {
    type Vector = V;
    const LANES: usize = V::LEN;
    const PANEL: usize = PANEL;
    const KEEPS_ORDER: bool = size_of::<V::Array>() == 32;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.vectorize(work)
    }

    #[inline(always)]
    fn splat(self, value: V::Element) -> V {
        V::simd_from(self.0, value)
    }

    #[inline(always)]
    fn add(self, a: V, b: V) -> V {
        a + b
    }

    #[inline(always)]
    fn sub(self, a: V, b: V) -> V {
        a - b
    }

    #[inline(always)]
    fn mul(self, a: V, b: V) -> V {
        a * b
    }

    #[inline(always)]
    fn div(self, a: V, b: V) -> V {
        a / b
    }

    #[inline(always)]
    fn sqrt(self, vector: V) -> V {
        vector.sqrt()
    }

    #[inline(always)]
    fn at_least(self, value: V, floor: V) -> V {
        value.simd_lt(floor).select(floor, value)
    }

    #[inline(always)]
    fn at_most(self, value: V, ceiling: V) -> V {
        ceiling.simd_lt(value).select(ceiling, value)
    }

    #[inline(always)]
    fn not_above(self, a: V, b: V) -> u32 {
        a.simd_le(b).to_bitmask() as u32
    }

    #[inline(always)]
    fn greatest(self, vector: V) -> V::Element {
        vector.reduce_max()
    }

    #[inline(always)]
    fn total(self, vector: V) -> V::Element {
        vector.reduce_sum()
    }

    #[inline(always)]
    fn either_bits(self, a: V, b: V) -> V {
        V::from_bits(a.to_bits() | b.to_bits())
    }

    #[inline(always)]
    fn low_halves(self, low: V, high: V) -> V {
        V::from_bits((low.to_bits() << 16 >> 16) | (high.to_bits() << 16))
    }

    #[inline(always)]
    fn low_bits_as_exponent(self, vector: V) -> V {
        let is_single = size_of::<V::Element>() == size_of::<f32>();
        let digits = if is_single { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
        V::from_bits(vector.to_bits() << (digits - 1))
    }

    #[inline(always)]
    fn mul_add(self, a: V, b: V, c: V) -> V {
        a.mul_add(b, c)
    }

    #[inline(always)]
    fn mul_add_in_order(self, a: V, b: V, c: V) -> V {
        #[cfg(target_arch = "x86_64")]
        if const { Self::KEEPS_ORDER } && self.0.level().as_avx2().is_some() {
            use std::mem::transmute_copy as bits;
            // SAFETY: the level proves the instructions, and `V` is then one register of floats.
            return unsafe { bits(&ordered_mul_add::<V::Element>(bits(&a), bits(&b), bits(&c))) };
        }
        a.mul_add(b, c)
    }

    #[inline(always)]
    unsafe fn load(self, from: *const V::Element) -> V {
        // SAFETY: the caller's promise; `V::Array` is `LANES` values with their alignment.
        V::load_array_ref(self.0, unsafe { &*from.cast::<V::Array>() })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut V::Element, vector: V) {
        // SAFETY: as in `load`.
        vector.store_array(unsafe { &mut *to.cast::<V::Array>() });
    }
}

/// `a * b + c` on `f32` or `f64`, as assembly that the compiler takes to have side effects.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2,fma")]
fn ordered_mul_add<T>(a: __m256, b: __m256, mut c: __m256) -> __m256 {
    macro_rules! emit {
        ($instruction:literal) => {
            // SAFETY: the instruction is enabled, and touches only these registers.
            unsafe {
                std::arch::asm!(
                    $instruction,
                    a = in(ymm_reg) a,
                    b = in(ymm_reg) b,
                    c = inout(ymm_reg) c,
                    options(nomem, nostack, preserves_flags),
                )
            }
        };
    }
    if size_of::<T>() == size_of::<f32>() {
        emit!("vfmadd231ps {c}, {a}, {b}");
    } else {
        emit!("vfmadd231pd {c}, {a}, {b}");
    }
    c
}

#[inline(always)]
pub(super) fn baseline() -> impl Simd {
    #[cfg(target_arch = "x86_64")]
    return Level::baseline().as_sse2().expect("SSE2 is part of x86-64");
    #[cfg(target_arch = "aarch64")]
    return Level::baseline().as_neon().expect("NEON is part of AArch64");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    return fearless_simd::Fallback::new();
}
