//! What an entry contributes to its group.

use crate::memory::LINE;
use crate::simd::prefetch;
use crate::{Accumulator, Element, Float, Rows};

/// One entry of a plan.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) group: usize,
    pub(super) source: usize,
    pub(super) label: u32,
}

/// The values that a reduction combines, computed a block of columns at a time.
pub(super) trait Term<T: Element>: Copy + Sync {
    /// Whether the term is the source row itself, which is compiled for every block size.
    const IS_PLAIN: bool = false;

    fn values<const N: usize>(self, entry: Entry, column: usize) -> [T::Wide; N];
    fn source(&self) -> Rows<'_, T>;

    /// Blocks lie within consecutive runs of this many columns.
    #[inline(always)]
    fn span(self) -> usize {
        self.source().width()
    }

    /// Starts loading a block of a source row, which need not exist.
    #[inline(always)]
    fn prefetch<const N: usize>(self, source: usize, column: usize) {
        prefetch_block::<T, N>(self.source(), source, column);
    }

    /// Starts loading what a label picks.
    #[inline(always)]
    fn prefetch_label(self, _label: u32, _column: usize) {}
}

#[inline(always)]
fn prefetch_block<T, const N: usize>(rows: Rows<'_, T>, row: usize, column: usize) {
    let first = rows.data().as_ptr().wrapping_add(row.wrapping_mul(rows.width()) + column);
    for line in 0..(N * size_of::<T>()).div_ceil(LINE) {
        prefetch(first.wrapping_byte_add(line * LINE));
    }
    if N > 1 {
        prefetch(first.wrapping_add(N - 1));
    }
}

#[inline(always)]
fn block<T, const N: usize>(rows: Rows<'_, T>, row: usize, column: usize) -> &[T; N] {
    let first = row * rows.width() + column;
    rows.data()[first..first + N].try_into().expect("the range is N long")
}

/// `[value(0), value(1), ...]`, in a form that always inlines.
#[inline(always)]
fn lanes<A: Accumulator, const N: usize>(value: impl Fn(usize) -> A) -> [A; N] {
    let mut values = [A::ZERO; N];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// The source row itself.
#[derive(Clone, Copy)]
pub(super) struct Plain<'a, T>(pub(super) Rows<'a, T>);

impl<T: Element> Term<T> for Plain<'_, T> {
    const IS_PLAIN: bool = true;

    #[inline(always)]
    fn values<const N: usize>(self, entry: Entry, column: usize) -> [T::Wide; N] {
        let row = block::<T, N>(self.0, entry.source, column);
        lanes(|lane| row[lane].widen())
    }

    #[inline(always)]
    fn source(&self) -> Rows<'_, T> {
        self.0
    }
}

/// A function of how far the source row is from its group's centre.
#[derive(Clone, Copy)]
pub(super) struct Centred<'a, T, F> {
    pub(super) source: Rows<'a, T>,
    pub(super) centres: Rows<'a, T>,
    pub(super) function: F,
}

impl<T: Float, F: Fn(T) -> T + Copy + Sync> Term<T> for Centred<'_, T, F> {
    #[inline(always)]
    fn values<const N: usize>(self, entry: Entry, column: usize) -> [T; N] {
        let mut values = *block::<T, N>(self.source, entry.source, column);
        for (value, &centre) in
            values.iter_mut().zip(block::<T, N>(self.centres, entry.group, column))
        {
            *value = (self.function)(*value - centre);
        }
        values
    }

    #[inline(always)]
    fn source(&self) -> Rows<'_, T> {
        self.source
    }
}

/// The source row times the label's weights: one for each column, or else for each run of `span`.
#[derive(Clone, Copy)]
pub(super) struct Weighted<'a, T, const PER_COLUMN: bool> {
    pub(super) source: Rows<'a, T>,
    pub(super) weights: Rows<'a, T>,
    pub(super) span: usize,
}

impl<T: Element, const PER_COLUMN: bool> Term<T> for Weighted<'_, T, PER_COLUMN> {
    #[inline(always)]
    fn values<const N: usize>(self, entry: Entry, column: usize) -> [T::Wide; N] {
        let row = block::<T, N>(self.source, entry.source, column);
        if PER_COLUMN {
            let weights = block::<T, N>(self.weights, entry.label as usize, column);
            lanes(|lane| row[lane].widen().times(weights[lane].widen()))
        } else {
            let [weight] = *block(self.weights, entry.label as usize, column / self.span);
            lanes(|lane| row[lane].widen().times(weight.widen()))
        }
    }

    #[inline(always)]
    fn source(&self) -> Rows<'_, T> {
        self.source
    }

    #[inline(always)]
    fn span(self) -> usize {
        self.span
    }

    #[inline(always)]
    fn prefetch_label(self, label: u32, column: usize) {
        prefetch_block::<T, 1>(self.weights, label as usize, if PER_COLUMN { column } else { 0 });
    }
}

/// The source row where its argument is the entry's label, and zero elsewhere.
#[derive(Clone, Copy)]
pub(super) struct Selected<'a, T> {
    pub(super) source: Rows<'a, T>,
    pub(super) arguments: Rows<'a, i64>,
}

impl<T: Element> Term<T> for Selected<'_, T> {
    #[inline(always)]
    fn values<const N: usize>(self, entry: Entry, column: usize) -> [T::Wide; N] {
        let row = block::<T, N>(self.source, entry.source, column);
        let arguments = block::<i64, N>(self.arguments, entry.source, column);
        let label = i64::from(entry.label);
        lanes(|lane| if arguments[lane] == label { row[lane].widen() } else { T::Wide::ZERO })
    }

    #[inline(always)]
    fn source(&self) -> Rows<'_, T> {
        self.source
    }
}
