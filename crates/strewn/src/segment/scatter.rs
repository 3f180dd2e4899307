//! Reductions by key, in any order.

use super::fold::fold;
use super::gather_reduce::walk;
use super::key_source::{KeySource, Sizes};
use super::output::Writer;
use super::privatized::{CACHED_BYTES, add, reduce_privatized};
use super::reducer::{Reducer, with_reducer};
use super::terms::{Plain, Term};
use super::{Keys, Output, Reduction, Segments};
use crate::exec::{Chunks, Executor};
use crate::{Element, Result, Rows, RowsMut, memory};

/// Up to this many bytes in a row, grouping the rows costs more than reducing them.
const NARROW_BYTES: usize = 32;
/// Rows up to three times as long also gain, if the output has no more bytes than this and so
/// stays in the shared cache.
const SHARED_CACHE_BYTES: usize = 1 << 22;
/// Up to this many values, the whole call is too short to share between threads.
const TINY_VALUES: usize = 1 << 16;
/// The values that make a private copy of the output worth merging.
const CHUNK_VALUES: usize = 1 << 17;
const MAX_PARTIALS: usize = 64;

/// Reduces the rows of `source` that share a key into that row of `output`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn scatter<T: Element>(
    source: Rows<'_, T>,
    keys: &Keys,
    reduction: Reduction,
    output: Output<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    scatter_by(source, keys, reduction, output, exec)
}

pub(super) fn scatter_by<T: Element>(
    source: Rows<'_, T>,
    keys: &dyn KeySource,
    reduction: Reduction,
    output: Output<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let Sizes { len, groups, .. } = keys.sizes();
    let width = source.width();
    if !output.accumulate || output.arguments.is_some() || groups / 64 <= len {
        let strategy = Strategy::choose(keys, width, size_of::<T::Wide>(), exec)?;
        return strategy.reduce(source, reduction, output, exec);
    }
    // Few rows join a large output, so work on a copy of only the groups that they reach.
    output.values.as_rows().expect_shape("the output", keys.sizes().all_groups(), width)?;
    let (reached, keys) = keys.checked(exec)?.compacted(exec)?;
    let out = output.values.into_data();
    let mut held = memory::zero_rows(reached.len(), width)?;
    let places =
        reached.iter().map(|&group| group as usize * width).zip((0..).step_by(width.max(1)));
    places
        .clone()
        .for_each(|(far, near)| held[near..][..width].copy_from_slice(&out[far..][..width]));
    let values = RowsMut::new(&mut held, reached.len(), width)?;
    scatter_by(source, &keys, reduction, Output { values, arguments: None, ..output }, exec)?;
    places.for_each(|(far, near)| out[far..][..width].copy_from_slice(&held[near..][..width]));
    Ok(())
}

/// How keyed rows reach their groups. The choice depends on the data alone, so the bits do too.
pub(super) enum Strategy<'a> {
    /// Each chunk of a batch's rows is added, in order, to a private copy of its output.
    Direct(&'a dyn KeySource, Chunks),
    /// The rows are grouped, and each group gathers its own.
    Grouped(Segments<'a>),
}

impl<'a> Strategy<'a> {
    /// The strategy for rows of `width` values, whose results take `bytes` each.
    pub(super) fn choose(
        keys: &'a dyn KeySource,
        width: usize,
        bytes: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let Sizes { batches, len, groups } = keys.sizes();
        let grouped = || Segments::from_keys(&*keys.checked(exec)?, exec).map(Self::Grouped);
        if width == 0 || groups == 0 {
            return grouped();
        }
        // A private copy must be much smaller than the rows that it takes, though two pay sooner.
        let affordable = (len / groups / 16).max(2 * usize::from(len >= groups));
        let useful = len / (CHUNK_VALUES / width.max(8)).max(16);
        let most = MAX_PARTIALS.div_ceil(batches.max(1)).min(affordable).min(useful);
        let copies = 1 << most.max(1).ilog2();
        let direct = Self::Direct(keys, Chunks::at_most(len, copies));
        if (batches * (len + groups)).saturating_mul(width) <= TINY_VALUES {
            return Ok(direct);
        }
        // Finding the runs of sorted keys pays unless they are both short and narrow.
        let row_bytes = width.saturating_mul(bytes);
        let is_narrow = row_bytes <= NARROW_BYTES;
        if (!is_narrow || len / 32 >= groups)
            && let Some(runs) = keys.runs(exec)?
        {
            return Ok(Self::Grouped(runs));
        }
        let out_bytes = groups.saturating_mul(row_bytes);
        let is_near = row_bytes <= 3 * NARROW_BYTES && out_bytes <= SHARED_CACHE_BYTES;
        let is_shared = len.saturating_mul(width) <= 2 * CHUNK_VALUES || copies > 1;
        let is_cached = out_bytes <= CACHED_BYTES && is_shared;
        if is_narrow || is_near || is_cached { Ok(direct) } else { grouped() }
    }

    pub(super) fn reduce<T: Element>(
        &self,
        source: Rows<'_, T>,
        reduction: Reduction,
        output: Output<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let writer = &mut self.writer(source, reduction, output)?;
        with_reducer!(writer.needs.rule, T::IS_FLOAT, R => self.run::<T, R>(Plain(source), writer, exec))
    }

    pub(super) fn writer<'b, T: Element>(
        &self,
        source: Rows<'_, T>,
        reduction: Reduction,
        output: Output<'b, T>,
    ) -> Result<Writer<'b, T>> {
        let (rows, groups) = match self {
            Self::Direct(keys, _) => (keys.sizes().all_rows(), keys.sizes().all_groups()),
            Self::Grouped(segments) => (segments.source_rows(), segments.groups()),
        };
        source.expect_shape("the source", rows, source.width())?;
        Writer::new(output, reduction, !T::IS_FLOAT, groups, source.width(), rows)
    }

    pub(super) fn run<T: Element, R: Reducer>(
        &self,
        term: impl Term<T>,
        writer: &mut Writer<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        match self {
            Self::Direct(keys, chunks) => reduce_privatized(
                *keys,
                *chunks,
                &|rows, partial| add::<T, R, _>(term, rows, partial),
                writer,
                exec,
            ),
            Self::Grouped(segments) => {
                walk(segments, &|runs, partial| fold::<T, R, _>(term, runs, partial), writer, exec)
            }
        }
    }
}
