//! The exponential of `f32`, within two units in the last place.
//!
//! It uses no fused multiply-add, and so gives the same bits on every processor.

use std::f32::consts::LOG2_E;

/// The polynomial with these coefficients, the highest power first.
#[inline(always)]
pub(crate) fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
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
