//! Elementary functions of `f32` with no branch or call, so that loops of them vectorise.
//!
//! They use no fused multiply-add, and so give the same bits on every processor. Each is within
//! two units in the last place.

use std::f32::consts::LOG2_E;
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::kernel::kernel;

/// The polynomial with these coefficients, the highest power first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, &next| sum * x + next)
}

/// e to the power of `x`, with no branch or call, so that a loop around it vectorises.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding this rounds to an integer, and leaves it in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    /// The logarithm of two in two parts. The first is short, so its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];

    // Beyond these the result is zero or infinite.
    let x = x.clamp(-104.0, 89.0);
    let shifted = x * LOG2_E + ROUNDER;
    let doublings = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let rest = x - (shifted - ROUNDER) * LN_2[0] - (shifted - ROUNDER) * LN_2[1];
    let terms = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];
    let near_one = 1.0 + (rest + rest * rest * polynomial(rest, terms));
    // Two factors, because one could not be as large as the largest result or as small as the
    // least.
    let power = |doublings: i32| f32::from_bits((doublings.wrapping_add(127) as u32) << 23);
    near_one * power(doublings >> 1) * power(doublings - (doublings >> 1))
}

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
