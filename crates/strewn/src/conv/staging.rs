//! Sums the outer products of a batch of row pairs, through copies that stay in the first-level cache.
//!
//! Read where they lie, rows a power of two apart evict each other, and every step of the register
//! tile has to load their addresses.

use super::source::widen_row;
use crate::gemm::tile::{Operands, SHORT, TALL, accumulate, takes_tall, with_tile};
use crate::gemm::{Panel, Panels};
use crate::memory::{Aligned, LINE};
use crate::simd::{Lanes, prefetch, prefetch_row};
use crate::{Element, Float, Result};

/// The most pairs summed in registers at once.
pub(super) const BATCH: usize = 64;

/// Input channels copied at a time. An odd number of cache lines uses all cache sets, and every
/// register tile's height divides this many.
pub(super) const fn span<T>() -> usize {
    3 * LINE / size_of::<T>()
}

/// Where an input row, and the gradient row that it is paired with, start in their matrices.
pub(super) type RowPair = [usize; 2];

/// The values of the input and of the output gradient, and room for a batch of their rows.
pub(super) struct Stage<'a, S: Element> {
    matrices: [&'a [S]; 2],
    layout: &'a Panels,
    /// One span of each input row.
    inputs: Aligned<S::Wide>,
    /// The gradient rows, one panel after another.
    gradients: Aligned<S::Wide>,
}

