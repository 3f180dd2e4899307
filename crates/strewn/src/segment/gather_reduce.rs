//! Gather-reduce: `out[group] = reduce(term(entry))` over each group's entries.

use std::marker::PhantomData;
use std::ops::Range;

use super::reducer::{Add, NO_ARGUMENT, Partial, Reducer, Writer, with_reducer};
use super::terms::{Entry, Plain, Selected, Term, Weighted};
use super::{Output, Reduction, Segments};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor};
use crate::simd::vectorized;
use crate::{Element, Float, Rows, RowsMut};

/// Entries whose rows stay in the first-level cache while each block of columns passes over them.
const BATCH: usize = 32;
/// How many entries ahead rows are prefetched.
const LOOKAHEAD: usize = 12;
/// The work of one task, in values.
const TASK_VALUES: usize = 1 << 17;

/// A longer group is cut into pieces of this many entries, whose results are merged in order. That
/// shares it between threads, and keeps a long sum accurate. Narrow rows take longer pieces and
/// very wide ones shorter, so that a piece is worth a task.
fn piece_len(width: usize) -> usize {
    (Chunks::GRAIN / width).max(1024).min((2 * TASK_VALUES / width).max(BATCH))
}

/// Reduces the rows of `source` that each group reads into one row of `output`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn reduce<T: Element>(
    source: Rows<'_, T>,
    segments: &Segments<'_>,
    reduction: Reduction,
    output: Output<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    with_reducer!(reduction, R => run::<T, R>(Plain(source), segments, reduction, output, exec))
}

/// As [`reduce`], with each row first multiplied by the row of `weights` that its label picks. That
/// row has one weight for each equal run of the source's columns: one in all, one for each
/// attention head, or one for each column.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn reduce_weighted<T: Float>(
    source: Rows<'_, T>,
    weights: Rows<'_, T>,
    segments: &Segments<'_>,
    reduction: Reduction,
    output: Output<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let (width, runs) = (source.width(), weights.width());
    weights.expect_shape("the weight", segments.label_count, runs)?;
    ensure!(
        width.is_multiple_of(runs),
        Shape,
        "the weight has {runs} columns, which do not divide the source's {width}"
    );
    with_reducer!(reduction, R => if runs == width {
        let term = Weighted::<T, true> { source, weights, span: width };
        run::<T, R>(term, segments, reduction, output, exec)
    } else {
        let term = Weighted::<T, false> { source, weights, span: width / runs };
        run::<T, R>(term, segments, reduction, output, exec)
    })
}

/// Sums only the values whose argument is their entry's label. On the transposed plan, this is the
/// gradient of a minimum or maximum.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn sum_selected<T: Float>(
    source: Rows<'_, T>,
    arguments: Rows<'_, i64>,
    segments: &Segments<'_>,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    arguments.expect_shape("the arguments", source.rows(), source.width())?;
    run::<T, Add>(Selected { source, arguments }, segments, Reduction::Sum, Output::new(out), exec)
}

pub(super) fn run<T: Element, R: Reducer>(
    term: impl Term<T>,
    segments: &Segments<'_>,
    reduction: Reduction,
    output: Output<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let width = term.source().width();
    term.source().expect_shape("the source", segments.source_rows, width)?;
    let writer = Writer::new(output, reduction, [segments.groups(), width, segments.label_count])?;
    if width == 0 {
        return Ok(());
    }
    let (sources, labels) = (segments.sources.as_deref(), segments.labels.as_deref());
    Walk::<T, R, _> { term, segments, sources, labels, writer, reducer: PhantomData }.run(exec)
}

struct Walk<'a, T, R, F> {
    term: F,
    segments: &'a Segments<'a>,
    sources: Option<&'a [u32]>,
    labels: Option<&'a [u32]>,
    writer: Writer<'a, T>,
    reducer: PhantomData<fn() -> R>,
}

/// What a task does with the sums that it holds in registers.
enum Job<'a> {
    /// Finish each of these groups that is short, and list the others.
    Groups(Range<usize>, &'a mut Vec<usize>),
    /// Reduce these entries of a long group.
    Piece(usize, Range<usize>),
}

