//! Turns floats into int16 operands. Of `2 * n` values, word `i` holds values `i` and `n + i`, so
//! that no vector has to be shuffled.

use bytemuck::cast_slice_mut;

use crate::memory::Aligned;
use crate::simd::Lanes;
use crate::{Element, Result};

/// No value is greater than its norm, so with a margin for rounding each fits `i16`.
const NORM: f32 = 32_700.0;

/// The most values in a vector.
pub(crate) const WIDEST_VECTOR: usize = 16;
/// The rows whose norms are found together, since each is slow to finish.
pub(crate) const TOGETHER: usize = 16;

/// Sums of squares in this range have neither overflowed nor lost terms that matter.
const USUAL: std::ops::RangeInclusive<f32> = 1e-30..=1e30;
/// Adding this rounds to an integer, which is then in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// The words of an operand of so many values, with its scale.
pub(crate) fn words(values: usize) -> usize {
    values.div_ceil(2) + 1
}

#[inline(always)]
fn rounded_pair<L: Lanes<f32>>(
    lanes: L,
    low: L::Vector,
    high: L::Vector,
    gain: L::Vector,
) -> L::Vector {
    let rounder = lanes.splat(ROUNDER);
    lanes.low_halves(lanes.mul_add(low, gain, rounder), lanes.mul_add(high, gain, rounder))
}

/// Quantizes rows, each with a scale of its own, after multiplying each channel by a factor.
pub(crate) struct RowQuantizer {
    width: usize,
    /// The factors of [`TOGETHER`] rows.
    factors: Aligned<f32>,
    /// Those rows times their factors, and their operands. Each has room for one more vector.
    scaled: Aligned<f32>,
    operands: Aligned<f32>,
}

impl RowQuantizer {
    /// There must be an even number of factors, and at least [`WIDEST_VECTOR`].
    pub(crate) fn new(factors: &[f32]) -> Result<Self> {
        let width = factors.len();
        assert!(width >= WIDEST_VECTOR && width.is_multiple_of(2));
        let mut repeated = Aligned::zeros(TOGETHER, width)?;
        repeated.chunks_exact_mut(width).for_each(|row| row.copy_from_slice(factors));
        let room = || Aligned::zeros(TOGETHER + 1, width);
        Ok(Self { width, factors: repeated, scaled: room()?, operands: room()? })
    }

    /// The operands of up to [`TOGETHER`] rows.
    #[inline(always)]
    pub(crate) fn quantize<L: Lanes<f32>, S: Element<Wide = f32>>(
        &mut self,
        lanes: L,
        rows: &[S],
    ) -> &[u32] {
        let Self { width, ref factors, ref mut scaled, ref mut operands } = *self;
        let count = rows.len() / width;
        let half = width / 2;
        let scaled = &mut scaled[..];
        let operands = &mut operands[..];
        for ((to, value), factor) in scaled.iter_mut().zip(rows).zip(factors.iter()) {
            *to = value.widen() * factor;
        }
        // The last vector of a row steps back, and must not count a value twice.
        let whole = width / L::LANES * L::LANES;
        let is_new = |lane: usize| f32::from(width - L::LANES + lane >= whole);
        let mask = lanes.get(&std::array::from_fn::<_, WIDEST_VECTOR, _>(is_new), 0);
        let mut squares = [1.0; TOGETHER];
        for (squares, row) in squares[..count].iter_mut().zip(scaled.chunks_exact(width)) {
            let last = lanes.mul(lanes.get(row, width - L::LANES), mask);
            let mut sums = lanes.mul(last, last);
            for values in row.chunks_exact(L::LANES) {
                let values = lanes.get(values, 0);
                sums = lanes.mul_add(values, values, sums);
            }
            *squares = lanes.total(sums);
        }
        let mut gains = [0.0; TOGETHER];
        let mut scales = [0.0; TOGETHER];
        for at in 0..TOGETHER {
            gains[at] = NORM / squares[at].sqrt();
            scales[at] = gains[at].recip();
        }
        for row in 0..count {
            let from = &scaled[row * width..][..width + L::LANES];
            let to = &mut operands[row * (half + 1)..][..half + L::LANES];
            if !USUAL.contains(&squares[row]) {
                unusual_row(&from[..width], cast_slice_mut(to));
                continue;
            }
            let gain = lanes.splat(gains[row]);
            // What this writes past the last word is overwritten next.
            for at in (0..half).step_by(L::LANES) {
                // SAFETY: both slices have room for a vector that starts in them.
                unsafe {
                    let low = lanes.load(from.as_ptr().add(at));
                    let high = lanes.load(from.as_ptr().add(half + at));
                    lanes.store(to.as_mut_ptr().add(at), rounded_pair(lanes, low, high, gain));
                }
            }
            to[half] = scales[row];
        }
        cast_slice_mut(&mut operands[..count * (half + 1)])
    }
}

