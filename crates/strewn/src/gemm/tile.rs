//! The register tile: the only place where a convolution multiplies floats.

use crate::simd::Lanes;

/// Rows in the tallest register tile. Six rows of two vectors are enough independent sums to hide
/// the latency of two multiply-add units, and need fewer loads than multiplications.
pub(crate) const TALL: usize = 6;
/// Rows in the tile that takes a tall one's remainder. A lower one would be bound by latency.
pub(crate) const SHORT: usize = 4;

/// Whether the next of `remaining` rows go into a tall tile. Seven or eight fit two short ones.
#[inline(always)]
pub(crate) fn takes_tall(remaining: usize) -> bool {
    remaining > SHORT && !(TALL + 1..=2 * SHORT).contains(&remaining)
}

/// The two sides of a sum of outer products.
pub(crate) trait Operands<T>: Copy {
    /// The steps in one turn of an unrolled loop, up to eight. What is left over is not unrolled.
    const UNROLLED: usize = 8;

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

/// Evaluates an expression with two constants, `$rows` and `$vectors`, as the register tile for a
/// panel of `1..=$lanes::WIDEST` vectors.
///
/// In 16 registers, a tile of four rows by three vectors or three by four takes 19 instructions a
/// step, against 20 for six by two, and fewer rows to set up. On a core that two threads share,
/// instructions are the limit.
macro_rules! with_tile {
    ($panel:expr, $lanes:ty, $rows:ident, $vectors:ident => $work:expr) => {
        with_tile!(@ $panel, $lanes, $rows, $vectors, $work, (6, 2), (6, 3), (6, 4), (4, 3), (3, 4))
    };
    (@ $panel:expr, $lanes:ty, $rows:ident, $vectors:ident, $work:expr,
        $(($height:literal, $width:literal)),+) => {
        match $panel {
            $($width if const { $crate::gemm::tile::rows_for::<T, $lanes>($width) == $height } => {
                const $rows: usize = $height;
                const $vectors: usize = $width;
                $work
            })+
            _ => {
                const $rows: usize = 6;
                const $vectors: usize = 1;
                $work
            }
        }
    };
}
pub(crate) use with_tile;

/// The rows of the register tile that is `vectors` wide, or zero if there is none.
pub(crate) const fn rows_for<T, L: Lanes<T>>(vectors: usize) -> usize {
    match vectors {
        _ if vectors > L::WIDEST => 0,
        _ if vectors > L::PANEL => TALL * L::PANEL / vectors,
        _ => TALL,
    }
}

/// The steps in one turn of a tile's loop. Each turn has to move a pointer for every row.
const fn unrolled<T, L: Lanes<T>>(most: usize, sums: usize) -> usize {
    match size_of::<L::Vector>() {
        _ if L::KEEPS_ORDER && sums >= 2 * SHORT => most,
        64 if sums >= SHORT => most.div_ceil(2),
        _ => 1,
    }
}

/// Adds the operands' outer products, in order, to the `ROWS` rows of `VECTORS` vectors at `from`,
/// and stores them at `to`. A row may be given twice: all are loaded before any is stored.
///
/// # Safety
/// Each of `from` and `to`, and each address that `operands` gives, must be valid for what it stands for.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
pub(crate) unsafe fn accumulate<T, L, O, const ROWS: usize, const VECTORS: usize>(
    lanes: L,
    operands: O,
    from: impl Fn(usize) -> *const T,
    to: impl Fn(usize) -> *mut T,
) where
    T: Copy,
    L: Lanes<T>,
    O: Operands<T>,
{
    // SAFETY: the caller's promise.
    unsafe {
        let mut held = [[lanes.load(from(0)); VECTORS]; ROWS];
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                held[row][vector] = lanes.load(from(row).add(vector * L::LANES));
            }
        }
        let mut step = 0;
        let depth = operands.depth();
        let turn = const { unrolled::<T, L>(O::UNROLLED, ROWS * VECTORS) };
        while turn > 1 && step + turn <= depth {
            macro_rules! steps {
                ($($ahead:literal)+) => {$(
                    if const { $ahead < unrolled::<T, L>(O::UNROLLED, ROWS * VECTORS) } {
                        add_step(lanes, operands, step + $ahead, &mut held);
                    }
                )+};
            }
            steps!(0 1 2 3 4 5 6 7);
            step += turn;
        }
        for step in step..depth {
            add_step(lanes, operands, step, &mut held);
        }
        for row in 0..ROWS {
            let to = to(row);
            for vector in 0..VECTORS {
                lanes.store(to.add(vector * L::LANES), held[row][vector]);
            }
        }
    }
}

/// Adds one outer product. One side is held in registers, and the other passes through a single one.
///
/// # Safety
/// As for [`accumulate`], and `step` must be below the depth.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn add_step<
    T: Copy,
    L: Lanes<T>,
    O: Operands<T>,
    const ROWS: usize,
    const VECTORS: usize,
>(
    lanes: L,
    operands: O,
    step: usize,
    held: &mut [[L::Vector; VECTORS]; ROWS],
) {
    // SAFETY: the caller's promise.
    unsafe {
        let first = operands.vectors(step, VECTORS * L::LANES);
        if const { L::KEEPS_ORDER && ROWS < VECTORS } {
            let mut left = [lanes.splat(*operands.scalar(step, 0)); ROWS];
            for row in 1..ROWS {
                left[row] = lanes.splat(*operands.scalar(step, row));
            }
            for vector in 0..VECTORS {
                let right = operands.load(lanes, step, first.add(vector * L::LANES));
                for row in 0..ROWS {
                    held[row][vector] = lanes.mul_add_in_order(left[row], right, held[row][vector]);
                }
            }
        } else {
            let mut right = [operands.load(lanes, step, first); VECTORS];
            for vector in 1..VECTORS {
                right[vector] = operands.load(lanes, step, first.add(vector * L::LANES));
            }
            for row in 0..ROWS {
                let left = lanes.splat(*operands.scalar(step, row));
                for vector in 0..VECTORS {
                    held[row][vector] =
                        lanes.mul_add_in_order(left, right[vector], held[row][vector]);
                }
            }
        }
    }
}
