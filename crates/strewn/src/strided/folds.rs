//! The inner loops of reductions, which see a matrix of consecutive rows.

use std::array;
use std::hint::black_box;
use std::marker::PhantomData;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::kernel::{with_number, with_types};
use super::table::{greater, lesser};
use crate::memory::LINE;
use crate::simd::{prefetch, vectorized};
use crate::{Accumulator, DType, Element};

/// Aligned rows of consecutive elements.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub(super) start: *const u8,
    pub(super) rows: usize,
    pub(super) width: usize,
    /// The bytes from one row to the next.
    pub(super) stride: isize,
    /// The bytes from here to the next tile, if it is worth fetching.
    pub(super) ahead: isize,
    /// How many elements of each result came before these.
    pub(super) position: i64,
    /// How many more came before each further row, when reducing down.
    pub(super) step: i64,
}

impl Matrix {
    /// # Safety
    /// The row must exist and hold elements of `T`.
    #[inline(always)]
    pub(super) unsafe fn row<T>(&self, row: usize) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { from_raw_parts(self.start.offset(row as isize * self.stride).cast(), self.width) }
    }

    /// Starts loading the part of the next tile that corresponds to `values` in this one.
    #[inline(always)]
    fn fetch_next<T>(&self, values: &[T]) {
        let next = values.as_ptr().cast::<u8>().wrapping_offset(self.ahead);
        (0..size_of_val(values).div_ceil(LINE))
            .for_each(|line| prefetch(next.wrapping_add(line * LINE)));
    }
}

/// Results in progress.
#[derive(Clone, Copy)]
pub(super) struct Cells {
    pub(super) values: *mut u8,
    /// Where each value was found, if that is asked for.
    pub(super) positions: *mut i64,
    /// Scratch space beside the positions.
    pub(super) winners: *mut u32,
}

impl Cells {
    /// # Safety
    /// There must be `len` initialised values of `T`, which nothing else is using.
    #[inline(always)]
    unsafe fn values<'a, T>(self, len: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { from_raw_parts_mut(self.values.cast(), len) }
    }

    /// # Safety
    /// As for [`Self::values`], and there must be as many positions.
    #[inline(always)]
    pub(super) unsafe fn both<'a, T>(self, len: usize) -> (&'a mut [T], &'a mut [i64]) {
        // SAFETY: the caller's promise.
        unsafe { (self.values(len), from_raw_parts_mut(self.positions, len)) }
    }
}

/// The loops of one reduction of one type. Their caller promises matrices of `reads`, and enough
/// cells of `holds` that nothing else is using.
#[derive(Clone, Copy)]
pub(super) struct Reducer {
    pub(super) reads: DType,
    pub(super) holds: DType,
    /// Whether the results are the positions, and not the values.
    pub(super) locates: bool,
    /// Whether elements must be taken one after another.
    pub(super) is_ordered: bool,
    /// Starts this many results.
    pub(super) reset: unsafe fn(Cells, usize),
    /// Folds each column into its cell.
    pub(super) down: unsafe fn(&Matrix, Cells),
    /// Folds each row into its cell.
    pub(super) across: unsafe fn(&Matrix, Cells),
    /// Folds this many of the second cells into the first, adding a number to their positions.
    pub(super) merge: unsafe fn(Cells, Cells, usize, i64),
}

impl Reducer {
    /// `f32` is summed in `f64`, so that the error does not grow with the length.
    pub(super) fn sum(dtype: DType) -> Self {
        with_types!(dtype, F => Self::folding::<F>();
            DType::F16 | DType::BF16 | DType::F32 => Sum<f32, f64>,
            DType::F64 => Sum<f64, f64>,
            DType::U8 => Sum<u8, i64>,
            DType::I32 => Sum<i32, i64>,
            _ => Sum<i64, i64>)
    }