impl<T: Element, R: Reducer, F: Term<T>> Walk<'_, T, R, F> {
    fn run(&self, exec: &dyn Executor) -> Result<()> {
        let width = self.writer.width;
        let cuts = balanced_cuts(self.segments, TASK_VALUES / width.max(8));
        let long = exec::try_map(exec, cuts.len() - 1, |task| {
            let (mut row, mut long) = (Partial::new::<R>(1, width)?, Vec::new());
            self.dispatch(Job::Groups(cuts[task]..cuts[task + 1], &mut long), &mut row);
            Ok(long)
        })?;
        self.run_long(&long.concat(), exec)
    }

    fn run_long(&self, groups: &[usize], exec: &dyn Executor) -> Result<()> {
        let width = self.writer.width;
        let size = piece_len(width);
        let mut pieces = Vec::new();
        for &group in groups {
            let entries = self.segments.entries(group);
            let starts = entries.clone().step_by(size);
            pieces.extend(starts.map(|start| (group, start..entries.end.min(start + size))));
        }
        let partials = exec::try_map(exec, pieces.len(), |piece| {
            let (mut row, (group, entries)) = (Partial::new::<R>(1, width)?, pieces[piece].clone());
            self.dispatch(Job::Piece(group, entries), &mut row);
            Ok(row)
        })?;
        let mut partials = partials.into_iter();
        for &group in groups {
            let count = self.segments.entries(group).len();
            let mut level: Vec<_> = partials.by_ref().take(count.div_ceil(size)).collect();
            // Merging in pairs keeps the error of a long sum logarithmic.
            while level.len() > 1 {
                let mut rest = level.into_iter();
                let merged = std::iter::from_fn(|| {
                    let mut earlier = rest.next()?;
                    rest.next().inspect(|later| earlier.absorb::<R>(later, 0));
                    Some(earlier)
                });
                level = merged.collect();
            }
            // SAFETY: no task is running.
            unsafe { self.writer.write::<R>(group * width, count, &level[0], 0, width) };
        }
        Ok(())
    }

    /// Picks how many columns are held in registers at once.
    fn dispatch(&self, job: Job<'_>, row: &mut Partial<T::Wide>) {
        macro_rules! with_block {
            ($columns:expr, $whole_row:expr) => {
                vectorized(
                    #[inline(always)]
                    || self.work::<$columns, $whole_row>(job, row),
                )
            };
        }
        let span = self.term.span();
        if const { F::IS_PLAIN } && span == 1 {
            with_block!(1, true);
        } else if const { F::IS_PLAIN && T::IS_FLOAT && size_of::<T>() == 4 } {
            match span {
                2 => with_block!(2, true),
                3 => with_block!(3, true),
                4..8 => with_block!(4, false),
                8..16 => with_block!(8, false),
                16..32 => with_block!(16, false),
                _ => with_block!(32, false),
            }
        } else if const { T::IS_FLOAT } {
            match span {
                ..8 => with_block!(1, false),
                32.. if const { !R::SELECTS && size_of::<T>() == 4 } => with_block!(32, false),
                _ => with_block!(8, false),
            }
        } else if span < 8 {
            self.work::<1, false>(job, row);
        } else {
            self.work::<8, false>(job, row);
        }
    }

    #[inline(always)]
    fn work<const N: usize, const WHOLE_ROW: bool>(
        &self,
        job: Job<'_>,
        row: &mut Partial<T::Wide>,
    ) {
        let width = if WHOLE_ROW { N } else { self.writer.width };
        let (groups, piece, mut long) = match job {
            Job::Groups(groups, long) => (groups, None, Some(long)),
            Job::Piece(group, entries) => (group..group + 1, Some(entries), None),
        };
        let (longest, skips_empty) = (piece_len(width), self.writer.skips_empty());
        for group in groups {
            let entries = piece.clone().unwrap_or_else(|| self.segments.entries(group));
            let count = entries.len();
            if count == 0 && skips_empty {
                continue;
            }
            if let Some(long) = long.as_mut().filter(|_| count > longest) {
                long.push(group);
                continue;
            }
            if WHOLE_ROW {
                self.fold_whole_rows::<N>(group, entries, row);
            } else {
                self.fold_blocks::<N>(group, entries, row);
            }
            if piece.is_none() {
                // SAFETY: a group belongs to one task.
                unsafe { self.writer.write::<R>(group * width, count, row, 0, width) };
            }
        }
    }

    /// Narrow rows of the plain term.
    #[inline(always)]
    fn fold_whole_rows<const N: usize>(
        &self,
        group: usize,
        mut entries: Range<usize>,
        row: &mut Partial<T::Wide>,
    ) {
        let mut held = ([R::identity(); N], [NO_ARGUMENT; N]);
        if self.sources.is_none() && entries.len() >= 64 {
            let source = self.term.source();
            held = match N {
                1 => fold_in_chains::<T, R, N, 32>(source, &mut entries),
                _ => fold_in_chains::<T, R, N, 8>(source, &mut entries),
            };
        }
        self.fold(group, entries, 0, &mut held);
        store::<T, R, N>(row, 0, 0, held);
    }

    #[inline(always)]
    fn fold_blocks<const N: usize>(
        &self,
        group: usize,
        entries: Range<usize>,
        row: &mut Partial<T::Wide>,
    ) {
        let (width, span) = (self.writer.width, self.term.span());
        let mut start = entries.start;
        loop {
            let batch = start..entries.end.min(start + BATCH);
            let (mut done, mut span_end) = (0, span);
            while done < width {
                // A span's last block steps back over columns that are done, and is not kept there.
                let column = done.min(span_end - N);
                let mut held = ([R::identity(); N], [NO_ARGUMENT; N]);
                if start > entries.start {
                    held.0.copy_from_slice(&row.values[column..column + N]);
                    if R::SELECTS {
                        held.1.copy_from_slice(&row.arguments[column..column + N]);
                    }
                }
                self.fold(group, batch.clone(), column, &mut held);
                let stale = if start > entries.start { done - column } else { 0 };
                if stale == 0 {
                    store::<T, R, N>(row, column, 0, held);
                } else {
                    store::<T, R, N>(row, column, stale, held);
                }
                done = column + N;
                span_end += if done == span_end { span } else { 0 };
            }
            start = batch.end;
            if start == entries.end {
                break;
            }
        }
    }

    #[inline(always)]
    fn fold<const N: usize>(
        &self,
        group: usize,
        entries: Range<usize>,
        column: usize,
        (values, arguments): &mut ([T::Wide; N], [u32; N]),
    ) {
        let ahead = self.sources.filter(|_| column == 0).unwrap_or_default();
        for position in entries {
            if let Some(&coming) = ahead.get(position + LOOKAHEAD) {
                self.term.prefetch(coming as usize);
            }
            let source = self.sources.map_or(position, |sources| sources[position] as usize);
            let label = self.labels.map_or(source as u32, |labels| labels[position]);
            let terms = self.term.values::<N>(Entry { group, source, label }, column);
            for lane in 0..N {
                R::update(&mut values[lane], &mut arguments[lane], terms[lane], label);
            }
        }
    }
}

