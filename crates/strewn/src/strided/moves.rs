//! Copies a small box of elements from one layout to another.
//!
//! This is the only code that knows about short rows, transposes and broadcasts, so every
//! operation gains from each of its cases, and it is generic over nothing but the element's size.

use bytemuck::Pod;

use crate::simd::{Word, transpose_square, vectorized};

/// A box has no axis of length 1, and at most 2¹⁶ elements.
const MAX_RANK: usize = 16;

/// One axis of a copy: its length, and its strides in the source and in the target.
#[derive(Clone, Copy)]
pub(super) struct Leg {
    pub(super) len: usize,
    pub(super) from: isize,
    pub(super) to: isize,
}

impl Leg {
    const SINGLE: Self = Self { len: 1, from: 0, to: 0 };

    /// The two addresses at each position.
    #[inline(always)]
    fn pairs(self, from: *const u8, to: *mut u8) -> impl Iterator<Item = (*const u8, *mut u8)> {
        (0..self.len as isize).map(move |at| self.at(at, from, to))
    }

    #[inline(always)]
    fn at(self, at: isize, from: *const u8, to: *mut u8) -> (*const u8, *mut u8) {
        (from.wrapping_offset(at * self.from), to.wrapping_offset(at * self.to))
    }
}

/// The axes of a copy, with those that both sides cross evenly merged.
#[derive(Clone, Copy)]
pub(super) struct Route {
    legs: [Leg; MAX_RANK],
    rank: usize,
}

impl Route {
    /// `legs` starts with the innermost.
    #[inline(always)]
    pub(super) fn new(legs: impl Iterator<Item = Leg>) -> Self {
        let mut route = Self { legs: [Leg::SINGLE; MAX_RANK], rank: 0 };
        for leg in legs.filter(|leg| leg.len > 1) {
            let last = &mut route.legs[route.rank.saturating_sub(1)];
            let after = |stride: isize| stride.wrapping_mul(last.len as isize);
            if route.rank > 0 && (leg.from, leg.to) == (after(last.from), after(last.to)) {
                last.len *= leg.len;
            } else {
                route.legs[route.rank] = leg;
                route.rank += 1;
            }
        }
        route
    }

    /// From a box with these lengths and strides to consecutive elements.
    #[inline(always)]
    pub(super) fn packing(size: usize, dims: impl Iterator<Item = (usize, isize)>) -> Self {
        let mut next = size;
        Self::new(dims.map(|(len, from)| {
            let to = next as isize;
            next *= len;
            Leg { len, from, to }
        }))
    }

    pub(super) fn legs(&self) -> &[Leg] {
        &self.legs[..self.rank]
    }

    /// The number of elements.
    pub(super) fn len(&self) -> usize {
        self.legs().iter().map(|leg| leg.len).product()
    }

    /// Whether both sides have the same layout.
    pub(super) fn is_straight(&self) -> bool {
        self.legs().iter().all(|leg| leg.from == leg.to)
    }

    pub(super) fn reversed(mut self) -> Self {
        for leg in &mut self.legs[..self.rank] {
            std::mem::swap(&mut leg.from, &mut leg.to);
        }
        self
    }

    /// Removes the leg with the highest score, if any has one.
    fn take(&mut self, score: impl Fn(&Leg) -> Option<usize>) -> Option<Leg> {
        let scores = self.legs().iter().enumerate().filter_map(|(at, leg)| Some((score(leg)?, at)));
        let (_, at) = scores.max()?;
        let leg = self.legs[at];
        self.legs.copy_within(at + 1..self.rank, at);
        self.rank -= 1;
        Some(leg)
    }

    fn take_longest(&mut self) -> Leg {
        self.take(|leg| Some(leg.len)).unwrap_or(Leg::SINGLE)
    }

    /// Copies elements of `size` bytes, which need not be aligned.
    ///
    /// # Safety
    /// Every element must be readable in the source and writable in the target, and the two must
    /// not overlap.
    pub(super) unsafe fn copy(mut self, size: usize, from: *const u8, to: *mut u8) {
        let (plane, legs) = match size {
            1 => self.take_plane::<u8>(),
            2 => self.take_plane::<u16>(),
            4 => self.take_plane::<u32>(),
            _ => self.take_plane::<u64>(),
        };
        // SAFETY: the plane and the remaining legs make up the caller's box.
        repeat(self.legs(), from, to, &|from, to| unsafe { plane(from, to, legs) });
    }

    /// Removes the two legs that can be copied fastest, and gives the loop for them.
    fn take_plane<T: Word>(&mut self) -> (Plane, [Leg; 2]) {
        let (size, whole) = (size_of::<T>() as isize, *self);
        if let Some(row) = self.take(|leg| (leg.to == size).then_some(0)) {
            if row.from == size {
                return (rows, [row, self.take_longest()]);
            } else if row.from == 0 {
                return (repeats::<T>, [row, self.take_longest()]);
            } else if row.from == -size && row.len >= 16 {
                return (backwards::<T>, [row, self.take_longest()]);
            } else if let Some(column) = self.take(|leg| (leg.from == size).then_some(leg.len))
                && let Some(plane) = transposer::<T>(row, column)
            {
                return (plane, [row, column]);
            }
        }
        *self = whole;
        (singly::<T>, [self.take_longest(), self.take_longest()])
    }
}

