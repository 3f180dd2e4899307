//! Lets the tests run every tile shape on any processor.

use std::array::from_fn;

use super::product::PairProduct;

#[derive(Clone, Copy)]
pub(super) struct Plain<const N: usize>;

// SAFETY: the vector is an array of words, and `dispatch` picks its length by the shape.
unsafe impl<const N: usize> PairProduct for Plain<N> {
    type Vector = [u32; N];
    const IS_FUSED: bool = false;

    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn splat(self, word: u32) -> [u32; N] {
        [word; N]
    }

    fn dot(self, sums: [u32; N], left: [u32; N], right: [u32; N]) -> [u32; N] {
        let half = |word: u32, shift: u32| i32::from((word >> shift) as i16);
        let term = |at: usize, shift| half(left[at], shift) * half(right[at], shift);
        from_fn(|at| (sums[at] as i32 + term(at, 0) + term(at, 16)) as u32)
    }

    fn add_scaled(
        self,
        total: [u32; N],
        sums: [u32; N],
        column: [u32; N],
        row: [u32; N],
    ) -> [u32; N] {
        let [total, column, row] = [total, column, row].map(|words| words.map(f32::from_bits));
        from_fn(|at| (sums[at] as i32 as f32 * column[at]).mul_add(row[at], total[at]).to_bits())
    }
}
