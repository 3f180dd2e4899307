//! Copies a small box of elements from one layout to another.
//!
//! Only this step knows about short rows, transposes and broadcasts, so every
//! operation gains from each of its cases, and it is generic over nothing but the element's size.

use bytemuck::Pod;

use super::copy_axis::{CopyAxis, Plane};
use super::layout::PerAxis;
use super::transposes::transposer;
use crate::memory::LINE;
use crate::simd::{Word, prefetch, prefetch_row, vectorized};

/// The axes of a copy, with those that both sides cross evenly merged.
#[derive(Clone)]
pub(super) struct TileCopy {
    axes: PerAxis<CopyAxis>,
    /// The way to the box that comes next, which is fetched while this one is copied.
    ahead: CopyAxis,
}

impl TileCopy {
    /// `axes` starts with the innermost. The next box is `from` and `to` bytes further on.
    #[inline(always)]
    pub(super) fn new(axes: impl Iterator<Item = CopyAxis>, from: isize, to: isize) -> Self {
        let mut tile_copy = Self { axes: PerAxis::new(), ahead: CopyAxis { len: 1, from, to } };
        for axis in axes.filter(|axis| axis.len > 1) {
            match tile_copy.axes.last_mut() {
                Some(last) if last.end() == (axis.from, axis.to) => last.len *= axis.len,
                _ => tile_copy.axes.push(axis),
            }
        }
        tile_copy
    }

    /// From a box with these lengths and strides to consecutive elements.
    #[inline(always)]
    pub(super) fn packing(
        size: usize,
        dims: impl Iterator<Item = (usize, isize)>,
        ahead: isize,
    ) -> Self {
        let mut next = size;
        let axis = |(len, from)| {
            let to = next as isize;
            next *= len;
            CopyAxis { len, from, to }
        };
        Self::new(dims.map(axis), ahead, 0)
    }

    pub(super) fn axes(&self) -> &[CopyAxis] {
        &self.axes
    }

    /// The number of elements.
    pub(super) fn len(&self) -> usize {
        self.axes().iter().map(|axis| axis.len).product()
    }

    /// Whether both sides have the same layout.
    pub(super) fn is_straight(&self) -> bool {
        self.axes().iter().all(|axis| axis.from == axis.to)
    }

    /// Whether this transposes a source that fills the memory from its corner on.
    pub(super) fn transposes_dense_source(&self, size: usize) -> bool {
        let reach = self.axes.iter().map(|axis| (axis.len - 1) * axis.from.unsigned_abs());
        self.axes.first().is_some_and(|axis| axis.from != axis.to)
            && self.axes.iter().all(|axis| axis.from > 0)
            && reach.sum::<usize>() == (self.len() - 1) * size
    }

    /// The same copy for a caller that fetches the next box itself.
    pub(super) fn without_lookahead(self) -> Self {
        Self { ahead: CopyAxis::SINGLE, ..self }
    }

    pub(super) fn reversed(mut self) -> Self {
        for axis in self.axes.iter_mut().chain([&mut self.ahead]) {
            std::mem::swap(&mut axis.from, &mut axis.to);
        }
        self
    }

    /// Removes the axis with the highest score, if any has one.
    fn take(&mut self, score: impl Fn(&CopyAxis) -> Option<usize>) -> Option<CopyAxis> {
        let scores =
            self.axes().iter().enumerate().filter_map(|(at, axis)| Some((score(axis)?, at)));
        let (_, at) = scores.max()?;
        Some(self.axes.remove(at))
    }

    fn take_longest(&mut self) -> CopyAxis {
        self.take(|axis| Some(axis.len)).unwrap_or(CopyAxis::SINGLE)
    }

    /// Copies elements of `size` bytes, which need not be aligned.
    ///
    /// # Safety
    /// Every element must be readable in the source and writable in the target, and the two must
    /// not overlap.
    pub(super) unsafe fn copy(mut self, size: usize, from: *const u8, to: *mut u8) {
        let (plane, [inner, outer]) = match size {
            1 => self.take_plane::<u8>(),
            2 => self.take_plane::<u16>(),
            4 => self.take_plane::<u32>(),
            _ => self.take_plane::<u64>(),
        };
        let axes = [inner, outer, self.ahead];
        // SAFETY: the plane and the remaining axes make up the caller's box.
        repeat(self.axes(), from, to, &|from, to| unsafe { plane(from, to, axes) });
    }

    /// Removes the two axes that can be copied fastest, and gives the loop for them.
    fn take_plane<T: Word>(&mut self) -> (Plane, [CopyAxis; 2]) {
        let size = size_of::<T>() as isize;
        if let Some(row) = self.take(|axis| (axis.to == size).then_some(0)) {
            if row.from == size {
                return (rows, [row, self.take_longest()]);
            } else if row.from == 0 {
                return (repeats::<T>, [row, self.take_longest()]);
            } else if row.from == -size && row.len >= 16 {
                return (backwards::<T>, [row, self.take_longest()]);
            }
            let suits = |axis: &CopyAxis| {
                (axis.from == size).then(|| transposer::<T>(row, *axis)).flatten()
            };
            if let Some(column) = self.take(|axis| suits(axis).map(|_| axis.len))
                && let Some(plane) = suits(&column)
            {
                return (plane, [row, column]);
            }
            self.axes.push(row);
        }
        (singly::<T>, [self.take_longest(), self.take_longest()])
    }
}

