//! AVX-512 as every processor that has it does. `fearless_simd` asks for Ice Lake's extensions,
//! which would leave Skylake and Cascade Lake servers at half their arithmetic.

use std::arch::x86_64::*;
use std::mem::transmute_copy;

use super::{Lanes, Vectors};

/// Proof that the processor has the instructions.
#[derive(Debug, Clone, Copy)]
pub(super) struct Avx512(());

macro_rules! features {
    ($($feature:tt),+) => {
        impl Avx512 {
            pub(super) fn detect() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&+).then_some(Self(()))
            }
        }

        $(#[target_feature(enable = $feature)])+
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
    };
}
features!("avx512f", "avx512bw", "avx512dq", "avx512vl", "bmi1", "bmi2", "lzcnt", "popcnt");

/// Calls the instruction for `T` on vectors, which are held as `f32` whatever they are.
macro_rules! either {
    ($single:expr, $double:expr, $($vector:ident),+) => {
        // SAFETY: the caller has an `Avx512`, and the two vector types have the same bits.
        unsafe {
            if size_of::<T>() == size_of::<f32>() {
                $single($($vector),+)
            } else {
                _mm512_castpd_ps($double($(_mm512_castps_pd($vector)),+))
            }
        }
    };
}

impl<T: Vectors> Lanes<T> for Avx512 {
    type Vector = __m512;
    const LANES: usize = size_of::<__m512>() / size_of::<T>();
    const PANEL: usize = 4;
    const KEEPS_ORDER: bool = false;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves the instructions.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn splat(self, value: T) -> __m512 {
        // SAFETY: `self` proves the instructions, and `T` is the float of its size.
        unsafe {
            if size_of::<T>() == size_of::<f32>() {
                _mm512_set1_ps(transmute_copy(&value))
            } else {
                _mm512_castpd_ps(_mm512_set1_pd(transmute_copy(&value)))
            }
        }
    }

    #[inline(always)]
    fn add(self, a: __m512, b: __m512) -> __m512 {
        either!(_mm512_add_ps, _mm512_add_pd, a, b)
    }

    #[inline(always)]
    fn sub(self, a: __m512, b: __m512) -> __m512 {
        either!(_mm512_sub_ps, _mm512_sub_pd, a, b)
    }

    #[inline(always)]
    fn mul(self, a: __m512, b: __m512) -> __m512 {
        either!(_mm512_mul_ps, _mm512_mul_pd, a, b)
    }

    #[inline(always)]
    fn div(self, a: __m512, b: __m512) -> __m512 {
        either!(_mm512_div_ps, _mm512_div_pd, a, b)
    }

    #[inline(always)]
    fn sqrt(self, vector: __m512) -> __m512 {
        either!(_mm512_sqrt_ps, _mm512_sqrt_pd, vector)
    }

    #[inline(always)]
    fn mul_add(self, a: __m512, b: __m512, c: __m512) -> __m512 {
        either!(_mm512_fmadd_ps, _mm512_fmadd_pd, a, b, c)
    }

    #[inline(always)]
    fn mul_add_in_order(self, a: __m512, b: __m512, c: __m512) -> __m512 {
        either!(_mm512_fmadd_ps, _mm512_fmadd_pd, a, b, c)
    }

    #[inline(always)]
    fn at_least(self, value: __m512, floor: __m512) -> __m512 {
        either!(_mm512_max_ps, _mm512_max_pd, floor, value)
    }

    #[inline(always)]
    fn at_most(self, value: __m512, ceiling: __m512) -> __m512 {
        either!(_mm512_min_ps, _mm512_min_pd, ceiling, value)
    }

    #[inline(always)]
    fn not_above(self, a: __m512, b: __m512) -> u32 {
        // SAFETY: `self` proves the instructions.
        unsafe {
            if size_of::<T>() == size_of::<f32>() {
                _mm512_cmple_ps_mask(a, b).into()
            } else {
                _mm512_cmple_pd_mask(_mm512_castps_pd(a), _mm512_castps_pd(b)).into()
            }
        }
    }

    #[inline(always)]
    fn greatest(self, vector: __m512) -> T {
        // SAFETY: `self` proves the instructions, and `T` is the float of its size.
        unsafe {
            if size_of::<T>() == size_of::<f32>() {
                transmute_copy(&_mm512_reduce_max_ps(vector))
            } else {
                transmute_copy(&_mm512_reduce_max_pd(_mm512_castps_pd(vector)))
            }
        }
    }

    #[inline(always)]
    fn total(self, vector: __m512) -> T {
        // SAFETY: `self` proves the instructions, and `T` is the float of its size.
        unsafe {
            if size_of::<T>() == size_of::<f32>() {
                transmute_copy(&_mm512_reduce_add_ps(vector))
            } else {
                transmute_copy(&_mm512_reduce_add_pd(_mm512_castps_pd(vector)))
            }
        }
    }

    #[inline(always)]
    fn either_bits(self, a: __m512, b: __m512) -> __m512 {
        either!(_mm512_or_ps, _mm512_or_pd, a, b)
    }

    #[inline(always)]
    fn low_halves(self, low: __m512, high: __m512) -> __m512 {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let high = _mm512_slli_epi32::<16>(_mm512_castps_si512(high));
            let both = _mm512_mask_blend_epi16(0xaaaa_aaaa, _mm512_castps_si512(low), high);
            _mm512_castsi512_ps(both)
        }
    }

    #[inline(always)]
    fn low_bits_as_exponent(self, vector: __m512) -> __m512 {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let bits = _mm512_castps_si512(vector);
            _mm512_castsi512_ps(if size_of::<T>() == size_of::<f32>() {
                _mm512_slli_epi32::<23>(bits)
            } else {
                _mm512_slli_epi64::<52>(bits)
            })
        }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const T) -> __m512 {
        // SAFETY: the caller's promise.
        unsafe { _mm512_loadu_ps(from.cast()) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T, vector: __m512) {
        // SAFETY: the caller's promise.
        unsafe { _mm512_storeu_ps(to.cast(), vector) }
    }
}
