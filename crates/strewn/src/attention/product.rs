//! Small dense products on the convolution's register tile.

use crate::Float;
use crate::gemm::tile::{Operands, SHORT, TALL, accumulate, takes_tall};
use crate::simd::Lanes;

/// A matrix whose values are broadcast one at a time, and so may lie either way round.
#[derive(Clone, Copy)]
pub(super) struct Left<'a, T> {
    values: &'a [T],
    rows: usize,
    depth: usize,
    strides: [usize; 2],
}

impl<'a, T> Left<'a, T> {
    #[inline(always)]
    pub(super) fn new(values: &'a [T], rows: usize, depth: usize, pitch: usize) -> Self {
        Self { values, rows, depth, strides: [pitch, 1] }
    }

    #[inline(always)]
    pub(super) fn transposed(self) -> Self {
        let Self { values, rows, depth, strides: [row, step] } = self;
        Self { values, rows: depth, depth: rows, strides: [step, row] }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Overwrite,
    Add,
}

/// `out = left @ right`, or `+=`. Both have rows of `pitch` values, a whole number of vectors.
#[inline(never)]
pub(super) fn multiply<T: Float, L: Lanes<T>>(
    lanes: L,
    left: Left<'_, T>,
    right: &[T],
    pitch: usize,
    mode: Mode,
    out: &mut [T],
) {
    let Left { values, rows, depth, strides } = left;
    assert!(
        pitch.is_multiple_of(L::LANES) && right.len() >= depth * pitch && out.len() >= rows * pitch
    );
    assert!(
        rows == 0
            || depth == 0
            || (rows - 1) * strides[0] + (depth - 1) * strides[1] < values.len()
    );
    lanes.enter(
        #[inline(always)]
        || {
            for column in (0..pitch).step_by(L::PANEL * L::LANES) {
                let right = right.as_ptr().wrapping_add(column);
                let out = out.as_mut_ptr().wrapping_add(column);
                // SAFETY: the assertions above, and this many vectors are left in a row.
                unsafe {
                    match ((pitch - column) / L::LANES).min(L::PANEL) {
                        4 if const { L::PANEL > 3 } => {
                            panel::<T, L, 4>(lanes, left, right, pitch, mode, out)
                        }
                        3 if const { L::PANEL > 2 } => {
                            panel::<T, L, 3>(lanes, left, right, pitch, mode, out)
                        }
                        2 => panel::<T, L, 2>(lanes, left, right, pitch, mode, out),
                        _ => panel::<T, L, 1>(lanes, left, right, pitch, mode, out),
                    }
                }
            }
        },
    );
}

/// # Safety
/// `left` must lie inside its values, and `right` and `out` have `VECTORS` vectors in each row.
#[inline(always)]
unsafe fn panel<T: Float, L: Lanes<T>, const VECTORS: usize>(
    lanes: L,
    left: Left<'_, T>,
    right: *const T,
    pitch: usize,
    mode: Mode,
    out: *mut T,
) {
    let zeros = [T::ZERO; 64];
    let mut first = 0;
    macro_rules! tile {
        ($rows:expr) => {{
            // The last row fills the rest of a tile.
            let row = |at: usize| (first + at).min(left.rows - 1);
            let mut starts = [left.values.as_ptr(); $rows];
            for (at, start) in starts.iter_mut().enumerate() {
                *start = start.wrapping_add(row(at) * left.strides[0]);
            }
            let tile = Tile { starts, step: left.strides[1], depth: left.depth, right, pitch };
            let to = |at: usize| out.wrapping_add(row(at) * pitch);
            let from =
                |at: usize| if mode == Mode::Add { to(at).cast_const() } else { zeros.as_ptr() };
            // SAFETY: the caller's promise, and no panel is wider than the zeros.
            unsafe { accumulate::<T, L, _, $rows, VECTORS>(lanes, tile, from, to) };
            first += $rows;
        }};
    }
    while takes_tall(left.rows.saturating_sub(first)) {
        tile!(TALL);
    }
    while first < left.rows {
        tile!(SHORT);
    }
}

#[derive(Clone, Copy)]
struct Tile<T, const ROWS: usize> {
    starts: [*const T; ROWS],
    step: usize,
    depth: usize,
    right: *const T,
    pitch: usize,
}

impl<T: Copy, const ROWS: usize> Operands<T> for Tile<T, ROWS> {
    const UNROLLED: usize = 4;

    #[inline(always)]
    fn depth(self) -> usize {
        self.depth
    }

    #[inline(always)]
    unsafe fn scalar(self, step: usize, row: usize) -> *const T {
        self.starts[row].wrapping_add(step * self.step)
    }

    #[inline(always)]
    unsafe fn vectors(self, step: usize, _: usize) -> *const T {
        self.right.wrapping_add(step * self.pitch)
    }
}
