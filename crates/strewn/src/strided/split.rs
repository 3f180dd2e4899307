//! Parts of a plan, and how threads share them.

use std::ops::Range;

use super::plan::{Axis, MAX_OPERANDS, Plan, coordinates};
use crate::exec::{self, Chunks, Executor};

/// Pieces of half this many workloads repay waking a thread.
const GRAIN: usize = 1 << 17;
/// Enough pieces to balance 64 threads.
const MOST_PIECES: usize = 256;
/// Shorter stretches of memory defeat the processor's prefetcher.
const STRETCH_BYTES: usize = 1024;

impl Plan {
    /// The part of the plan within `range` of one of its axes.
    ///
    /// # Panics
    /// If there is no such axis, or the range is outside it.
    #[must_use]
    pub fn narrow(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.restrict(axis, range);
        part
    }

    fn restrict(&mut self, axis: usize, range: Range<usize>) {
        let Axis { len, strides } = self.axes[axis];
        assert!(range.start <= range.end && range.end <= len, "{range:?} is outside 0..{len}");
        self.axes[axis].len = range.len();
        if !range.is_empty() {
            for (start, stride) in self.starts.iter_mut().zip(strides) {
                *start += stride * range.start as isize;
            }
        }
        if axis < self.reduced {
            self.accumulates |= range.start > 0;
            self.is_final &= range.end == len;
        }
    }

    /// The part of the plan that computes one output element.
    ///
    /// # Panics
    /// If `element` is not below [`Self::output_elements`].
    #[must_use]
    pub fn output_element(&self, element: usize) -> Self {
        let mut part = self.clone();
        for (axis, at) in (self.reduced..).zip(coordinates(&self.axes[self.reduced..], element)) {
            part.restrict(axis, at..at + 1);
        }
        part.axes.truncate(self.reduced);
        part
    }

    /// Halves the plan along the axis that spans the most memory, unless no axis can be halved.
    ///
    /// If that axis is reduced, the halves share their output elements and must run in order: the
    /// first is not [final](Self::is_final), and the second [accumulates](Self::accumulates).
    pub fn split(&self) -> Option<[Self; 2]> {
        self.largest_axis().map(|axis| self.clone().halve(axis))
    }

    /// Whether the number of workloads, and every offset counted from the first workload's, fit
    /// `i32`.
    pub fn fits_32_bits(&self) -> bool {
        let span = |operand| self.axes.iter().map(|axis| reach(axis, operand)).sum::<usize>();
        let largest = (0..MAX_OPERANDS).map(span).fold(self.workloads(), usize::max);
        self.workloads() == 0 || i32::try_from(largest).is_ok()
    }

    /// [Splits](Self::split) the plan until every piece [fits 32 bits](Self::fits_32_bits), and
    /// yields the pieces in the order that they must run.
    pub fn split_to_32_bits(&self) -> impl Iterator<Item = Self> + use<> {
        self.clone().split_while(|piece| piece.largest_axis().filter(|_| !piece.fits_32_bits()))
    }

    fn largest_axis(&self) -> Option<usize> {
        let size =
            |axis: &Axis| (0..MAX_OPERANDS).map(|it| reach(axis, it)).fold(axis.len, Ord::max);
        let divisible = (0..self.axes.len()).filter(|&axis| self.axes[axis].len > 1);
        divisible.max_by_key(|&axis| size(&self.axes[axis]))
    }

    fn halve(mut self, axis: usize) -> [Self; 2] {
        let len = self.axes[axis].len;
        // Whole vectors and cache lines on each side.
        let middle = if len >= 512 { len / 128 * 64 } else { len / 2 };
        let second = self.narrow(axis, middle..len);
        self.restrict(axis, 0..middle);
        [self, second]
    }

    /// Halves each piece along the axis that `choose` names, until it names none.
    pub(super) fn split_while<F: Fn(&Self) -> Option<usize>>(
        self,
        choose: F,
    ) -> impl Iterator<Item = Self> + use<F> {
        let mut next = Some(self);
        let mut later = Vec::new();
        std::iter::from_fn(move || {
            let mut piece = next.take().or_else(|| later.pop())?;
            while let Some(axis) = choose(&piece) {
                let [first, second] = piece.halve(axis);
                later.push(second);
                piece = first;
            }
            Some(piece)
        })
    }

    /// The most workloads in one thread's piece. No result may depend on the thread count, so
    /// neither does this.
    pub(super) fn grain(&self) -> usize {
        GRAIN.max(self.workloads() / MOST_PIECES)
    }

    /// The outermost of `axes` whose halves are long stretches of memory in every operand.
    pub(super) fn clean_cut(&self, axes: impl Iterator<Item = usize>) -> Option<usize> {
        let is_clean = |&axis: &usize| {
            let Axis { len, strides } = self.axes[axis];
            let is_long = |stride: isize| len / 2 * stride.unsigned_abs() >= STRETCH_BYTES;
            len > 1 && strides.into_iter().all(|stride| stride == 0 || is_long(stride))
        };
        axes.filter(is_clean).last()
    }

    /// The best axis to halve so that the halves write different output elements.
    pub(super) fn output_cut(&self) -> Option<usize> {
        let kept = self.reduced..self.axes.len();
        let longest = kept.clone().max_by_key(|&axis| self.axes[axis].len);
        self.clean_cut(kept).or(longest.filter(|&axis| self.axes[axis].len > 1))
    }

    /// Calls `work` in parallel on pieces that share no output element.
    pub(super) fn in_parallel(&self, exec: &dyn Executor, work: &(dyn Fn(&Self) + Sync)) {
        let grain = self.grain();
        if self.workloads() <= grain {
            return work(self);
        }
        let cut = |piece: &Self| (piece.workloads() > grain).then(|| piece.output_cut()).flatten();
        let pieces: Vec<_> = self.clone().split_while(cut).collect();
        for_each_piece(exec, pieces.len(), &|piece| work(&pieces[piece]));
    }
}

/// Runs `work` on each piece's number. A thread takes many neighbours at once, because two that
/// first touch the same huge page would both wait for it to be cleared.
pub(super) fn for_each_piece(exec: &dyn Executor, pieces: usize, work: &(dyn Fn(usize) + Sync)) {
    let batches = Chunks::at_most(pieces, exec.threads().saturating_mul(4));
    exec::for_each(exec, batches.count(), &|batch| batches.range(batch).for_each(work));
}

/// The bytes from one end of an axis to the other.
fn reach(axis: &Axis, operand: usize) -> usize {
    axis.len.saturating_sub(1) * axis.strides[operand].unsigned_abs()
}
