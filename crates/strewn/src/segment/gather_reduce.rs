//! Gather-reduce: `out[group] = reduce(term(entry))` over each group's entries.

use std::ops::Range;

use super::fold::{Runs, fold};
use super::output::{Needs, Sink, Writer};
use super::reducer::{Add, Partial, with_reducer};
use super::terms::{Plain, Selected, Weighted};
use super::{Output, Reduction, Segments};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor};
use crate::{Accumulator, Element, Float, Rows, RowsMut};

/// Results are finished this many at a time, while they are in the first-level cache.
const TILE_VALUES: usize = 1024;
/// The work of one task, in values.
const TASK_VALUES: usize = 1 << 17;

/// A longer group is cut into pieces of this many entries, whose results are merged in order. That
/// shares it between threads, and keeps a long sum accurate. Narrow rows take longer pieces and
/// very wide ones shorter, so that a piece is worth a task.
fn piece_len(width: usize) -> usize {
    (Chunks::GRAIN / width).max(1024).min((2 * TASK_VALUES / width).max(32))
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
    let writer = &mut writer(source, segments, reduction, !T::IS_FLOAT, output)?;
    with_reducer!(writer.needs.rule, T::IS_FLOAT, R => {
        walk(segments, &|runs, partial| fold::<T, R, _>(Plain(source), runs, partial), writer, exec)
    })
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
    let width = source.width();
    let runs = weights.width();
    weights.expect_shape("the weight", segments.label_count, runs)?;
    ensure!(
        width.is_multiple_of(runs),
        Shape,
        "the weight has {runs} columns, which do not divide the source's {width}"
    );
    let writer = &mut writer(source, segments, reduction, true, output)?;
    with_reducer!(writer.needs.rule, false, R => if runs == width {
        let term = Weighted::<T, true> { source, weights, span: width };
        walk(segments, &|runs, partial| fold::<T, R, _>(term, runs, partial), writer, exec)
    } else {
        let term = Weighted::<T, false> { source, weights, span: width / runs };
        walk(segments, &|runs, partial| fold::<T, R, _>(term, runs, partial), writer, exec)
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
    let writer = &mut writer(source, segments, Reduction::Sum, false, Output::new(out))?;
    let term = Selected { source, arguments };
    walk(segments, &|runs, partial| fold::<T, Add, _>(term, runs, partial), writer, exec)
}

fn writer<'a, T: Element>(
    source: Rows<'_, T>,
    segments: &Segments<'_>,
    reduction: Reduction,
    selects: bool,
    output: Output<'a, T>,
) -> Result<Writer<'a, T>> {
    source.expect_shape("the source", segments.source_rows, source.width())?;
    Writer::new(output, reduction, selects, segments.groups(), source.width(), segments.label_count)
}

