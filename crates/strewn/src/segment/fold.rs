//! The inner loops of gather-reduce: runs of entries, summed in registers.

use std::ops::Range;

use super::reducer::{NO_ARGUMENT, Partial, Reducer, absorb, pick};
use super::terms::{Entry, Term};
use crate::simd::vectorized;
use crate::{Accumulator, Element, Rows};

/// How many entries ahead rows are prefetched.
const LOOKAHEAD: usize = 10;
/// The values that stay in the first-level cache while each block of columns passes over them.
const BATCH_VALUES: usize = 4096;

/// Consecutive groups of a plan, or a piece of one.
#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    pub(super) first_group: usize,
    pub(super) offsets: &'a [u32],
    pub(super) sources: Option<&'a [u32]>,
    pub(super) labels: Option<&'a [u32]>,
}

impl Runs<'_> {
    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }
}

/// Writes the result of each run to a row of `partial`, which has one more row to spare.
#[inline(never)]
pub(super) fn fold<T: Element, R: Reducer, F: Term<T>>(
    term: F,
    runs: Runs<'_>,
    partial: &mut Partial<T::Wide>,
) {
    let values = &mut partial.values[..];
    let arguments = &mut partial.arguments[..];
    macro_rules! with {
        ($fold:ident, $columns:expr) => {
            vectorized(
                #[inline(always)]
                move || $fold::<T, R, F, $columns>(term, runs, values, arguments),
            )
        };
    }
    // The block is as many columns as fit in registers. Rarer types and terms have fewer sizes.
    let span = term.span();
    if const { F::IS_PLAIN && T::IS_FLOAT && size_of::<T>() == 4 } {
        match span {
            1 => with!(narrow_rows, 1),
            2 => with!(narrow_rows, 2),
            3 => with!(narrow_rows, 3),
            4..8 => with!(wide_rows, 4),
            8..16 => with!(wide_rows, 8),
            16..32 => with!(wide_rows, 16),
            64.. => with!(wide_rows, 64),
            _ => with!(wide_rows, 32),
        }
    } else if const { T::IS_FLOAT } {
        match span {
            1 if const { F::IS_PLAIN } => with!(narrow_rows, 1),
            ..8 => wide_rows::<T, R, F, 1>(term, runs, values, arguments),
            32.. if const { !R::SELECTS } => with!(wide_rows, 32),
            _ => with!(wide_rows, 8),
        }
    } else {
        match span {
            1 => narrow_rows::<T, R, F, 1>(term, runs, values, arguments),
            ..8 => wide_rows::<T, R, F, 1>(term, runs, values, arguments),
            _ => wide_rows::<T, R, F, 8>(term, runs, values, arguments),
        }
    }
}

/// `N` results, and their arguments.
type Held<A, const N: usize> = ([A; N], [u32; N]);

/// Rows of `N` columns of the plain term.
#[inline(always)]
fn narrow_rows<T: Element, R: Reducer, F: Term<T>, const N: usize>(
    term: F,
    runs: Runs<'_>,
    values: &mut [T::Wide],
    arguments: &mut [u32],
) {
    let source = term.source();
    let rows = source.data().as_chunks::<N>().0;
    for (at, (mut entries, out)) in runs.iter().zip(values.as_chunks_mut::<N>().0).enumerate() {
        let mut held = ([R::identity(); N], [NO_ARGUMENT; N]);
        if runs.sources.is_some() {
            held = fold_block::<T, R, F, N>(term, runs, 0, entries, 0);
        } else if const { N == 1 && T::IS_FLOAT && !R::SELECTS }
            && (2..128).contains(&entries.len())
            && entries.end + 8 <= rows.len()
        {
            held.0[0] = fold_masked::<T, R>(&source.data()[entries.start..], entries.len());
        } else {
            if const { T::IS_FLOAT } && entries.len() >= 64 {
                held = match N {
                    1 => fold_in_chains::<T, R, N, 32>(source, &mut entries),
                    _ => fold_in_chains::<T, R, N, 8>(source, &mut entries),
                };
            }
            for (row, label) in rows[entries.clone()].iter().zip(entries.start as u32..) {
                for (lane, value) in row.iter().enumerate() {
                    R::update(&mut held.0[lane], &mut held.1[lane], value.widen(), label);
                }
            }
        }
        *out = held.0;
        if R::SELECTS {
            arguments[at * N..][..N].copy_from_slice(&held.1);
        }
    }
}

/// Reduces the first `len` of `values` in whole vectors, so that short runs of varying length take
/// the same branches. There must be seven more values.
#[inline(always)]
fn fold_masked<T: Element, R: Reducer>(values: &[T], len: usize) -> T::Wide {
    let mut held = [R::identity(); 8];
    let mut left = len as i32;
    for part in &values.as_chunks::<8>().0[..len.div_ceil(8)] {
        for lane in 0..8 {
            let value = pick((lane as i32) < left, part[lane].widen(), R::identity());
            held[lane] = R::combine(held[lane], value);
        }
        left -= 8;
    }
    let [a, b, c, d] = [0, 1, 2, 3].map(|lane| R::combine(held[lane], held[lane + 4]));
    R::combine(R::combine(a, c), R::combine(b, d))
}

