//! Halves a contraction by the symmetry between east and west.
//!
//! A disc is its own mirror image in the meridian of its centre, and most basis functions are even
//! or odd under that reflection. Such a function needs only the sum or the difference of each pair
//! of taps. The symmetry is found in the values, so any psi is handled correctly.

use super::product::{Product, step_cost};
use super::steps::{Offsets, Pairs};
use crate::{Float, Result, memory};

/// A line's taps in pairs. A tap on the meridian is paired with itself.
#[derive(Debug, Clone)]
pub(super) struct Mirror<T> {
    /// The window offsets of the two taps of each pair.
    sides: [Vec<usize>; 2],
    /// The even functions and the odd ones.
    functions: [Vec<usize>; 2],
    /// A row of pairs for each of those.
    values: Vec<T>,
}

/// Magnitudes have the order of their bits, which compare faster than floats.
fn largest_magnitude<T: Float>(values: &[T]) -> f64 {
    f64::from_bits(values.iter().map(|value| value.to_f64().abs().to_bits()).fold(0, u64::max))
}

impl<T: Float> Mirror<T> {
    /// Pairs the taps of a line, if all functions are symmetric and that saves work.
    ///
    /// `values` has a row of taps for each function, and `reflect` is its own inverse.
    pub(super) fn find(
        sources: &[u32],
        reflect: impl Fn(u32) -> u32,
        offsets: &[usize],
        values: &[&[T]],
    ) -> Result<Option<Self>> {
        let mut pairs = Vec::new();
        memory::reserve(&mut pairs, sources.len())?;
        for (tap, &source) in sources.iter().enumerate() {
            let is_ordered = tap == 0 || sources[tap - 1] < source;
            match sources.binary_search(&reflect(source)) {
                Ok(image) if is_ordered => pairs.extend((tap <= image).then_some([tap, image])),
                _ => return Ok(None),
            }
        }

        // Sampling rounds the two sides differently, so they may differ by the rounding of `T`.
        let rounding = if size_of::<T>() == 4 { f32::EPSILON.into() } else { f64::EPSILON };
        let mut functions = [Vec::new(), Vec::new()];
        let largest = values.iter().map(|row| largest_magnitude(row)).fold(0.0, f64::max);
        let tolerance = rounding * largest / 2.0;
        for (function, row) in values.iter().enumerate() {
            let holds = |sign: f64| {
                pairs
                    .iter()
                    .all(|&[a, b]| (row[a].to_f64() - sign * row[b].to_f64()).abs() <= tolerance)
            };
            match [1.0, -1.0].into_iter().position(holds) {
                Some(parity) if largest.is_finite() => functions[parity].push(function),
                _ => return Ok(None),
            }
        }

        let sides = [0, 1].map(|side| pairs.iter().map(|pair| offsets[pair[side]]).collect());
        let mut mirror = Self { sides, functions, values: Vec::new() };
        if mirror.cost() >= sources.len() as f64 * step_cost(values.len()) {
            return Ok(None);
        }
        memory::reserve(&mut mirror.values, values.len() * pairs.len())?;
        for row in mirror.functions.iter().flatten().map(|&function| values[function]) {
            let value =
                |&[a, b]: &[usize; 2]| if a == b { row[a] * T::from_f64(0.5) } else { row[a] };
            mirror.values.extend(pairs.iter().map(value));
        }
        Ok(Some(mirror))
    }

    /// The cost for one output of one channel. Each parity loads both taps of every pair.
    pub(super) fn cost(&self) -> f64 {
        let of_parity = |functions: &Vec<usize>| match functions.len() {
            0 => 0.0,
            rows => (rows as f64 + 2.0).max(2.0 * step_cost(1)),
        };
        self.sides[0].len() as f64 * self.functions.iter().map(of_parity).sum::<f64>()
    }

    /// Contracts each channel's `width` columns into its output, which has a row for each function.
    pub(super) fn contract<'a>(
        &self,
        channels: impl Iterator<Item = (&'a [T], &'a mut [T])>,
        width: usize,
        pitch: usize,
    ) {
        let [east, west] = self.sides.each_ref().map(|side| Offsets::new(side));
        let [even, odd] = self.functions.each_ref().map(|functions| Offsets::new(functions));
        let pairs = self.sides[0].len();
        let [evens, odds] = self.functions.each_ref().map(Vec::len);
        let (of_even, of_odd) = self.values.split_at(evens * pairs);
        let sums = Pairs::<false>::new(east, west, even);
        let differences = Pairs::<true>::new(east, west, odd);
        for (source, out) in channels {
            Product { rows: evens, width, scalars: (of_even, pairs), source, offsets: sums }
                .store(out, pitch, false);
            Product { rows: odds, width, scalars: (of_odd, pairs), source, offsets: differences }
                .store(out, pitch, false);
        }
    }
}
