//! Exponentials that vectorise, within two units in the last place.

use std::f32::consts::LOG2_E;

use super::Lanes;

/// The polynomial with these coefficients, the highest power first.
#[inline(always)]
pub(crate) fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, &next| sum * x + next)
}

/// e to the power of `x`, with no branch or call, so that a loop around it vectorises.
///
/// It uses no fused multiply-add, and so gives the same bits on every processor.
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

/// Two to the power of `x`, which is at most 64. A result that no sum with one could
/// notice is raised to a floor, so that neither it nor its products are denormal, which is slow.
#[inline(always)]
pub(crate) fn power_of_two<T, L: Lanes<T>>(
    lanes: L,
    x: L::Vector,
    number: impl Fn(f64) -> T,
) -> L::Vector {
    const TAYLOR: [f64; 14] = {
        let mut terms = [1.0; 14];
        let mut power = 1;
        while power < terms.len() {
            terms[power] = terms[power - 1] * std::f64::consts::LN_2 / power as f64;
            power += 1;
        }
        terms
    };
    /// The least greatest relative error between -0.5 and 0.5, which is below 10⁻⁷.
    const MINIMAX: [f64; 6] =
        [1.0, 0.693_146_977_6, 0.240_222_420_1, 0.055_507_337_7, 0.009_671_517_5, 0.001_326_473_5];
    // Adding the rounder leaves the nearest whole number, as a biased exponent, in the low bits.
    let (terms, floor, rounder) = if size_of::<T>() == size_of::<f32>() {
        (&MINIMAX[..], -64.0, (3u64 << 22) + 127)
    } else {
        (&TAYLOR[..], -512.0, (3u64 << 51) + 1023)
    };
    let x = lanes.at_least(x, lanes.splat(number(floor)));
    let rounder = lanes.splat(number(rounder as f64));
    let shifted = lanes.add(x, rounder);
    let degree = terms.len() - 1;
    let rest = lanes.sub(x, lanes.sub(shifted, rounder));
    let mut sum = lanes.splat(number(terms[degree]));
    for power in (0..degree).rev() {
        sum = lanes.mul_add(sum, rest, lanes.splat(number(terms[power])));
    }
    lanes.mul(sum, lanes.low_bits_as_exponent(shifted))
}