impl<'a, T: Float, S: Element<Wide = T>> Stage<'a, S> {
    /// A stage for up to `columns` columns of a padded row.
    pub(super) fn new(matrices: [&'a [S]; 2], layout: &'a Panels, columns: usize) -> Result<Self> {
        let inputs = Aligned::zeros(BATCH, span::<T>())?;
        let gradients = Aligned::zeros(BATCH, columns)?;
        Ok(Self { matrices, layout, inputs, gradients })
    }

    /// Adds the outer products of up to [`BATCH`] pairs to `sums`, which holds these consecutive
    /// panels of a packed matrix. Meanwhile it fetches the rows of the `next` pairs.
    ///
    /// # Safety
    /// The panels must have been cut for `lanes`.
    #[inline(always)]
    pub(super) unsafe fn add<L: Lanes<T>>(
        &mut self,
        lanes: L,
        pairs: &[RowPair],
        next: &[RowPair],
        panels: &[Panel],
        sums: &mut [T],
    ) {
        let depth = self.layout.depth;
        let first_column = panels[0].column;
        assert!(pairs.len() <= BATCH);
        let tile_sums = TALL * L::PANEL * L::LANES;
        let upcoming =
            &mut Upcoming::new(self.matrices, next, panels, depth, sums.len().div_ceil(tile_sums));
        for group in panels.chunk_by(|one, other| one.input == other.input) {
            for first in (0..depth).step_by(span::<T>()) {
                let channels = span::<T>().min(depth - first);
                self.copy_inputs(pairs, group[0].input + first, channels);
                for panel in group {
                    let column = panel.column - first_column;
                    let width = panel.vectors * L::LANES;
                    let sums = &mut sums[column * depth + first * width..][..channels * width];
                    let gradients = &mut self.gradients[column * BATCH..][..BATCH * width];
                    with_tile!(panel.vectors, L, ROWS, VECTORS => {
                        if first == 0 {
                            let from = &self.matrices[1][panel.output..];
                            let width = VECTORS * L::LANES;
                            copy_rows(from, pairs, 1, width, gradients, width);
                        }
                        let inputs = self.inputs.as_ptr();
                        let gradients = gradients.as_ptr();
                        let staged = Staged { inputs, gradients, depth: pairs.len() };
                        // SAFETY: both copies have room for a batch, and `sums` has a span or less.
                        unsafe { staged.add_to_panel::<L, ROWS, VECTORS>(lanes, sums, upcoming) };
                    });
                }
            }
        }
    }

    /// Copies at least `channels` channels. A length known to the compiler needs no call.
    #[inline(always)]
    fn copy_inputs(&mut self, pairs: &[RowPair], first: usize, channels: usize) {
        let from = &self.matrices[0][first..];
        let to = &mut self.inputs[..];
        let pitch = span::<T>();
        match channels.div_ceil(pitch / 3) {
            1 => copy_rows(from, pairs, 0, pitch / 3, to, pitch),
            2 => copy_rows(from, pairs, 0, 2 * pitch / 3, to, pitch),
            _ => copy_rows(from, pairs, 0, pitch, to, pitch),
        }
    }
}

/// Copies `len` values from the start of one side of each pair. What lies past a row's end only
/// reaches the padding of a packed matrix, or is not read.
#[inline(always)]
fn copy_rows<S: Element>(
    from: &[S],
    pairs: &[RowPair],
    side: usize,
    len: usize,
    to: &mut [S::Wide],
    pitch: usize,
) {
    let first_cut_short = (from.len() + 1).saturating_sub(len);
    for (to, pair) in to.chunks_exact_mut(pitch).zip(pairs) {
        let start = pair[side];
        if start < first_cut_short {
            // SAFETY: `start + len` is at most `from.len()`.
            widen_row(unsafe { from.get_unchecked(start..start + len) }, &mut to[..len]);
        } else {
            copy_last_values(&from[start..], to);
        }
    }
}

#[cold]
fn copy_last_values<S: Element>(from: &[S], to: &mut [S::Wide]) {
    widen_row(from, &mut to[..from.len()]);
}

/// The rows of the next batch, fetched a few with each register tile so that none waits for them.
pub(super) struct Upcoming<'a, T> {
    pairs: &'a [RowPair],
    per_step: usize,
    /// Each matrix from the first channel wanted, and how many are wanted.
    starts: [&'a [T]; 2],
    lens: [usize; 2],
}

impl<'a, T> Upcoming<'a, T> {
    /// What these panels read of `pairs`, to be fetched in about so many `steps`.
    #[inline(always)]
    pub(super) fn new(
        matrices: [&'a [T]; 2],
        pairs: &'a [RowPair],
        panels: &[Panel],
        depth: usize,
        steps: usize,
    ) -> Self {
        let first = panels[0];
        let last = panels[panels.len() - 1];
        Self {
            pairs,
            per_step: pairs.len().div_ceil(steps),
            starts: [&matrices[0][first.input..], &matrices[1][first.output..]],
            lens: [last.input + depth - first.input, last.output + last.channels - first.output],
        }
    }

    #[inline(always)]
    pub(super) fn fetch_some(&mut self) {
        let (now, later) = self.pairs.split_at(self.per_step.min(self.pairs.len()));
        for pair in now {
            prefetch_row(self.starts[0].as_ptr().wrapping_add(pair[0]), self.lens[0]);
            prefetch_row(self.starts[1].as_ptr().wrapping_add(pair[1]), self.lens[1]);
        }
        self.pairs = later;
    }
}

/// A few channels of the staged inputs, times a staged panel of gradients.
#[derive(Clone, Copy)]
pub(super) struct Staged<T> {
    pub(super) inputs: *const T,
    pub(super) gradients: *const T,
    pub(super) depth: usize,
}

impl<T: Copy> Staged<T> {
    /// Adds to the rows of a packed panel in `sums`, one for each channel.
    ///
    /// # Safety
    /// For each pair, the inputs must hold a span and the gradients `VECTORS` vectors, and `sums`
    /// must have no more rows than a span has channels.
    #[inline(always)]
    unsafe fn add_to_panel<L: Lanes<T>, const ROWS: usize, const VECTORS: usize>(
        mut self,
        lanes: L,
        sums: &mut [T],
        upcoming: &mut Upcoming<'_, impl Sized>,
    ) {
        let width = VECTORS * L::LANES;
        let mut left = sums.len() / width;
        let mut sums = sums.as_mut_ptr();
        while left > 0 {
            upcoming.fetch_some();
            // A wide layer's sums do not fit the second-level cache.
            for ahead in (ROWS * width..2 * ROWS * width).step_by(LINE / size_of::<T>()) {
                prefetch(sums.wrapping_add(ahead));
            }
            // SAFETY: no tile is taller than the rows left.
            let done = unsafe {
                match left {
                    TALL.. if const { ROWS == TALL } && takes_tall(left) => {
                        self.add_to::<L, TALL, VECTORS>(lanes, sums)
                    }
                    SHORT.. if const { ROWS >= SHORT } => {
                        self.add_to::<L, SHORT, VECTORS>(lanes, sums)
                    }
                    3 | 5.. => self.add_to::<L, 3, VECTORS>(lanes, sums),
                    2 | 4 => self.add_to::<L, 2, VECTORS>(lanes, sums),
                    _ => self.add_to::<L, 1, VECTORS>(lanes, sums),
                }
            };
            (sums, self.inputs) = (sums.wrapping_add(done * width), self.inputs.wrapping_add(done));
            left -= done;
        }
    }

    /// Adds to `ROWS` consecutive rows of a packed panel, and returns `ROWS`.
    ///
    /// # Safety
    /// As for [`Self::add_to_panel`], with that many rows left.
    #[inline(always)]
    unsafe fn add_to<L: Lanes<T>, const ROWS: usize, const VECTORS: usize>(
        self,
        lanes: L,
        first: *mut T,
    ) -> usize {
        let to = |row: usize| first.wrapping_add(row * VECTORS * L::LANES);
        // SAFETY: the caller's promise.
        unsafe { accumulate::<T, L, _, ROWS, VECTORS>(lanes, self, |row| to(row), to) };
        ROWS
    }
}

impl<T: Copy> Operands<T> for Staged<T> {
    #[inline(always)]
    fn depth(self) -> usize {
        self.depth
    }

    #[inline(always)]
    unsafe fn scalar(self, step: usize, row: usize) -> *const T {
        self.inputs.wrapping_add(step * span::<T>() + row)
    }

    #[inline(always)]
    unsafe fn vectors(self, step: usize, width: usize) -> *const T {
        self.gradients.wrapping_add(step * width)
    }
}
