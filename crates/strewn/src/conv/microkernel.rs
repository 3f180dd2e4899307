//! The register tile: the only place where a convolution multiplies.

use crate::simd::Lanes;

/// Rows in a register tile. Six rows of two vectors are enough independent sums to hide the latency
/// of two multiply-add units, and need fewer loads than multiplications.
pub(crate) const TALL: usize = 6;
/// Rows in the tile that takes a remainder. A lower one would be bound by latency and no faster.
pub(super) const SHORT: usize = 4;

/// Whether the next of `remaining` rows go into a tall tile. Seven or eight fit two short ones.
#[inline(always)]
pub(super) fn takes_tall(remaining: usize) -> bool {
    remaining > SHORT && !(TALL + 1..=2 * SHORT).contains(&remaining)
}

/// The two sides of a sum of outer products.
pub(crate) trait Operands<T>: Copy {
    /// The number of outer products.
    fn depth(self) -> usize;
    /// The address of the value that `step` multiplies into a row of the tile.
    ///
    /// # Safety
    /// `step` must be below the depth.
    unsafe fn scalar(self, step: usize, row: usize) -> *const T;
    /// The address of the `width` values that `step` multiplies into every row.
    ///
    /// # Safety
    /// `step` must be below the depth.
    unsafe fn vectors(self, step: usize, width: usize) -> *const T;
    /// One vector of those values.
    ///
    /// # Safety
    /// `address` must be that of a vector among the values of `step`.
    #[inline(always)]
    unsafe fn load<L: Lanes<T>>(self, lanes: L, _step: usize, address: *const T) -> L::Vector {
        // SAFETY: the caller's promise.
        unsafe { lanes.load(address) }
    }
}

/// Evaluates an expression with `$constant` as a panel's number of vectors, `1..=$lanes::PANEL`.
macro_rules! with_vectors {
    ($vectors:expr, $lanes:ty, $constant:ident => $work:expr) => {
        with_vectors!(@ $vectors, $lanes, $constant, $work, 2, 3, 4)
    };
    (@ $vectors:expr, $lanes:ty, $constant:ident, $work:expr, $($count:literal),+) => {
        match $vectors {
            $($count if const { <$lanes>::PANEL >= $count } => {
                const $constant: usize = $count;
                $work
            })+
            _ => {
                const $constant: usize = 1;
                $work
            }
        }
    };
}
pub(super) use with_vectors;

/// Adds the operands' outer products, in order, to the `ROWS` rows of `VECTORS` vectors at `from`,
/// and stores them at `to`. A row may be given twice: all are loaded before any is stored.
///
/// # Safety
/// Each of `from` and `to`, and each address that `operands` gives, must be valid for what it stands for.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
pub(crate) unsafe fn accumulate<T: Copy, L: Lanes<T>, const ROWS: usize, const VECTORS: usize>(
    lanes: L,
    operands: impl Operands<T>,
    from: impl Fn(usize) -> *const T,
    to: impl Fn(usize) -> *mut T,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut held = [[lanes.load(from(0)); VECTORS]; ROWS];
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                held[row][vector] = lanes.load(from(row).add(vector * L::LANES));
            }
        }
        for step in 0..operands.depth() {
            let first = operands.vectors(step, VECTORS * L::LANES);
            let mut right = [operands.load(lanes, step, first); VECTORS];
            for vector in 1..VECTORS {
                right[vector] = operands.load(lanes, step, first.add(vector * L::LANES));
            }
            for row in 0..ROWS {
                let left = lanes.splat(*operands.scalar(step, row));
                for vector in 0..VECTORS {
                    held[row][vector] = lanes.mul_add(left, right[vector], held[row][vector]);
                }
            }
        }
        for row in 0..ROWS {
            let to = to(row);
            for vector in 0..VECTORS {
                lanes.store(to.add(vector * L::LANES), held[row][vector]);
            }
        }
    }
}