/// Reduces all but the last few of `rows`, which remain. Consecutive rows go through `CHAINS`
/// independent results, which fills vectors and hides the latency of each step.
#[inline(always)]
fn fold_in_chains<T: Element, R: Reducer, const N: usize, const CHAINS: usize>(
    source: Rows<'_, T>,
    rows: &mut Range<usize>,
) -> Held<T::Wide, N> {
    let mut values = [[R::identity(); N]; CHAINS];
    let mut steps = [[NO_ARGUMENT; N]; CHAINS];
    for part in source.data()[rows.start * N..rows.end * N].chunks_exact(CHAINS * N) {
        let chains = values.as_flattened_mut().iter_mut().zip(steps.as_flattened_mut());
        for ((held, step), value) in chains.zip(part) {
            R::update(held, step, value.widen(), rows.start as u32);
        }
        rows.start += CHAINS;
    }
    let mut best = [R::identity(); N];
    let mut arguments = [NO_ARGUMENT; N];
    for chain in 0..CHAINS {
        for lane in 0..N {
            let held = best[lane];
            let value = values[chain][lane];
            let label = steps[chain][lane].saturating_add(chain as u32);
            let wins_tie = !R::prefers(value, held) & (label < arguments[lane]);
            if !R::SELECTS {
                best[lane] = R::combine(held, value);
            } else if R::prefers(held, value) | wins_tie {
                (best[lane], arguments[lane]) = (value, label);
            }
        }
    }
    (best, arguments)
}

/// Rows whose spans have at least `N` columns.
#[inline(always)]
fn wide_rows<T: Element, R: Reducer, F: Term<T>, const N: usize>(
    term: F,
    runs: Runs<'_>,
    values: &mut [T::Wide],
    arguments: &mut [u32],
) {
    let width = term.source().width();
    let span = term.span();
    let batch = (BATCH_VALUES / width).max(16);
    let spare = values.len() - width;
    for (at, entries) in runs.iter().enumerate() {
        // The first batch goes to the run's own row, and any other joins it from the spare one.
        let mut start = entries.start;
        let mut row = at * width;
        loop {
            let end = entries.end.min(start + batch);
            let mut done = 0;
            let mut span_end = span;
            while done < width {
                // A span's last block steps back over columns that are done.
                let column = done.min(span_end - N);
                let held =
                    fold_block::<T, R, F, N>(term, runs, runs.first_group + at, start..end, column);
                values[row + column..][..N].copy_from_slice(&held.0);
                if R::SELECTS {
                    arguments[row + column..][..N].copy_from_slice(&held.1);
                }
                done = column + N;
                span_end += if done == span_end { span } else { 0 };
            }
            if row == spare {
                absorb_spare::<T::Wide, R>(values, arguments, at * width, width);
            }
            if end == entries.end {
                break;
            }
            (start, row) = (end, spare);
        }
    }
}

#[inline(never)]
fn absorb_spare<A: Accumulator, R: Reducer>(
    values: &mut [A],
    arguments: &mut [u32],
    row: usize,
    width: usize,
) {
    let (values, later) = values.split_at_mut(values.len() - width);
    let (arguments, labels) = arguments.split_at_mut(arguments.len().saturating_sub(width));
    let arguments = arguments.get_mut(row..).unwrap_or_default();
    absorb::<A, R>(&mut values[row..row + width], arguments, later, labels);
}

/// Reduces `N` columns of some entries.
#[inline(always)]
fn fold_block<T: Element, R: Reducer, F: Term<T>, const N: usize>(
    term: F,
    Runs { sources, labels, .. }: Runs<'_>,
    group: usize,
    entries: Range<usize>,
    column: usize,
) -> Held<T::Wide, N> {
    let mut values = [R::identity(); N];
    let mut arguments = [NO_ARGUMENT; N];
    for position in entries {
        let ahead = position + LOOKAHEAD;
        let (source, coming) = match sources {
            Some(rows) => (rows[position] as usize, rows.get(ahead).map_or(0, |&row| row as usize)),
            None => (position, ahead),
        };
        term.prefetch::<N>(coming, column);
        let label = match labels {
            Some(labels) if R::SELECTS || !F::IS_PLAIN => {
                term.prefetch_label(labels.get(ahead).copied().unwrap_or(0), column);
                labels[position]
            }
            _ => source as u32,
        };
        let terms = term.values::<N>(Entry { group, source, label }, column);
        for lane in 0..N {
            R::update(&mut values[lane], &mut arguments[lane], terms[lane], label);
        }
    }
    (values, arguments)
}
