//! What each step of a product reads.

use crate::simd::Lanes;

/// The source rows of a product's steps, and where its results go.
///
/// # Safety
/// Products read and write wherever `fit` and `places` allow, so those must be true.
pub(super) unsafe trait Steps: Copy {
    /// Whether a step reads two rows.
    const IS_PAIRED: bool;

    /// Where each step's first row starts.
    fn first(&self) -> &[usize];
    /// Whether a source of `len` values holds `width` of every row.
    fn fit(self, width: usize, len: usize) -> bool;
    /// The output row of a result.
    fn place(self, row: usize) -> usize;
    /// More than the output row of any of so many results.
    fn places(self, rows: usize) -> usize;
    /// A vector of a step.
    ///
    /// # Safety
    /// `address` must be that of a vector in the step's first row, of a source that the steps fit.
    unsafe fn load<T, L: Lanes<T>>(self, lanes: L, step: usize, address: *const T) -> L::Vector;
}

/// Where some rows start, and the furthest of those, which bounds all reads at once.
#[derive(Clone, Copy)]
pub(super) struct Offsets<'a> {
    list: &'a [usize],
    furthest: usize,
}

impl<'a> Offsets<'a> {
    pub(super) fn new(list: &'a [usize]) -> Self {
        Self { list, furthest: list.iter().copied().max().unwrap_or(0) }
    }
}

// SAFETY: `furthest` is the greatest offset, and a result goes to the row of its own number.
unsafe impl Steps for Offsets<'_> {
    const IS_PAIRED: bool = false;

    #[inline(always)]
    fn first(&self) -> &[usize] {
        self.list
    }

    #[inline(always)]
    fn fit(self, width: usize, len: usize) -> bool {
        self.list.is_empty() || self.furthest.saturating_add(width) <= len
    }

    #[inline(always)]
    fn place(self, row: usize) -> usize {
        row
    }

    #[inline(always)]
    fn places(self, rows: usize) -> usize {
        rows
    }

    #[inline(always)]
    unsafe fn load<T, L: Lanes<T>>(self, lanes: L, _: usize, address: *const T) -> L::Vector {
        // SAFETY: the caller's promise.
        unsafe { lanes.load(address) }
    }
}

/// Steps that each take the sum of two rows, or if `ODD` their difference, for chosen output rows.
#[derive(Clone, Copy)]
pub(super) struct Pairs<'a, const ODD: bool> {
    first: Offsets<'a>,
    second: Offsets<'a>,
    places: Offsets<'a>,
}

impl<'a, const ODD: bool> Pairs<'a, ODD> {
    pub(super) fn new(first: Offsets<'a>, second: Offsets<'a>, places: Offsets<'a>) -> Self {
        assert_eq!(first.list.len(), second.list.len());
        Self { first, second, places }
    }
}

// SAFETY: each list is bounded by its `furthest`.
unsafe impl<const ODD: bool> Steps for Pairs<'_, ODD> {
    const IS_PAIRED: bool = true;

    #[inline(always)]
    fn first(&self) -> &[usize] {
        self.first.list
    }

    #[inline(always)]
    fn fit(self, width: usize, len: usize) -> bool {
        self.first.fit(width, len) && self.second.fit(width, len)
    }

    #[inline(always)]
    fn place(self, row: usize) -> usize {
        self.places.list[row]
    }

    #[inline(always)]
    fn places(self, rows: usize) -> usize {
        if rows == 0 { 0 } else { self.places.furthest + 1 }
    }

    #[inline(always)]
    unsafe fn load<T, L: Lanes<T>>(self, lanes: L, step: usize, address: *const T) -> L::Vector {
        // SAFETY: the lists are equally long, and the caller's promise covers both rows.
        let (a, b) = unsafe {
            let column = address.wrapping_sub(*self.first.list.get_unchecked(step));
            let second = column.wrapping_add(*self.second.list.get_unchecked(step));
            (lanes.load(address), lanes.load(second))
        };
        if ODD { lanes.sub(a, b) } else { lanes.add(a, b) }
    }
}