/// A row that is zero, tiny, huge or not finite. An infinity keeps its sign under an infinite scale.
#[cold]
fn unusual_row(row: &[f32], out: &mut [u32]) {
    let half = row.len() / 2;
    if row.iter().fold(0, |bits, value| bits | value.to_bits()) << 1 == 0 {
        return out[..=half].fill(0);
    }
    let squares: f64 = row.iter().map(|&value| f64::from(value).powi(2)).sum();
    let scale = squares.sqrt() / f64::from(NORM);
    out[half] = (scale as f32).to_bits();
    let rounded = |value: f32| {
        let scaled =
            if value.is_infinite() { value.signum() } else { (f64::from(value) / scale) as f32 };
        (scaled + ROUNDER).to_bits()
    };
    for (at, out) in out[..half].iter_mut().enumerate() {
        *out = rounded(row[at]) & 0xffff | rounded(row[half + at]) << 16;
    }
}

/// Rows of one vector, whose columns each get a scale of their own.
pub(crate) struct Strip {
    /// The two rows of each word, side by side.
    values: Aligned<f32>,
    steps: usize,
    /// What takes each column to the norm [`NORM`].
    gains: [f32; WIDEST_VECTOR],
}

impl Strip {
    /// One with room for so many rows.
    pub(crate) fn new(rows: usize) -> Result<Self> {
        let values = Aligned::zeros(rows.next_multiple_of(2), WIDEST_VECTOR)?;
        Ok(Self { values, steps: 0, gains: [0.0; WIDEST_VECTOR] })
    }

    /// Writes the operands of the columns of `row(0)` to `row(rows - 1)` side by side, in rows of
    /// words that are `pitch` apart. Gives `None` if a column is tiny, huge or not finite.
    #[inline(always)]
    pub(crate) fn quantize<L: Lanes<f32>>(
        &mut self,
        lanes: L,
        rows: usize,
        row: impl Fn(usize) -> L::Vector,
        out: &mut [u32],
        pitch: usize,
    ) -> Option<()> {
        let steps = rows.div_ceil(2);
        let zero = lanes.splat(0.0);
        self.steps = steps;
        let values = &mut self.values[..2 * steps * L::LANES];
        let mut low_squares = zero;
        let mut high_squares = zero;
        let mut any_bits = zero;
        for (step, both) in values.chunks_exact_mut(2 * L::LANES).enumerate() {
            let low = row(step);
            let high = if steps + step < rows { row(steps + step) } else { zero };
            low_squares = lanes.mul_add(low, low, low_squares);
            high_squares = lanes.mul_add(high, high, high_squares);
            any_bits = lanes.either_bits(any_bits, lanes.either_bits(low, high));
            lanes.set(both, 0, low);
            lanes.set(both, L::LANES, high);
        }
        let squares = lanes.add(low_squares, high_squares);
        let usual = lanes.not_above(lanes.splat(*USUAL.start()), squares)
            & lanes.not_above(squares, lanes.splat(*USUAL.end()));
        let zeros = lanes.not_above(any_bits, zero) & lanes.not_above(zero, any_bits);
        let norms = lanes.sqrt(lanes.add(squares, lanes.splat(f32::MIN_POSITIVE)));
        let gains = lanes.div(lanes.splat(NORM), norms);
        lanes.set(&mut self.gains, 0, gains);
        let out: &mut [f32] = cast_slice_mut(&mut out[..steps * pitch + L::LANES]);
        for (step, both) in values.chunks_exact(2 * L::LANES).enumerate() {
            let words = rounded_pair(lanes, lanes.get(both, 0), lanes.get(both, L::LANES), gains);
            // SAFETY: `out` has a vector at each step, and one more.
            unsafe { lanes.store(out.as_mut_ptr().add(step * pitch), words) };
        }
        lanes.set(out, steps * pitch, lanes.mul(norms, lanes.splat(NORM.recip())));
        ((usual | zeros).count_ones() as usize == L::LANES).then_some(())
    }

    /// How much the large values of two strips lie in the same rows: 1 if all rows are alike or the
    /// strips are independent. Rounding errors grow as the inverse of its square root.
    #[inline(always)]
    pub(crate) fn overlap<L: Lanes<f32>>(&self, lanes: L, other: &Self) -> f32 {
        let rows = 2 * self.steps;
        let mut sums = [lanes.splat(0.0); 2];
        let gains = lanes.get(&self.gains, 0);
        let other_gains = lanes.get(&other.gains, 0);
        let ours = self.values[..rows * L::LANES].chunks_exact(2 * L::LANES);
        for (ours, theirs) in ours.zip(other.values.chunks_exact(2 * L::LANES)) {
            for (half, sum) in sums.iter_mut().enumerate() {
                let left = lanes.mul(lanes.get(ours, half * L::LANES), gains);
                let right = lanes.mul(lanes.get(theirs, half * L::LANES), other_gains);
                let product = lanes.mul(left, right);
                *sum = lanes.mul_add(product, product, *sum);
            }
        }
        lanes.total(lanes.add(sums[0], sums[1])) * rows as f32 / (L::LANES as f32 * NORM.powi(4))
    }
}
