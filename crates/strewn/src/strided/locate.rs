//! The inner loops of the reductions that give an extreme's position.

use std::array;
use std::hint::black_box;
use std::slice::from_raw_parts_mut;

use super::folds::{BAND, Cells, Extreme, Matrix, Reducer, fold_row, for_each_band, reset};
use super::kernel::with_number;
use super::table::is_nan;
use crate::simd::vectorized;
use crate::{DType, Element};

impl Reducer {
    pub(super) fn position<const MAX: bool>(dtype: DType) -> Self {
        with_number!(dtype, T => Self {
            locates: true,
            reset: reset_located::<T, MAX>,
            down: locate_down::<T, MAX>,
            across: locate_across::<T, MAX>,
            merge: merge_located::<T, MAX>,
            ..Self::extreme::<MAX>(dtype)
        })
    }
}

/// Whether `next` replaces an earlier `best`. The first NaN beats everything.
#[inline(always)]
fn beats<T: Element, const MAX: bool>(next: T, best: T) -> bool {
    let is_no_better = if MAX { next <= best } else { next >= best };
    !is_no_better & !is_nan(best)
}

unsafe fn reset_located<T: Element, const MAX: bool>(cells: Cells, len: usize) {
    // SAFETY: the promise of a `Reducer`. If nothing beats the identity, the first element is it.
    unsafe {
        reset::<Extreme<T, MAX>>(cells, len);
        cells.positions.write_bytes(0, len);
    }
}

/// Notes the winning rows in 32 bits, since more of those fit a vector, and then widens them.
unsafe fn locate_down<T: Element, const MAX: bool>(&matrix: &Matrix, cells: Cells) {
    // The compiler turns "keep or replace" into a masked store, which is ten times slower on AMD
    // processors. Adding a zero that it cannot see prevents that.
    let zero = black_box(0);
    vectorized(
        #[inline(always)]
        // SAFETY: the promise of a `Reducer`.
        move || unsafe {
            let (bests, positions) = cells.both::<T>(matrix.width);
            cells.winners.write_bytes(0, matrix.width);
            let winners = from_raw_parts_mut(cells.winners, matrix.width);
            for_each_band(
                &matrix,
                0..matrix.rows,
                #[inline(always)]
                |first, columns, band| {
                    let places =
                        array::from_fn(|at| ((first + at) as i64 * matrix.step) as u32 + 1);
                    locate_band::<T, MAX>(
                        &mut bests[columns.clone()],
                        &mut winners[columns],
                        band,
                        places,
                    );
                },
            );
            for (position, &mut winner) in positions.iter_mut().zip(winners) {
                let found = matrix.position - 1 + i64::from(winner);
                *position = if winner == 0 { *position + zero } else { found };
            }
        },
    );
}

#[inline(always)]
fn locate_band<T: Element, const MAX: bool>(
    bests: &mut [T],
    winners: &mut [u32],
    band: [&[T]; BAND],
    places: [u32; BAND],
) {
    assert!(band.iter().all(|row| row.len() == bests.len()));
    for (at, cell) in bests.iter_mut().zip(winners).enumerate() {
        let mut best = *cell.0;
        let mut winner = *cell.1;
        for (row, place) in band.iter().zip(places) {
            // SAFETY: by the assertion, as in `fold_band`.
            let next = unsafe { *row.get_unchecked(at) };
            let wins = beats::<T, MAX>(next, best);
            best = if wins { next } else { best };
            winner = winner.max(if wins { place } else { 0 });
        }
        (*cell.0, *cell.1) = (best, winner);
    }
}

/// Finds each row's extreme first, and searches for it only if it is a new record.
unsafe fn locate_across<T: Element, const MAX: bool>(&matrix: &Matrix, cells: Cells) {
    vectorized(
        #[inline(always)]
        // SAFETY: the promise of a `Reducer`.
        move || unsafe {
            let (bests, positions) = cells.both::<T>(matrix.rows);
            for (number, (best, position)) in bests.iter_mut().zip(positions).enumerate() {
                let row = matrix.row(number);
                let extreme = fold_row::<Extreme<T, MAX>>(&matrix, *best, row);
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

unsafe fn merge_located<T: Element, const MAX: bool>(
    into: Cells,
    from: Cells,
    len: usize,
    shift: i64,
) {
    // SAFETY: the promise of a `Reducer`.
    let ((bests, positions), (rivals, places)) = unsafe { (into.both(len), from.both(len)) };
    for at in 0..len {
        let best = bests[at];
        let rival = rivals[at];
        let place = places[at] + shift;
        let ties = !beats::<T, MAX>(best, rival);
        let wins = beats::<T, MAX>(rival, best) | (ties & (place < positions[at]));
        (bests[at], positions[at]) = if wins { (rival, place) } else { (best, positions[at]) };
    }
}