    pub(super) fn product(dtype: DType) -> Self {
        with_types!(dtype, T => Self::folding::<Product<T>>();
            DType::F16 | DType::BF16 | DType::F32 => f32, DType::F64 => f64, _ => i64)
    }

    pub(super) fn extreme<const MAX: bool>(dtype: DType) -> Self {
        with_number!(dtype, T => Self::folding::<Extreme<T, MAX>>())
    }

    fn folding<F: Fold>() -> Self {
        Self {
            reads: F::Input::DTYPE,
            holds: F::State::DTYPE,
            locates: false,
            is_ordered: F::IS_ORDERED,
            reset: reset::<F>,
            down: down::<F>,
            across: across::<F>,
            merge: merge::<F>,
        }
    }
}

pub(super) trait Fold {
    type Input: Element;
    type State: Element + From<Self::Input>;
    const IS_ORDERED: bool = false;
    /// Whether taking an element twice changes nothing.
    const IS_IDEMPOTENT: bool = false;

    fn identity() -> Self::State;
    fn combine(state: Self::State, next: Self::State) -> Self::State;

    #[inline(always)]
    fn step(state: Self::State, next: Self::Input) -> Self::State {
        Self::combine(state, next.into())
    }
}

struct Sum<T, S>(PhantomData<(T, S)>);

impl<T: Element, S: Accumulator + From<T>> Fold for Sum<T, S> {
    type Input = T;
    type State = S;

    #[inline(always)]
    fn identity() -> S {
        S::ZERO
    }
    #[inline(always)]
    fn combine(state: S, next: S) -> S {
        state.plus(next)
    }
}

struct Product<T>(PhantomData<T>);

impl<T: Accumulator> Fold for Product<T> {
    type Input = T;
    type State = T;
    // Regrouped, a product could overflow in one part and be zero in another, which gives NaN.
    const IS_ORDERED: bool = T::IS_FLOAT;

    #[inline(always)]
    fn identity() -> T {
        T::ONE
    }
    #[inline(always)]
    fn combine(state: T, next: T) -> T {
        state.times(next)
    }
}

pub(super) struct Extreme<T, const MAX: bool>(PhantomData<T>);

impl<T: Element, const MAX: bool> Fold for Extreme<T, MAX> {
    type Input = T;
    type State = T;
    const IS_IDEMPOTENT: bool = true;

    #[inline(always)]
    fn identity() -> T {
        match (MAX, T::IS_FLOAT) {
            (true, true) => T::narrow(T::Wide::BOTTOM),
            (false, true) => T::narrow(T::Wide::TOP),
            (true, false) => T::LOWEST,
            (false, false) => T::HIGHEST,
        }
    }
    #[inline(always)]
    fn combine(state: T, next: T) -> T {
        if MAX { greater(state, next) } else { lesser(state, next) }
    }
}

pub(super) unsafe fn reset<F: Fold>(cells: Cells, len: usize) {
    // SAFETY: the promise of a `Reducer`.
    (0..len).for_each(|at| unsafe { cells.values.cast::<F::State>().add(at).write(F::identity()) });
}

/// How many rows share one load and store of the cells.
pub(super) const BAND: usize = 4;

/// Calls `work` with the first row's number, a strip of columns and their elements, for each `N`
/// of these `rows`. The last row is repeated to fill the last band.
///
/// # Safety
/// The rows must exist and hold elements of `T`.
#[inline(always)]
pub(super) unsafe fn for_each_band<T, const N: usize>(
    matrix: &Matrix,
    rows: Range<usize>,
    mut work: impl FnMut(usize, Range<usize>, [&[T]; N]),
) {
    // Short strips spread the prefetches evenly over the work.
    let strip = if matrix.ahead == 0 { matrix.width } else { 4 * LINE / size_of::<T>() };
    for first in rows.clone().step_by(N) {
        // SAFETY: the caller's promise.
        let band: [&[T]; N] =
            array::from_fn(|at| unsafe { matrix.row((first + at).min(rows.end - 1)) });
        let mut columns = 0..0;
        while columns.end < matrix.width {
            columns = columns.end..matrix.width.min(columns.end + strip);
            let band: [&[T]; N] = array::from_fn(|at| &band[at][columns.clone()]);
            if matrix.ahead != 0 {
                band.iter().for_each(|row| matrix.fetch_next(row));
            }
            work(first, columns.clone(), band);
        }
    }
}