fn repeat(legs: &[Leg], from: *const u8, to: *mut u8, plane: &impl Fn(*const u8, *mut u8)) {
    match legs {
        [] => plane(from, to),
        [only] => only.pairs(from, to).for_each(|(from, to)| plane(from, to)),
        [inner @ .., last] => {
            last.pairs(from, to).for_each(|(from, to)| repeat(inner, from, to, plane))
        }
    }
}

/// Copies along two legs, the inner one first. Its caller promises what [`Route::copy`] asks, and
/// that the legs have the strides for which [`Route::take_plane`] picks it.
type Plane = unsafe fn(*const u8, *mut u8, [Leg; 2]);

/// Evaluates an expression with `$copy` as a function that copies `$bytes` bytes. A short length
/// takes two moves of a fixed size that meet or overlap, so a loop of them has no call or branch.
macro_rules! with_copier {
    ($bytes:expr, $copy:ident => $work:expr) => {
        $crate::strided::moves::with_copier!(@ $bytes, $copy, $work,
            1 => 1, 2..=3 => 2, 4..=7 => 4, 8..=15 => 8, 16..=31 => 16, 32..=64 => 32, 65..=128 => 64)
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
unsafe fn rows(from: *const u8, to: *mut u8, [row, outer]: [Leg; 2]) {
    let bytes = row.len * row.to as usize;
    with_copier!(bytes, copy => for (from, to) in outer.pairs(from, to) {
        // SAFETY: these are one row on each side.
        unsafe { copy(from, to, bytes) };
    });
}

/// Rows that each repeat one element.
unsafe fn repeats<T: Pod>(from: *const u8, to: *mut u8, [row, outer]: [Leg; 2]) {
    #[inline(always)]
    unsafe fn fill<T: Pod, const N: usize>(from: *const u8, to: *mut u8, len: usize, outer: Leg) {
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
        // SAFETY: the promise of a `Plane`. A leg has at least two elements.
        || unsafe {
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
unsafe fn backwards<T: Pod>(from: *const u8, to: *mut u8, [row, outer]: [Leg; 2]) {
    vectorized(
        #[inline(always)]
        || {
            for (from, to) in outer.pairs(from, to) {
                let (from, to) = (from.cast::<T>(), to.cast::<T>());
                for at in 0..row.len {
                    // SAFETY: these are one element on each side.
                    unsafe { to.add(at).write_unaligned(from.sub(at).read_unaligned()) };
                }
            }
        },
    );
}

/// Any strides.
unsafe fn singly<T: Pod>(from: *const u8, to: *mut u8, [inner, outer]: [Leg; 2]) {
    for (from, to) in outer.pairs(from, to) {
        for (from, to) in inner.pairs(from, to) {
            // SAFETY: these are one element on each side.
            unsafe { to.cast::<T>().write_unaligned(from.cast::<T>().read_unaligned()) };
        }
    }
}

/// The loop for a `row` that is consecutive in the target and a `column` that is in the source.
fn transposer<T: Word>(row: Leg, column: Leg) -> Option<Plane> {
    if row.len.min(column.len) >= T::SIDE {
        return Some(squares::<T>);
    }
    let size = size_of::<T>();
    macro_rules! narrow {
        ($($width:literal)+) => {$(
            // Wider records have squares, so no loop is compiled for them.
            if const { $width < T::SIDE } && row.len * column.len >= 16 * $width {
                if column.len == $width && row.from == ($width * size) as isize {
                    return Some(unzip::<T, $width>);
                } else if row.len == $width && column.to == ($width * size) as isize {
                    return Some(zip::<T, $width>);
                }
            }
        )+};
    }
    narrow!(2 3 4 5 6 7 8);
    None
}

/// Transposes squares in registers. The last along each leg overlaps the one before it.
unsafe fn squares<T: Word>(from: *const u8, to: *mut u8, [row, column]: [Leg; 2]) {
    let corners = |leg: Leg| {
        (0..leg.len.div_ceil(T::SIDE)).map(move |at| (at * T::SIDE).min(leg.len - T::SIDE) as isize)
    };
    let square = |from, to| {
        // SAFETY: a whole square starts at each corner.
        unsafe { transpose_square::<T>(from, row.from, to, column.to) };
    };
    for at in corners(column) {
        let (from, to) = column.at(at, from, to);
        for at in corners(row) {
            let (from, to) = row.at(at, from, to);
            square(from, to);
        }
    }
}

/// From consecutive records of `N` elements to `N` rows.
unsafe fn unzip<T: Pod, const N: usize>(from: *const u8, to: *mut u8, [row, column]: [Leg; 2]) {
    vectorized(
        #[inline(always)]
        || {
            for at in 0..row.len {
                for field in 0..N {
                    // SAFETY: these are one element on each side.
                    unsafe {
                        let value = from.cast::<T>().add(at * N + field).read_unaligned();
                        to.offset(field as isize * column.to)
                            .cast::<T>()
                            .add(at)
                            .write_unaligned(value);
                    }
                }
            }
        },
    );
}

/// From `N` rows to consecutive records of `N` elements.
unsafe fn zip<T: Pod, const N: usize>(from: *const u8, to: *mut u8, [row, column]: [Leg; 2]) {
    vectorized(
        #[inline(always)]
        || {
            for at in 0..column.len {
                for field in 0..N {
                    // SAFETY: these are one element on each side.
                    unsafe {
                        let value = from
                            .offset(field as isize * row.from)
                            .cast::<T>()
                            .add(at)
                            .read_unaligned();
                        to.cast::<T>().add(at * N + field).write_unaligned(value);
                    }
                }
            }
        },
    );
}
