//! NEON's dot product, which stable Rust has only as assembly.

use std::arch::aarch64::{int32x4_t, vdupq_n_s32};

use super::dot::DotProduct;
use crate::simd::is_capped;

#[derive(Clone, Copy)]
pub(super) struct Dot(());

impl Dot {
    pub(super) fn detect() -> Option<Self> {
        (!is_capped() && std::arch::is_aarch64_feature_detected!("dotprod")).then_some(Self(()))
    }
}

#[target_feature(enable = "dotprod")]
fn enabled<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[inline]
#[target_feature(enable = "dotprod")]
fn dot(mut sums: int32x4_t, inputs: int32x4_t, weights: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction is enabled, and touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {sums:v}.4s, {inputs:v}.16b, {weights:v}.16b",
            sums = inout(vreg) sums,
            inputs = in(vreg) inputs,
            weights = in(vreg) weights,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

// SAFETY: the vector is four sums.
unsafe impl DotProduct for Dot {
    type Vector = int32x4_t;
    const WIDEST: usize = 4;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves the instructions.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn splat(self, inputs: i32) -> int32x4_t {
        // SAFETY: NEON is part of AArch64.
        unsafe { vdupq_n_s32(inputs) }
    }

    #[inline(always)]
    fn dot(self, sums: int32x4_t, inputs: int32x4_t, weights: int32x4_t) -> int32x4_t {
        // SAFETY: `self` proves the instructions.
        unsafe { dot(sums, inputs, weights) }
    }
}