fn repeat(axes: &[CopyAxis], from: *const u8, to: *mut u8, plane: &impl Fn(*const u8, *mut u8)) {
    match axes {
        [] => plane(from, to),
        [only] => only.pairs(from, to).for_each(|(from, to)| plane(from, to)),
        [inner @ .., last] => {
            last.pairs(from, to).for_each(|(from, to)| repeat(inner, from, to, plane))
        }
    }
}

/// Evaluates an expression with `$copy` as a function that copies `$bytes` bytes. A short length
/// takes two moves of a fixed size that meet or overlap, so a loop of them has no call or branch.
macro_rules! with_copier {
    ($bytes:expr, $copy:ident => $work:expr) => {
        $crate::strided::moves::with_copier!(@ $bytes, $copy, $work,
            1 => 1, 2..=3 => 2, 4..=7 => 4, 8..=15 => 8, 16..=31 => 16, 32..=64 => 32,
            65..=128 => 64)
    };
    (@ $bytes:expr, $copy:ident, $work:expr, $($lengths:pat => $size:literal),+) => {
        match $bytes {
            $($lengths => {
                let $copy = $crate::strided::moves::copy_ends::<$size>;
                $work
            })+
            _ => {
                let $copy = std::ptr::copy_nonoverlapping::<u8>;
                $work
            }
        }
    };
}
pub(super) use with_copier;

/// # Safety
/// As for `copy_nonoverlapping`, and `bytes` must be from `N` to `2 * N`.
#[inline(always)]
pub(super) unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: both moves are within the first `bytes` bytes.
    unsafe {
        from.copy_to_nonoverlapping(to, N);
        from.add(bytes - N).copy_to_nonoverlapping(to.add(bytes - N), N);
    }
}

/// Rows that are consecutive on both sides.
unsafe fn rows(from: *const u8, to: *mut u8, [row, outer, ahead]: [CopyAxis; 3]) {
    let bytes = row.len * row.to as usize;
    // The processor fetches ahead by itself through long rows.
    if (LINE..=2048).contains(&bytes) && (ahead.from, ahead.to) != (0, 0) {
        for (from, to) in outer.pairs(from, to) {
            let (next_from, next_to) = ahead.at(1, from, to);
            prefetch_row(next_from, bytes);
            prefetch_row(next_to, bytes);
            // SAFETY: these are one row on each side.
            unsafe { from.copy_to_nonoverlapping(to, bytes) };
        }
        return;
    }
    with_copier!(bytes, copy => for (from, to) in outer.pairs(from, to) {
        prefetch(from.wrapping_offset(ahead.from));
        // SAFETY: as above.
        unsafe { copy(from, to, bytes) };
    });
}

/// Rows that each repeat one element.
unsafe fn repeats<T: Pod>(from: *const u8, to: *mut u8, [row, outer, _]: [CopyAxis; 3]) {
    #[inline(always)]
    unsafe fn fill<T: Pod, const N: usize>(
        from: *const u8,
        to: *mut u8,
        len: usize,
        outer: CopyAxis,
    ) {
        for (from, to) in outer.pairs(from, to) {
            // SAFETY: each store is within the row, which has at least `N` elements.
            unsafe {
                let values = [from.cast::<T>().read_unaligned(); N];
                let store =
                    |at: usize| to.cast::<T>().add(at).cast::<[T; N]>().write_unaligned(values);
                if N < 16 {
                    store(0);
                } else {
                    (0..(len - 1) / N).for_each(|group| store(group * N));
                }
                store(len - N);
            }
        }
    }
    vectorized(
        #[inline(always)]
        // SAFETY: the promise of a `Plane`. An axis has at least two elements.
        move || unsafe {
            match row.len {
                ..=4 => fill::<T, 2>(from, to, row.len, outer),
                5..=8 => fill::<T, 4>(from, to, row.len, outer),
                9..=16 => fill::<T, 8>(from, to, row.len, outer),
                _ => fill::<T, 16>(from, to, row.len, outer),
            }
        },
    );
}

/// Rows that the source has in reverse.
unsafe fn backwards<T: Pod>(from: *const u8, to: *mut u8, [row, outer, _]: [CopyAxis; 3]) {
    vectorized(
        #[inline(always)]
        move || {
            for (from, to) in outer.pairs(from, to) {
                let from = from.cast::<T>();
                let to = to.cast::<T>();
                for at in 0..row.len {
                    // SAFETY: these are one element on each side.
                    unsafe { to.add(at).write_unaligned(from.sub(at).read_unaligned()) };
                }
            }
        },
    );
}

/// Any strides.
unsafe fn singly<T: Pod>(from: *const u8, to: *mut u8, [inner, outer, _]: [CopyAxis; 3]) {
    for (from, to) in outer.pairs(from, to) {
        for (from, to) in inner.pairs(from, to) {
            // SAFETY: these are one element on each side.
            unsafe { to.cast::<T>().write_unaligned(from.cast::<T>().read_unaligned()) };
        }
    }
}