/// Reduces all but the last few of `rows`, which remain. Consecutive rows go through `CHAINS`
/// independent results, which fills vectors and hides the latency of each step.
#[inline(always)]
fn fold_in_chains<T: Element, R: Reducer, const N: usize, const CHAINS: usize>(
    source: Rows<'_, T>,
    rows: &mut Range<usize>,
) -> ([T::Wide; N], [u32; N]) {
    let (mut values, mut steps) = ([[R::identity(); N]; CHAINS], [[NO_ARGUMENT; N]; CHAINS]);
    for part in source.data()[rows.start * N..rows.end * N].chunks_exact(CHAINS * N) {
        let chains = values.as_flattened_mut().iter_mut().zip(steps.as_flattened_mut());
        for ((held, step), value) in chains.zip(part) {
            R::update(held, step, value.widen(), rows.start as u32);
        }
        rows.start += CHAINS;
    }
    let (mut best, mut arguments) = ([R::identity(); N], [NO_ARGUMENT; N]);
    for chain in 0..CHAINS {
        for lane in 0..N {
            let (held, value) = (best[lane], values[chain][lane]);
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

#[inline(always)]
fn store<T: Element, R: Reducer, const N: usize>(
    row: &mut Partial<T::Wide>,
    column: usize,
    skipped: usize,
    (values, arguments): ([T::Wide; N], [u32; N]),
) {
    row.values[column + skipped..column + N].copy_from_slice(&values[skipped..]);
    if R::SELECTS {
        row.arguments[column + skipped..column + N].copy_from_slice(&arguments[skipped..]);
    }
}

/// Cuts the groups into runs that each hold about `size` entries and groups together.
fn balanced_cuts(segments: &Segments<'_>, size: usize) -> Vec<usize> {
    let (offsets, groups) = (&segments.offsets[..], segments.groups());
    let cost = |group: usize| (offsets[group] - offsets[0]) as usize + group;
    let chunks = Chunks::of_size(cost(groups), size);
    let mut cuts = vec![0];
    for chunk in 0..chunks.count() {
        let (mut low, mut high) = (cuts[cuts.len() - 1], groups);
        while low < high {
            let middle = low.midpoint(high);
            if cost(middle) < chunks.range(chunk).end { low = middle + 1 } else { high = middle }
        }
        cuts.push(low);
    }
    cuts.dedup();
    cuts
}
