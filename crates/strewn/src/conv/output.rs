//! How a tile's sums reach a convolution's output.

use std::ops::Range;

use super::epilogue::Finish;
use crate::Rows;
use crate::exec::SharedMut;
use crate::gemm::Panel;
use crate::simd::vectorized;

const FINISHED_ROWS: usize = 16;

/// The output, behind a pointer so that the large loop over pairs is compiled once for all its types.
pub(super) trait OutputWriter<S>: Sync {
    /// Its first value, and the size of one.
    fn place(&self) -> (*mut u8, usize);
    fn residual(&self) -> Option<(Rows<'_, u8>, usize)>;

    /// Brings a tile's sums to the output, and applies the rest of the epilogue.
    ///
    /// # Safety
    /// The targets must be rows of the output, of which no other task has this block.
    unsafe fn finish(&self, targets: &[u32], block: &Block<'_>, padded: &[S]);
}

pub(super) struct Output<'a, V, F> {
    pub(super) values: SharedMut<'a, V>,
    pub(super) width: usize,
    pub(super) is_padded: bool,
    pub(super) finish: F,
}

impl<S: Copy, F: Finish<S>> OutputWriter<S> for Output<'_, F::Value, F> {
    fn residual(&self) -> Option<(Rows<'_, u8>, usize)> {
        self.finish.residual()
    }

    fn place(&self) -> (*mut u8, usize) {
        (self.values.address(0).cast(), size_of::<F::Value>())
    }

    unsafe fn finish(&self, targets: &[u32], block: &Block<'_>, padded: &[S]) {
        for &target in targets {
            self.values
                .claim(target as usize * self.width + block.outputs.start, block.outputs.len());
        }
        if !self.is_padded && self.finish.is_identity() {
            return;
        }
        vectorized(
            #[inline(always)]
            || {
                // So few rows stay in the first-level cache while all their channels are done.
                for (first, targets) in
                    (0..).step_by(FINISHED_ROWS).zip(targets.chunks(FINISHED_ROWS))
                {
                    for run in &block.runs {
                        let pitch = block.columns.len();
                        let end = run.output + run.channels;
                        let mut channel = run.output;
                        while channel < end {
                            let column = run.column - block.columns.start + channel - run.output;
                            let sums = padded.as_ptr().wrapping_add(first * pitch + column);
                            // SAFETY: the caller's promise, and these channels are within the run.
                            channel +=
                                unsafe {
                                    match end - channel {
                                        16.. => self
                                            .finish_columns::<16, S>(targets, channel, sums, pitch),
                                        8.. => self
                                            .finish_columns::<8, S>(targets, channel, sums, pitch),
                                        4.. => self
                                            .finish_columns::<4, S>(targets, channel, sums, pitch),
                                        _ => self
                                            .finish_columns::<1, S>(targets, channel, sums, pitch),
                                    }
                                };
                        }
                    }
                }
            },
        );
    }
}

impl<V, F> Output<'_, V, F> {
    /// Finishes `N` channels of some rows, and returns `N`.
    ///
    /// # Safety
    /// No other task may have them. If sums are padded, `padded` must be the first row's, and
    /// `pitch` the step to the next.
    #[inline(always)]
    unsafe fn finish_columns<const N: usize, S: Copy>(
        &self,
        targets: &[u32],
        channel: usize,
        padded: *const S,
        pitch: usize,
    ) -> usize
    where
        F: Finish<S, Value = V>,
    {
        // Copies, which no write to the output can change, stay in registers.
        let finish = self.finish;
        let out = self.values.address(channel);
        let width = self.width;
        let is_padded = self.is_padded;
        let columns = finish.columns::<N>(channel);
        for (slot, &target) in targets.iter().enumerate() {
            // SAFETY: the caller's promise. Unless sums are padded, they are the output's values.
            unsafe {
                let out = out.add(target as usize * width);
                let sums = if is_padded { padded.add(slot * pitch) } else { out.cast() };
                let values =
                    finish.apply(&columns, sums.cast::<[S; N]>().read(), target as usize, channel);
                out.cast::<[V; N]>().write(values);
            }
        }
        N
    }
}

/// The panels that one task computes.
pub(super) struct Block<'a> {
    pub(super) panels: &'a [Panel],
    pub(super) runs: Vec<Panel>,
    /// The columns of a padded row, which are the width of the task's sums.
    pub(super) columns: Range<usize>,
    pub(super) outputs: Range<usize>,
}
