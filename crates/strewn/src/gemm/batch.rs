//! Multiplies some input rows, read where they lie, by a panel of one offset's weights.

use super::Prefetcher;
use super::tile::{SHORT, TALL, takes_tall};
use crate::memory::LINE;
use crate::simd::prefetch;

/// The most pairs that pass over one panel of weights while it is in the first-level cache.
pub(crate) const BATCH: usize = 16 * TALL;

/// An input row, and where the sums that it adds to are read and written.
#[derive(Clone, Copy)]
struct Pair<I, S> {
    input: *const I,
    from: *const S,
    to: *mut S,
}

/// Some pairs of one offset.
pub(crate) struct Batch<I, S> {
    /// With room for the last register tile's spare rows, and for the tile that it looks ahead to.
    pairs: [Pair<I, S>; BATCH + SHORT + TALL],
    len: usize,
}

/// Some rows of a packed panel.
#[derive(Clone, Copy)]
pub(crate) struct PanelStep<T> {
    pub(crate) weights: *const T,
    pub(crate) depth: usize,
    pub(crate) vectors: usize,
    /// The first input channel that it reads.
    pub(crate) channel: usize,
    /// The first column of sums that it adds to.
    pub(crate) column: usize,
    /// No earlier step of this batch has read these channels.
    pub(crate) has_new_inputs: bool,
}

impl<I: Copy, S: Copy> Batch<I, S> {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        let none = std::ptr::null_mut();
        Self { pairs: [Pair { input: std::ptr::null(), from: none, to: none }; _], len: 0 }
    }

    /// Takes 1 to [`BATCH`] pairs, and notes that their targets' sums have begun. For each slot,
    /// `rows` says where its sums are next read and where they are written.
    #[inline(never)]
    pub(crate) fn fill<const SLOTS: usize>(
        &mut self,
        start: *const I,
        width: usize,
        sources: &[u32],
        slots: &[u16],
        rows: &mut [(*const S, *mut S); SLOTS],
    ) {
        for (pair, (&source, &slot)) in self.pairs.iter_mut().zip(sources.iter().zip(slots)) {
            let (from, to) = &mut rows[usize::from(slot) % SLOTS];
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
    pub(crate) fn keep_accumulating(&mut self) {
        self.pairs[..self.len + SHORT].iter_mut().for_each(|pair| pair.from = pair.to);
    }

    /// Multiplies the batch by a step of a panel, in register tiles of up to [`TALL`] rows.
    ///
    /// # Safety
    /// The step must be `VECTORS` wide, and lie inside its weights, every input row and every row of sums.
    #[inline(always)]
    pub(super) unsafe fn multiply<
        K: RegisterTile<I, S>,
        const ROWS: usize,
        const VECTORS: usize,
    >(
        &self,
        kernel: K,
        step: PanelStep<K::Weight>,
        prefetcher: &mut Prefetcher<'_>,
    ) {
        let mut first = 0;
        // SAFETY: the caller's promise. A tile ends at most `SHORT - 1` rows past the last pair.
        unsafe {
            while first < self.len && (ROWS < TALL || takes_tall(self.len - first)) {
                prefetcher.step();
                self.multiply_rows::<K, ROWS, VECTORS>(kernel, step, first);
                first += ROWS;
            }
            while const { ROWS == TALL } && first < self.len {
                self.multiply_rows::<K, SHORT, VECTORS>(kernel, step, first);
                first += SHORT;
            }
        }
    }

    /// # Safety
    /// As for [`Self::multiply`], and the rows must be pairs or copies of the last.
    #[inline(always)]
    unsafe fn multiply_rows<K: RegisterTile<I, S>, const ROWS: usize, const VECTORS: usize>(
        &self,
        kernel: K,
        PanelStep { weights, depth, channel, column, has_new_inputs, .. }: PanelStep<K::Weight>,
        first: usize,
    ) {
        // SAFETY: the caller's promise, and `pairs` has room for one more tile.
        unsafe {
            let (pairs, next) = self.pairs.get_unchecked(first..first + 2 * ROWS).split_at(ROWS);
            let line = LINE / size_of::<S>();
            let width = VECTORS * K::LANES;
            for pair in next {
                for ahead in (0..width).step_by(line) {
                    prefetch(pair.to.wrapping_add(column + ahead));
                }
            }
            if has_new_inputs {
                for ahead in (channel..channel + depth).step_by(LINE / size_of::<I>()) {
                    next.iter().for_each(|pair| prefetch(pair.input.wrapping_add(ahead)));
                }
            }
            let mut inputs = [pairs[0].input; ROWS];
            for row in 0..ROWS {
                inputs[row] = pairs[row].input.add(channel);
            }
            let from = |row: usize| pairs[row].from.add(column);
            let to = |row: usize| pairs[row].to.add(column);
            kernel.accumulate::<ROWS, VECTORS>(Gathered { inputs, weights, depth }, from, to);
        }
    }
}

/// Input rows times a packed panel.
#[derive(Clone, Copy)]
pub(super) struct Gathered<I, W, const ROWS: usize> {
    pub(super) inputs: [*const I; ROWS],
    pub(super) weights: *const W,
    pub(super) depth: usize,
}

/// A microkernel that leaves its loop over a batch to [`Batch::multiply`].
pub(super) trait RegisterTile<I, S>: Copy {
    type Weight: Copy;
    /// Sums in a vector.
    const LANES: usize;

    /// Adds the product to the rows of sums at `from`, and stores them at `to`. A row may be given
    /// twice, so a sum is loaded from every row before it is stored to any.
    ///
    /// # Safety
    /// Inputs and weights must have `depth` channels, and weights and sums `VECTORS` vectors.
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        operands: Gathered<I, Self::Weight, ROWS>,
        from: impl Fn(usize) -> *const S,
        to: impl Fn(usize) -> *mut S,
    );
}
