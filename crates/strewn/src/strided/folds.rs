//! The inner loops of reductions, which see a matrix of consecutive rows.

use std::array;
use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::kernel::{with_number, with_types};
use super::table::{greater, is_nan, lesser};
use crate::simd::vectorized;
use crate::{Accumulator, DType, Element};

/// Aligned rows of consecutive elements.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub(super) start: *const u8,
    pub(super) rows: usize,
    pub(super) width: usize,
    /// The bytes from one row to the next.
    pub(super) stride: isize,
    /// How many elements of each result came before these.
    pub(super) position: i64,
    /// How many more came before each further row, when reducing down.
    pub(super) step: i64,
}

impl Matrix {
    /// # Safety
    /// The row must exist and hold elements of `T`.
    #[inline(always)]
    unsafe fn row<T>(&self, row: usize) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { from_raw_parts(self.start.offset(row as isize * self.stride).cast(), self.width) }
    }
}

/// Results in progress.
#[derive(Clone, Copy)]
pub(super) struct Cells {
    pub(super) values: *mut u8,
    /// Where each value was found, if that is asked for.
    pub(super) positions: *mut i64,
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
    unsafe fn both<'a, T>(self, len: usize) -> (&'a mut [T], &'a mut [i64]) {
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

    pub(super) fn position<const MAX: bool>(dtype: DType) -> Self {
        with_number!(dtype, T => Self {
            locates: true,
            reset: reset_located::<T, MAX>,
            down: locate_down::<T, MAX>,
            across: locate_across::<T, MAX>,
            merge: merge_located::<T, MAX>,
            ..Self::folding::<Extreme<T, MAX>>()
        })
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

trait Fold {
    type Input: Element;
    type State: Element + From<Self::Input>;
    const IS_ORDERED: bool = false;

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

struct Extreme<T, const MAX: bool>(PhantomData<T>);

impl<T: Element, const MAX: bool> Fold for Extreme<T, MAX> {
    type Input = T;
    type State = T;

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

/// Whether `next` replaces an earlier `best`. The first NaN beats everything.
#[inline(always)]
fn beats<T: Element, const MAX: bool>(next: T, best: T) -> bool {
    let is_no_better = if MAX { next <= best } else { next >= best };
    !is_no_better & !is_nan(best)
}

unsafe fn reset<F: Fold>(cells: Cells, len: usize) {
    // SAFETY: the promise of a `Reducer`.
    (0..len).for_each(|at| unsafe { cells.values.cast::<F::State>().add(at).write(F::identity()) });
}

unsafe fn reset_located<T: Element, const MAX: bool>(cells: Cells, len: usize) {
    // SAFETY: the promise of a `Reducer`. If nothing beats the identity, the first element is it.
    unsafe {
        reset::<Extreme<T, MAX>>(cells, len);
        cells.positions.write_bytes(0, len);
    }
}

/// How many rows share one load and store of the cells.
const BAND: usize = 4;

/// Calls `band` with the first row's number on groups of rows, and `single` on each row left over.
#[inline(always)]
unsafe fn for_each_band<T, S>(
    matrix: &Matrix,
    mut state: S,
    band: impl Fn(&mut S, usize, [&[T]; BAND]),
    single: impl Fn(&mut S, usize, [&[T]; 1]),
) {
    vectorized(
        #[inline(always)]
        move || {
            // SAFETY: the caller promises elements of `T`, and only rows that exist are asked for.
            let row = |row| unsafe { matrix.row(row) };
            let banded = matrix.rows / BAND * BAND;
            for first in (0..banded).step_by(BAND) {
                band(
                    &mut state,
                    first,
                    [row(first), row(first + 1), row(first + 2), row(first + 3)],
                );
            }
            for first in banded..matrix.rows {
                single(&mut state, first, [row(first)]);
            }
        },
    );
}

unsafe fn down<F: Fold>(matrix: &Matrix, cells: Cells) {
    #[inline(always)]
    fn fold<F: Fold, const N: usize>(
        states: &mut &mut [F::State],
        _: usize,
        rows: [&[F::Input]; N],
    ) {
        fold_rows::<F, N>(states, rows);
    }
    // SAFETY: the promise of a `Reducer`.
    unsafe { for_each_band(matrix, cells.values(matrix.width), fold::<F, BAND>, fold::<F, 1>) };
}

#[inline(always)]
fn fold_rows<F: Fold, const N: usize>(states: &mut [F::State], rows: [&[F::Input]; N]) {
    assert!(rows.iter().all(|row| row.len() == states.len()));
    for at in 0..states.len() {
        states[at] = rows.iter().fold(states[at], |state, row| F::step(state, row[at]));
    }
}

unsafe fn locate_down<T: Element, const MAX: bool>(matrix: &Matrix, cells: Cells) {
    #[inline(always)]
    fn locate<T: Element, const MAX: bool, const N: usize>(
        (matrix, bests, positions): &mut (&Matrix, &mut [T], &mut [i64]),
        first: usize,
        rows: [&[T]; N],
    ) {
        let (step, position) = (matrix.step as u32, matrix.position + first as i64 * matrix.step);
        assert!(positions.len() == bests.len() && rows.iter().all(|row| row.len() == bests.len()));
        for at in 0..bests.len() {
            // Within the band a narrow number will do, and more of those fit a vector.
            let (mut best, mut winner) = (bests[at], u32::MAX);
            for (number, row) in rows.iter().enumerate() {
                let wins = beats::<T, MAX>(row[at], best);
                best = if wins { row[at] } else { best };
                winner = if wins { number as u32 * step } else { winner };
            }
            bests[at] = best;
            let kept = i64::from(winner as i32) >> 63;
            positions[at] =
                (positions[at] & kept) | ((position + i64::from(winner as i32)) & !kept);
        }
    }
    // SAFETY: the promise of a `Reducer`.
    unsafe {
        let (bests, positions) = cells.both::<T>(matrix.width);
        let state = (matrix, bests, positions);
        for_each_band(matrix, state, locate::<T, MAX, BAND>, locate::<T, MAX, 1>);
    }
}

/// Folds a row in a fixed number of lanes, so that every processor gives the same bits.
#[inline(always)]
fn fold_row<F: Fold>(state: F::State, row: &[F::Input]) -> F::State {
    if F::IS_ORDERED {
        return row.iter().fold(state, |state, &next| F::step(state, next));
    }
    let (groups, rest) = row.as_chunks::<32>();
    let mut wide = [F::identity(); 32];
    for group in groups {
        fold_rows::<F, 1>(&mut wide, [group]);
    }
    let pair = |at: usize| F::combine(wide[at], wide[at + 16]);
    let mut narrow: [_; 8] = array::from_fn(|at| F::combine(pair(at), pair(at + 8)));
    let (groups, rest) = rest.as_chunks::<8>();
    for group in groups {
        fold_rows::<F, 1>(&mut narrow, [group]);
    }
    let [a, b, c, d] = array::from_fn(|at| F::combine(narrow[at], narrow[at + 4]));
    let lanes = F::combine(F::combine(a, c), F::combine(b, d));
    F::combine(state, rest.iter().fold(lanes, |state, &next| F::step(state, next)))
}

unsafe fn across<F: Fold>(matrix: &Matrix, cells: Cells) {
    vectorized(
        #[inline(always)]
        // SAFETY: the promise of a `Reducer`.
        || unsafe {
            for (row, state) in cells.values(matrix.rows).iter_mut().enumerate() {
                *state = fold_row::<F>(*state, matrix.row(row));
            }
        },
    );
}

/// Finds each row's extreme first, and searches for it only if it is a new record.
unsafe fn locate_across<T: Element, const MAX: bool>(matrix: &Matrix, cells: Cells) {
    vectorized(
        #[inline(always)]
        // SAFETY: the promise of a `Reducer`.
        || unsafe {
            let (bests, positions) = cells.both::<T>(matrix.rows);
            for (number, (best, position)) in bests.iter_mut().zip(positions).enumerate() {
                let row = matrix.row(number);
                let extreme = fold_row::<Extreme<T, MAX>>(*best, row);
                if beats::<T, MAX>(extreme, *best) {
                    (*best, *position) = (extreme, matrix.position + find(row, extreme) as i64);
                }
            }
        },
    );
}

/// The place of the first `wanted`, or of the first NaN.
#[inline(always)]
fn find<T: Element>(row: &[T], wanted: T) -> usize {
    let matches = |&value: &T| (value == wanted) | is_nan(value);
    let mut skipped = 0;
    for group in row.as_chunks::<16>().0 {
        if group.iter().fold(false, |any, value| any | matches(value)) {
            break;
        }
        skipped += group.len();
    }
    skipped + row[skipped..].iter().position(matches).unwrap_or(0)
}

unsafe fn merge<F: Fold>(into: Cells, from: Cells, len: usize, _shift: i64) {
    // SAFETY: the promise of a `Reducer`.
    let (into, from) = unsafe { (into.values(len), from.values(len)) };
    for (state, next) in into.iter_mut().zip(from) {
        *state = F::combine(*state, *next);
    }
}

unsafe fn merge_located<T: Element, const MAX: bool>(
    into: Cells,
    from: Cells,
    len: usize,
    shift: i64,
) {
    // SAFETY: the promise of a `Reducer`.
    let ((bests, positions), (rivals, places)) = unsafe { (into.both(len), from.both(len)) };
    for at in 0..len {
        let (best, rival, place) = (bests[at], rivals[at], places[at] + shift);
        let ties = !beats::<T, MAX>(best, rival);
        let wins = beats::<T, MAX>(rival, best) | (ties & (place < positions[at]));
        (bests[at], positions[at]) = if wins { (rival, place) } else { (best, positions[at]) };
    }
}
