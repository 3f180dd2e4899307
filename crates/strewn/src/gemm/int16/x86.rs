//! AVX2's multiplication and addition, and VNNI's one instruction, each at both widths.

use std::arch::x86_64::*;

use super::product::PairProduct;
use crate::gemm::int8::DotProduct;
use crate::gemm::int8::x86::{Avx2, Avx512, Vnni256, Vnni512};

macro_rules! pair_product {
    ($name:ty, $vector:ty, $is_fused:literal, $dot:ident, $add_scaled:ident) => {
        // SAFETY: the vector is a register of integers, as wide as those of its shape.
        unsafe impl PairProduct for $name {
            type Vector = $vector;
            const IS_FUSED: bool = $is_fused;

            #[inline(always)]
            fn enter<R>(self, work: impl FnOnce() -> R) -> R {
                DotProduct::enter(self, work)
            }

            #[inline(always)]
            fn splat(self, word: u32) -> $vector {
                DotProduct::splat(self, word as i32)
            }

            #[inline(always)]
            fn dot(self, sums: $vector, left: $vector, right: $vector) -> $vector {
                // SAFETY: `self` proves the instructions.
                unsafe { $dot(sums, left, right) }
            }

            #[inline(always)]
            fn add_scaled(
                self,
                total: $vector,
                sums: $vector,
                column: $vector,
                row: $vector,
            ) -> $vector {
                // SAFETY: `self` proves the instructions.
                unsafe { $add_scaled(total, sums, column, row) }
            }
        }
    };
}

pair_product!(Avx2, __m256i, false, dot_in_order, add_scaled_256);
pair_product!(Vnni256, __m256i, true, _mm256_dpwssd_avx_epi32, add_scaled_256);
pair_product!(Avx512, __m512i, false, dot_512, add_scaled_512);
pair_product!(Vnni512, __m512i, true, _mm512_dpwssd_epi32, add_scaled_512);

/// As assembly, so that the compiler keeps to one spare register and spills no sum.
#[inline]
#[target_feature(enable = "avx2")]
fn dot_in_order(mut sums: __m256i, left: __m256i, right: __m256i) -> __m256i {
    // SAFETY: the instructions are enabled, and touch only these registers.
    unsafe {
        std::arch::asm!(
            "vpmaddwd {pairs}, {left}, {right}",
            "vpaddd {sums}, {sums}, {pairs}",
            pairs = out(ymm_reg) _,
            left = in(ymm_reg) left,
            right = in(ymm_reg) right,
            sums = inout(ymm_reg) sums,
            options(nostack, preserves_flags),
        );
    }
    sums
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn dot_512(sums: __m512i, left: __m512i, right: __m512i) -> __m512i {
    _mm512_add_epi32(sums, _mm512_madd_epi16(left, right))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn add_scaled_256(total: __m256i, sums: __m256i, column: __m256i, row: __m256i) -> __m256i {
    let scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(sums), _mm256_castsi256_ps(column));
    _mm256_castps_si256(_mm256_fmadd_ps(
        scaled,
        _mm256_castsi256_ps(row),
        _mm256_castsi256_ps(total),
    ))
}

#[inline]
#[target_feature(enable = "avx512f")]
fn add_scaled_512(total: __m512i, sums: __m512i, column: __m512i, row: __m512i) -> __m512i {
    let scaled = _mm512_mul_ps(_mm512_cvtepi32_ps(sums), _mm512_castsi512_ps(column));
    _mm512_castps_si512(_mm512_fmadd_ps(
        scaled,
        _mm512_castsi512_ps(row),
        _mm512_castsi512_ps(total),
    ))
}
