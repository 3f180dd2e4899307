//! AVX2's two multiplications and VNNI's one, each at both widths.

use std::arch::x86_64::*;
use std::sync::OnceLock;

use super::dot::{DotProduct, is_exact};
use crate::simd::is_capped;

macro_rules! dots {
    ($name:ident, [$($feature:tt),+], $is_allowed:expr, $vector:ty, $widest:literal, $splat:ident,
        |$sums:ident, $inputs:ident, $weights:ident| { $($dot:tt)+ }) => {
        #[derive(Clone, Copy)]
        pub(in crate::gemm) struct $name(());

        impl $name {
            /// It is used only once it has passed a test on this very processor.
            pub(in crate::gemm) fn detect() -> Option<Self> {
                static WORKS: OnceLock<bool> = OnceLock::new();
                let works = || $is_allowed $(&& is_x86_feature_detected!($feature))+ && is_exact(Self(()));
                WORKS.get_or_init(works).then_some(Self(()))
            }
        }

        // SAFETY: the vector is a register of integers.
        unsafe impl DotProduct for $name {
            type Vector = $vector;
            const WIDEST: usize = $widest;

            #[inline(always)]
            fn enter<R>(self, work: impl FnOnce() -> R) -> R {
                $(#[target_feature(enable = $feature)])+
                fn enabled<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: `self` proves the instructions.
                unsafe { enabled(work) }
            }

            #[inline(always)]
            fn splat(self, inputs: i32) -> $vector {
                // SAFETY: `self` proves the instructions.
                unsafe { $splat(inputs) }
            }

            #[inline(always)]
            fn dot(self, $sums: $vector, $inputs: $vector, $weights: $vector) -> $vector {
                // SAFETY: `self` proves the instructions.
                unsafe { $($dot)+ }
            }
        }
    };
}

/// As assembly, so that the compiler keeps to one spare register and spills no sum.
#[inline]
#[target_feature(enable = "avx2")]
fn dot_in_order(mut sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i {
    // SAFETY: the instructions are enabled, and touch only these registers.
    unsafe {
        std::arch::asm!(
            "vpmaddubsw {pairs}, {inputs}, {weights}",
            "vpmaddwd {pairs}, {pairs}, {ones}",
            "vpaddd {sums}, {sums}, {pairs}",
            pairs = out(ymm_reg) _,
            inputs = in(ymm_reg) inputs,
            weights = in(ymm_reg) weights,
            ones = in(ymm_reg) _mm256_set1_epi16(1),
            sums = inout(ymm_reg) sums,
            options(nomem, nostack, preserves_flags),
        );
    }
    sums
}

dots!(Avx2, ["avx2", "fma"], true, __m256i, 3, _mm256_set1_epi32, |sums, inputs, weights| {
    dot_in_order(sums, inputs, weights)
});

dots!(
    Vnni256,
    ["avx2", "fma", "avxvnni"],
    !is_capped(),
    __m256i,
    3,
    _mm256_set1_epi32,
    |sums, inputs, weights| { _mm256_dpbusd_avx_epi32(sums, inputs, weights) }
);

dots!(
    Vnni512,
    ["avx512f", "avx512vnni"],
    !is_capped(),
    __m512i,
    4,
    _mm512_set1_epi32,
    |sums, inputs, weights| { _mm512_dpbusd_epi32(sums, inputs, weights) }
);

dots!(
    Avx512,
    ["avx512f", "avx512bw"],
    !is_capped(),
    __m512i,
    4,
    _mm512_set1_epi32,
    |sums, inputs, weights| {
        _mm512_add_epi32(
            sums,
            _mm512_madd_epi16(_mm512_maddubs_epi16(inputs, weights), _mm512_set1_epi16(1)),
        )
    }
);
