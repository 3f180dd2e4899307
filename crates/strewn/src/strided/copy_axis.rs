//! The axes of a copy between two layouts.

/// One axis of a copy: its length, and its strides in the source and in the target.
#[derive(Clone, Copy)]
pub(super) struct CopyAxis {
    pub(super) len: usize,
    pub(super) from: isize,
    pub(super) to: isize,
}

impl CopyAxis {
    pub(super) const SINGLE: Self = Self { len: 1, from: 0, to: 0 };

    /// The strides of an axis that would continue this one.
    #[inline(always)]
    pub(super) fn end(self) -> (isize, isize) {
        (self.from.wrapping_mul(self.len as isize), self.to.wrapping_mul(self.len as isize))
    }

    /// The two addresses at each position.
    #[inline(always)]
    pub(super) fn pairs(
        self,
        mut from: *const u8,
        mut to: *mut u8,
    ) -> impl Iterator<Item = (*const u8, *mut u8)> {
        (0..self.len).map(move |_| {
            let pair = (from, to);
            (from, to) = self.at(1, from, to);
            pair
        })
    }

    #[inline(always)]
    pub(super) fn at(self, at: isize, from: *const u8, to: *mut u8) -> (*const u8, *mut u8) {
        (from.wrapping_offset(at * self.from), to.wrapping_offset(at * self.to))
    }
}

/// Copies along two axes, the inner one first; the third leads to the next box. Its caller promises
/// valid elements that do not overlap, and the strides that this loop was chosen for.
pub(super) type Plane = unsafe fn(*const u8, *mut u8, [CopyAxis; 3]);
