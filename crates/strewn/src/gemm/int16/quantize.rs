//! Turns floats into int16 operands. Of `2 * n` values, word `i` holds values `i` and `n + i`, so
//! that no vector has to be shuffled.

use super::NORM;
use crate::Element;

/// The columns that are quantized together: one cache line.
pub(crate) const STRIP: usize = 16;
pub(crate) type Strip = [f32; STRIP];

const BLOCK: usize = 8;
/// Sums of squares in this range have neither overflowed nor lost terms that matter.
const USUAL: std::ops::Range<f32> = 1e-30..1e30;

/// The words of an operand of so many values, with its scale.
pub(crate) fn words(values: usize) -> usize {
    values.div_ceil(2) + 1
}

#[inline(always)]
fn word(low: f32, high: f32, gain: f32) -> u32 {
    // Adding 1.5 * 2^23 rounds to an integer, which is then in the low bits.
    let rounded = |value: f32| value.mul_add(gain, 12_582_912.0).to_bits();
    rounded(low) & 0xffff | rounded(high) << 16
}

/// The sum of the squares of a row times `factors`.
#[inline(always)]
pub(crate) fn squared_norm<S: Element<Wide = f32>>(row: &[S], factors: &[f32]) -> f32 {
    let (blocks, rest) = row.as_chunks::<BLOCK>();
    let (factor_blocks, last_factors) = factors.as_chunks::<BLOCK>();
    let mut sums = [0.0f32; BLOCK];
    for (block, factors) in blocks.iter().zip(factor_blocks) {
        for at in 0..BLOCK {
            let value = block[at].widen() * factors[at];
            sums[at] = value.mul_add(value, sums[at]);
        }
    }
    // Hidden from the compiler, the lanes stay in one vector.
    let sums = std::hint::black_box(sums);
    let half: [f32; 4] = std::array::from_fn(|at| sums[at] + sums[at + 4]);
    let whole = (half[0] + half[2]) + (half[1] + half[3]);
    let terms = rest.iter().zip(last_factors).map(|(value, factor)| value.widen() * factor);
    terms.fold(whole, |sum, value| value.mul_add(value, sum))
}

/// Writes the operand of a row times `factors`, given its [`squared_norm`]. The row must have an
/// even number of values, and at least 16.
#[inline(always)]
pub(crate) fn row<S: Element<Wide = f32>>(
    row: &[S],
    factors: &[f32],
    squares: f32,
    out: &mut [u32],
) {
    if !USUAL.contains(&squares) {
        return unusual_row(row, factors, out);
    }
    let half = row.len() / 2;
    let gain = NORM / squares.sqrt();
    let scaled = |first: usize| {
        let (values, factors) = (&row[first..first + BLOCK], &factors[first..first + BLOCK]);
        let mut scaled = [0.0; BLOCK];
        for at in 0..BLOCK {
            scaled[at] = values[at].widen() * factors[at];
        }
        scaled
    };
    for block in 0..half.div_ceil(BLOCK) {
        // The last block steps back over words that are done.
        let first = (block * BLOCK).min(half - BLOCK);
        let (low, high) = (scaled(first), scaled(half + first));
        let out = &mut out[first..first + BLOCK];
        for at in 0..BLOCK {
            out[at] = word(low[at], high[at], gain);
        }
    }
    out[half] = gain.recip().to_bits();
}

/// A row that is zero, tiny, huge or not finite. An infinity keeps its sign under an infinite scale.
#[cold]
fn unusual_row<S: Element<Wide = f32>>(row: &[S], factors: &[f32], out: &mut [u32]) {
    let value = |at: usize| f64::from(row[at].widen()) * f64::from(factors[at]);
    let scale =
        (0..row.len()).map(|at| value(at) * value(at)).sum::<f64>().sqrt() / f64::from(NORM);
    let half = row.len() / 2;
    out[half] = (scale as f32).to_bits();
    if scale == 0.0 {
        return out[..half].fill(0);
    }
    let scaled = |at| if value(at).is_infinite() { value(at).signum() } else { value(at) / scale };
    for (at, out) in out[..half].iter_mut().enumerate() {
        *out = word(scaled(at) as f32, scaled(half + at) as f32, 1.0);
    }
}

/// Gathers what the scales of a strip's columns depend on.
#[derive(Default)]
#[repr(C)]
pub(crate) struct ColumnNorms {
    squares: Strip,
    any_bits: [u32; STRIP],
}

impl ColumnNorms {
    #[inline(always)]
    pub(crate) fn add(&mut self, row: &Strip) {
        for at in 0..STRIP {
            self.squares[at] = row[at].mul_add(row[at], self.squares[at]);
        }
        for at in 0..STRIP {
            self.any_bits[at] |= row[at].to_bits();
        }
    }

    /// What takes each column to the norm [`NORM`]. `None` if one is tiny, huge or not finite.
    #[inline(always)]
    pub(crate) fn gains(self) -> Option<Strip> {
        // Hidden from the compiler, the sums stay in whole vectors.
        let Self { squares, any_bits } = std::hint::black_box(self);
        let (mut gains, mut are_usual) = ([0.0; STRIP], true);
        for at in 0..STRIP {
            let is_zero = any_bits[at] << 1 == 0;
            are_usual &= is_zero | USUAL.contains(&squares[at]);
            gains[at] = NORM / (squares[at] + f32::MIN_POSITIVE).sqrt();
        }
        are_usual.then_some(gains)
    }
}

/// Writes the operands of the first `N` columns of an even number of rows, side by side in rows of
/// words that are `pitch` apart.
#[inline(always)]
pub(crate) fn columns<const N: usize>(
    rows: &[Strip],
    gains: &Strip,
    out: &mut [u32],
    pitch: usize,
) {
    let (low, high) = rows.split_at(rows.len() / 2);
    for (step, (low, high)) in low.iter().zip(high).enumerate() {
        let out = &mut out[step * pitch..][..N];
        for at in 0..N {
            out[at] = word(low[at], high[at], gains[at]);
        }
    }
    let scales = &mut out[low.len() * pitch..][..N];
    for at in 0..N {
        scales[at] = gains[at].recip().to_bits();
    }
}

/// How much the large values of two strips lie in the same rows: 1 if all rows are alike or the
/// strips are independent. Rounding errors grow as the inverse of its square root.
#[inline(always)]
pub(crate) fn overlap(strips: [&[Strip]; 2], gains: [&Strip; 2]) -> f32 {
    let mut sums = [0.0f32; BLOCK];
    let energy = |row: &Strip, gains: &Strip, at: usize| {
        let [low, high] = [row[at] * gains[at], row[at + BLOCK] * gains[at + BLOCK]];
        low.mul_add(low, high * high)
    };
    for (left, right) in strips[0].iter().zip(strips[1]) {
        for at in 0..BLOCK {
            sums[at] = energy(left, gains[0], at).mul_add(energy(right, gains[1], at), sums[at]);
        }
    }
    let sum: f32 = std::hint::black_box(sums).iter().sum();
    sum * strips[0].len() as f32 / (4.0 * BLOCK as f32 * NORM.powi(4))
}