/// [`fold`] for one term and reducer.
pub(super) type Fold<'a, A> = &'a (dyn Fn(Runs<'_>, &mut Partial<A>) + Sync);

/// Shares the groups between tasks, each of which folds its own and finishes them.
#[inline(never)]
pub(super) fn walk<A: Accumulator>(
    segments: &Segments<'_>,
    fold: Fold<'_, A>,
    sink: &mut dyn Sink<A>,
    exec: &dyn Executor,
) -> Result<()> {
    let needs = sink.needs();
    if needs.width == 0 {
        return Ok(());
    }
    let walk = Walk { segments, fold, sink, needs };
    let cuts = balanced_cuts(segments, TASK_VALUES / needs.width.max(8));
    // SAFETY: the cuts ascend, so a group belongs to one task.
    let short = |task: usize| unsafe { walk.short(cuts[task]..cuts[task + 1]) };
    let long = exec::try_map(exec, cuts.len() - 1, short)?;
    walk.long(&long.concat(), exec)
}

struct Walk<'a, A> {
    segments: &'a Segments<'a>,
    fold: Fold<'a, A>,
    sink: &'a dyn Sink<A>,
    needs: Needs,
}

impl<A: Accumulator> Walk<'_, A> {
    fn fold(&self, first_group: usize, offsets: &[u32], partial: &mut Partial<A>) {
        let sources = self.segments.sources.as_deref();
        let labels = self.segments.labels.as_deref();
        (self.fold)(Runs { first_group, offsets, sources, labels }, partial);
    }

    /// Finishes those of `groups` that are short, and lists the others.
    ///
    /// # Safety
    /// No other task may have these groups.
    unsafe fn short(&self, mut groups: Range<usize>) -> Result<Vec<usize>> {
        let Needs { rule, width, .. } = self.needs;
        let tile = (TILE_VALUES / width).clamp(1, groups.len());
        let longest = piece_len(width) as u32;
        let mut partial = Partial::new(rule, tile + 1, width)?;
        let mut counts = Vec::new();
        let mut long = Vec::new();
        while !groups.is_empty() {
            let mut offsets =
                &self.segments.offsets[groups.start..=groups.end.min(groups.start + tile)];
            if offsets[offsets.len() - 1] - offsets[0] > longest
                && let Some(at) = offsets.windows(2).position(|ends| ends[1] - ends[0] > longest)
            {
                if at == 0 {
                    long.extend(groups.next());
                    continue;
                }
                offsets = &offsets[..=at];
            }
            let len = offsets.len() - 1;
            if self.needs.empty_groups || offsets[len] > offsets[0] {
                self.fold(groups.start, offsets, &mut partial);
                counts.clear();
                if self.needs.counts {
                    counts.extend(offsets[1..].iter().zip(offsets).map(|(end, start)| end - start));
                }
                // SAFETY: the caller's promise.
                unsafe { self.sink.write(groups.start..groups.start + len, &counts, &mut partial) };
            }
            groups.start += len;
        }
        Ok(long)
    }

    fn long(self, groups: &[usize], exec: &dyn Executor) -> Result<()> {
        let Needs { rule, width, .. } = self.needs;
        let size = piece_len(width);
        let mut pieces = Vec::new();
        for &group in groups {
            let entries = self.segments.entries(group);
            let ends = |start: usize| [start as u32, entries.end.min(start + size) as u32];
            pieces.extend(entries.clone().step_by(size).map(|start| (group, ends(start))));
        }
        let partials = exec::try_map(exec, pieces.len(), |piece| {
            let mut partial = Partial::new(rule, 2, width)?;
            let (group, ends) = pieces[piece];
            self.fold(group, &ends, &mut partial);
            Ok(partial)
        })?;
        let mut rest = &mut { partials }[..];
        for &group in groups {
            let count = self.segments.entries(group).len();
            let own = rest.split_off_mut(..count.div_ceil(size)).expect("each piece has a result");
            // Merging in pairs keeps the error of a long sum logarithmic.
            for stride in (0..own.len().next_power_of_two().ilog2()).map(|level| 1 << level) {
                for pair in own.chunks_mut(2 * stride).filter(|pair| pair.len() > stride) {
                    let (earlier, later) = pair.split_at_mut(stride);
                    earlier[0].absorb(&later[0], 0);
                }
            }
            // SAFETY: no task is running.
            unsafe { self.sink.write(group..group + 1, &[count as u32], &mut own[0]) };
        }
        Ok(())
    }
}

/// Cuts the groups into runs that each hold about `size` entries and groups together.
fn balanced_cuts(segments: &Segments<'_>, size: usize) -> Vec<usize> {
    let offsets = &segments.offsets[..];
    let groups = segments.groups();
    let cost = |group: usize| (offsets[group] - offsets[0]) as usize + group;
    let chunks = Chunks::of_size(cost(groups), size);
    let mut cuts = vec![0];
    for chunk in 0..chunks.count() {
        let mut low = cuts[cuts.len() - 1];
        let mut high = groups;
        while low < high {
            let middle = low.midpoint(high);
            if cost(middle) < chunks.range(chunk).end { low = middle + 1 } else { high = middle }
        }
        cuts.push(low);
    }
    cuts.dedup();
    cuts
}
