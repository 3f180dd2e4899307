//! The sine and cosine of `f32` with no branch or call, so that loops of them vectorise.
//!
//! They use no fused multiply-add, and so give the same bits on every processor. Each is within
//! two units in the last place.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::kernel::kernel;
use crate::simd::polynomial;

/// Larger angles need more digits of π than [`sine`] has.
const LARGEST_ANGLE: f32 = (1 << 20) as f32;

/// The sine of `x` plus `quarters` quarter turns.
#[inline(always)]
fn sine(x: f32, quarters: u32) -> f32 {
    const ROUNDER: f64 = (3u64 << 51) as f64;
    /// A quarter turn in two parts: its first 33 bits, and the rest, to beyond `f64`'s precision.
    const HEAD: f64 = f64::from_bits(FRAC_PI_2.to_bits() >> 20 << 20);
    const TAIL: f64 = (FRAC_PI_2 - HEAD) + 6.123_233_995_736_766e-17;

    let angle = f64::from(x.abs());
    let shifted = angle * FRAC_2_PI + ROUNDER;
    let rest = (angle - (shifted - ROUNDER) * HEAD - (shifted - ROUNDER) * TAIL) as f32;
    let quadrant = (shifted.to_bits() as u32).wrapping_add(quarters);
    let square = rest * rest;
    let odd = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0];
    let even = [-1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5];
    let sin = rest + rest * square * polynomial(square, odd);
    let cos = 1.0 + square * polynomial(square, even);
    let mirrored = if quarters == 0 { x.to_bits() & 1 << 31 } else { 0 };
    let magnitude = if quadrant & 1 == 0 { sin } else { cos };
    f32::from_bits(magnitude.to_bits() ^ (quadrant & 2) << 30 ^ mirrored)
}

/// The [`Kernel`](super::kernel::Kernel) for the sine, or with one quarter turn for the cosine.
pub(super) unsafe fn sines<const QUARTERS: u32>(operands: &[*mut u8], len: usize) {
    let moderate = kernel!(|x: f32| sine(x, QUARTERS));
    // SAFETY: the promise of a kernel. The first pass initialises the results.
    let (results, angles) = unsafe {
        moderate(operands, len);
        let results = std::slice::from_raw_parts_mut(operands[0].cast::<f32>(), len);
        (results, std::slice::from_raw_parts(operands[1].cast::<f32>(), len))
    };
    let is_large = |angle: &f32| angle.abs() > LARGEST_ANGLE;
    if angles.iter().fold(false, |any, angle| any | is_large(angle)) {
        for (result, &angle) in results.iter_mut().zip(angles).filter(|(_, angle)| is_large(angle))
        {
            *result = if QUARTERS == 0 { angle.sin() } else { angle.cos() };
        }
    }
}
