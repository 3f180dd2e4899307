//! Multiplies some input rows, read where they lie, by a panel of one offset's weights.

use super::lookahead::Pace;
use super::microkernel::{Operands, SHORT, TALL, accumulate, takes_tall};
use crate::Rows;
use crate::coords::MAX_TILE_ROWS;
use crate::memory::LINE;
use crate::simd::{Lanes, prefetch};

/// The most pairs that pass over one panel of weights while it is in the first-level cache.
pub(super) const BATCH: usize = 16 * TALL;

/// For each of a tile's targets, where its sums are next read and where they are written.
pub(super) type SumRows<T> = [(*const T, *mut T); MAX_TILE_ROWS];

/// An input row, and where the sums that it adds to are read and written.
#[derive(Clone, Copy)]
struct Pair<T> {
    input: *const T,
    from: *const T,
    to: *mut T,
}

/// Some pairs of one offset.
pub(super) struct Batch<T> {
    /// With room for the last register tile's spare rows, and for the tile that it looks ahead to.
    pairs: [Pair<T>; BATCH + SHORT + TALL],
    len: usize,
}

/// Some rows of a packed panel.
#[derive(Clone, Copy)]
pub(super) struct PanelStep<T> {
    pub(super) weights: *const T,
    pub(super) depth: usize,
    /// The first input channel that it reads.
    pub(super) channel: usize,
    /// The first column of sums that it adds to.
    pub(super) column: usize,
    /// No earlier step of this batch has read these channels.
    pub(super) has_new_inputs: bool,
}

impl<T: Copy> Batch<T> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        let none = std::ptr::null_mut();
        Self { pairs: [Pair { input: none, from: none, to: none }; _], len: 0 }
    }

    /// Takes 1 to [`BATCH`] pairs, and notes in `rows` that their targets' sums have begun.
    #[inline(always)]
    pub(super) fn fill(
        &mut self,
        input: Rows<'_, T>,
        sources: &[u32],
        slots: &[u16],
        rows: &mut SumRows<T>,
    ) {
        let (start, width) = (input.data().as_ptr(), input.width());
        for (pair, (&source, &slot)) in self.pairs.iter_mut().zip(sources.iter().zip(slots)) {
            let (from, to) = &mut rows[usize::from(slot) % MAX_TILE_ROWS];
            let input = start.wrapping_add(source as usize * width);
            *pair = Pair { input, from: std::mem::replace(from, *to), to: *to };
        }
        // Copies of the last pair fill the last register tile, and add nothing further.
        self.len = sources.len();
        let last = self.pairs[self.len - 1];
        self.pairs[self.len..][..SHORT].fill(last);
    }

    /// Makes later steps add to what the steps so far have written, in all columns.
    #[inline(always)]
    pub(super) fn carry_on(&mut self) {
        self.pairs[..self.len + SHORT].iter_mut().for_each(|pair| pair.from = pair.to);
    }

    /// # Safety
    /// The step must lie inside its weights, every input row and every row of sums.
    #[inline(always)]
    pub(super) unsafe fn multiply<L: Lanes<T>, const ROWS: usize, const VECTORS: usize>(
        &self,
        lanes: L,
        step: PanelStep<T>,
        pace: &mut Pace<'_>,
    ) {
        let mut first = 0;
        // SAFETY: the caller's promise. A tile ends at most `SHORT - 1` rows past the last pair.
        unsafe {
            while first < self.len && (ROWS < TALL || takes_tall(self.len - first)) {
                pace.step();
                self.multiply_rows::<L, ROWS, VECTORS>(lanes, step, first);
                first += ROWS;
            }
            while const { ROWS == TALL } && first < self.len {
                self.multiply_rows::<L, SHORT, VECTORS>(lanes, step, first);
                first += SHORT;
            }
        }
    }

    /// # Safety
    /// As for [`Self::multiply`], and the rows must be pairs or copies of the last.
    #[inline(always)]
    unsafe fn multiply_rows<L: Lanes<T>, const ROWS: usize, const VECTORS: usize>(
        &self,
        lanes: L,
        PanelStep { weights, depth, channel, column, has_new_inputs }: PanelStep<T>,
        first: usize,
    ) {
        // SAFETY: the caller's promise, and `pairs` has room for one more tile.
        unsafe {
            let (pairs, next) = self.pairs.get_unchecked(first..first + 2 * ROWS).split_at(ROWS);
            let (line, width) = (LINE / size_of::<T>(), VECTORS * L::LANES);
            for pair in next {
                for ahead in (0..width).step_by(line) {
                    prefetch(pair.to.wrapping_add(column + ahead));
                }
            }
            if has_new_inputs {
                for ahead in (channel..channel + depth).step_by(line) {
                    next.iter().for_each(|pair| prefetch(pair.input.wrapping_add(ahead)));
                }
            }
            let mut inputs = [pairs[0].input; ROWS];
            for row in 0..ROWS {
                inputs[row] = pairs[row].input.add(channel);
            }
            let from = |row: usize| pairs[row].from.add(column);
            let to = |row: usize| pairs[row].to.add(column);
            let operands = Gathered { inputs, weights, depth };
            accumulate::<T, L, _, ROWS, VECTORS>(lanes, operands, from, to);
        }
    }
}

/// Input rows times a packed panel.
#[derive(Clone, Copy)]
struct Gathered<T, const ROWS: usize> {
    inputs: [*const T; ROWS],
    weights: *const T,
    depth: usize,
}

impl<T: Copy, const ROWS: usize> Operands<T> for Gathered<T, ROWS> {
    #[inline(always)]
    fn depth(self) -> usize {
        self.depth
    }

    #[inline(always)]
    unsafe fn scalar(self, step: usize, row: usize) -> *const T {
        self.inputs[row].wrapping_add(step)
    }

    #[inline(always)]
    unsafe fn vectors(self, step: usize, width: usize) -> *const T {
        self.weights.wrapping_add(step * width)
    }
}