unsafe fn down<F: Fold>(&matrix: &Matrix, cells: Cells) {
    let banded = if F::IS_IDEMPOTENT { matrix.rows } else { matrix.rows / BAND * BAND };
    vectorized(
        #[inline(always)]
        // SAFETY: the promise of a `Reducer`.
        move || unsafe {
            let states = cells.values(matrix.width);
            for_each_band(
                &matrix,
                0..banded,
                #[inline(always)]
                |_, columns, band| {
                    fold_band::<F, BAND>(&mut states[columns], band);
                },
            );
            if !F::IS_IDEMPOTENT {
                for_each_band(
                    &matrix,
                    banded..matrix.rows,
                    #[inline(always)]
                    |_, columns, row| {
                        fold_band::<F, 1>(&mut states[columns], row);
                    },
                );
            }
        },
    );
}

#[inline(always)]
fn fold_band<F: Fold, const N: usize>(states: &mut [F::State], band: [&[F::Input]; N]) {
    assert!(band.iter().all(|row| row.len() == states.len()));
    for (at, state) in states.iter_mut().enumerate() {
        // SAFETY: by the assertion. A check in the loop would leave its last vector to scalar code.
        let element = |row: &[F::Input]| unsafe { *row.get_unchecked(at) };
        *state = band.iter().fold(*state, |state, row| F::step(state, element(row)));
    }
}

/// Folds a row in a fixed number of lanes, so that every processor gives the same bits.
#[inline(always)]
pub(super) fn fold_row<F: Fold>(matrix: &Matrix, state: F::State, row: &[F::Input]) -> F::State {
    if F::IS_ORDERED {
        return row.iter().fold(state, |state, &next| F::step(state, next));
    }
    let (groups, rest) = row.as_chunks::<32>();
    matrix.fetch_next(rest);
    let mut wide = [F::identity(); 32];
    for group in groups {
        matrix.fetch_next(group);
        fold_band::<F, 1>(&mut wide, [group]);
    }
    // Seeing the lanes stored side by side, the compiler keeps them in whole vectors.
    let wide = black_box(wide);
    let pair = |at: usize| F::combine(wide[at], wide[at + 16]);
    let mut narrow: [_; 8] = array::from_fn(|at| F::combine(pair(at), pair(at + 8)));
    let (groups, rest) = rest.as_chunks::<8>();
    for group in groups {
        fold_band::<F, 1>(&mut narrow, [group]);
    }
    let narrow = black_box(narrow);
    let [a, b, c, d] = array::from_fn(|at| F::combine(narrow[at], narrow[at + 4]));
    let lanes = F::combine(F::combine(a, c), F::combine(b, d));
    F::combine(state, rest.iter().fold(lanes, |state, &next| F::step(state, next)))
}

unsafe fn across<F: Fold>(&matrix: &Matrix, cells: Cells) {
    vectorized(
        #[inline(always)]
        // SAFETY: the promise of a `Reducer`.
        move || unsafe {
            for (row, state) in cells.values(matrix.rows).iter_mut().enumerate() {
                *state = fold_row::<F>(&matrix, *state, matrix.row(row));
            }
        },
    );
}

unsafe fn merge<F: Fold>(into: Cells, from: Cells, len: usize, _shift: i64) {
    // SAFETY: the promise of a `Reducer`.
    let (into, from) = unsafe { (into.values(len), from.values(len)) };
    for (state, next) in into.iter_mut().zip(from) {
        *state = F::combine(*state, *next);
    }
}
