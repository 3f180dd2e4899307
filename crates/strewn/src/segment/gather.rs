//! Copies each group's row to the rows that belong to it.

use std::ops::Range;

use bytemuck::Pod;

use super::{Keys, Segments};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::simd::prefetch_row;
use crate::{Result, Rows, RowsMut};

/// How many rows ahead the source is prefetched.
const LOOKAHEAD: usize = 12;

/// Calls a copying function with the size of a row, as a constant if it is small: that turns each
/// copy into a move or two.
macro_rules! with_size {
    ($bytes:expr, $copy:ident($($argument:expr),+)) => {
        with_size!($bytes, $copy($($argument),+), 1 2 4 8 12 16 24 32)
    };
    ($bytes:expr, $copy:ident $arguments:tt, $($size:literal)+) => {
        match $bytes {
            $($size => with_size!(@ $copy, $size, $arguments),)+
            bytes => with_size!(@ $copy, bytes, $arguments),
        }
    };
    (@ $copy:ident, $size:expr, ($($argument:expr),+)) => {
        $copy($size, $($argument),+)
    };
}

/// Writes `out[i] = source[key of i]`: the transpose of a sum by [`scatter`](super::scatter).
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn gather<T: Pod>(
    source: Rows<'_, T>,
    keys: &Keys,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    source.expect_shape("the source", keys.groups(), source.width())?;
    out.as_rows().expect_shape("the output", keys.rows(), source.width())?;
    let bytes = source.width().saturating_mul(size_of::<T>());
    if bytes > 0 && keys.rows() > 0 {
        let from = bytemuck::cast_slice(source.data());
        let to = bytemuck::cast_slice_mut(out.into_data());
        gather_bytes(from, bytes, keys, to, exec);
    }
    Ok(())
}

fn gather_bytes(source: &[u8], bytes: usize, keys: &Keys, out: &mut [u8], exec: &dyn Executor) {
    let chunks = Chunks::by_cost(keys.rows(), bytes / 16);
    exec::for_each_chunk_mut(exec, out, chunks.size() * bytes, |chunk, out| {
        copy_keyed_rows(source, bytes, keys, chunks.range(chunk), out);
    });
}

/// Fills `out` with the groups' rows, of `bytes` each, that these rows belong to.
pub(super) fn copy_keyed_rows(
    source: &[u8],
    bytes: usize,
    keys: &Keys,
    rows: Range<usize>,
    out: &mut [u8],
) {
    keys.visit(rows.clone(), |row, keys, first_group| {
        let from = &source[first_group * bytes..];
        let to = &mut out[(row - rows.start) * bytes..];
        with_size!(bytes, copy_rows(from, keys, to));
    });
}

#[inline(always)]
fn copy_rows(bytes: usize, source: &[u8], keys: &[u32], out: &mut [u8]) {
    for (at, (row, &key)) in out.chunks_exact_mut(bytes).zip(keys).enumerate() {
        if let Some(&coming) = keys.get(at + LOOKAHEAD).filter(|_| bytes > 32) {
            prefetch_row(source.as_ptr().wrapping_add(coming as usize * bytes), bytes.min(512));
        }
        row.copy_from_slice(&source[key as usize * bytes..][..bytes]);
    }
}

/// As [`gather`], for segments that are each a run of rows. Rows in none become zero if it
/// `clears`, and are otherwise left as they are.
///
/// # Safety
/// Each group's rows must be consecutive, and no row may be in two groups.
pub(super) unsafe fn gather_runs<T: Pod>(
    source: Rows<'_, T>,
    runs: &Segments<'_>,
    clears: bool,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    out.as_rows().expect_shape("the output", runs.source_rows, source.width())?;
    let bytes = source.width().saturating_mul(size_of::<T>());
    if bytes > 0 {
        let from = bytemuck::cast_slice(source.data());
        let to = bytemuck::cast_slice_mut(out.into_data());
        if clears && runs.all_entries().len() < runs.source_rows {
            clear(to, exec);
        }
        // SAFETY: the caller's promise.
        unsafe { gather_run_bytes(from, bytes, runs, to, exec) };
    }
    Ok(())
}

/// # Safety
/// As for [`gather_runs`].
unsafe fn gather_run_bytes(
    source: &[u8],
    bytes: usize,
    runs: &Segments<'_>,
    out: &mut [u8],
    exec: &dyn Executor,
) {
    let all = runs.all_entries();
    let out = SharedMut::new(out);
    let chunks = Chunks::by_cost(all.len(), bytes / 16);
    exec::for_each(exec, chunks.count(), &|chunk| {
        let Range { start, end } = chunks.range(chunk);
        let entries = all.start + start..all.start + end;
        // SAFETY: the caller's promise, and an entry belongs to one chunk.
        unsafe { with_size!(bytes, repeat_rows(source, runs, entries, &out)) };
    });
}

/// # Safety
/// As for [`gather_runs`], and no other task may have these entries.
#[inline(always)]
unsafe fn repeat_rows(
    bytes: usize,
    source: &[u8],
    runs: &Segments<'_>,
    entries: Range<usize>,
    out: &SharedMut<'_, u8>,
) {
    let ends = &runs.offsets[1..];
    let sources = runs.sources.as_deref();
    let first_group = ends.partition_point(|&end| end as usize <= entries.start);
    let mut start = entries.start;
    for (from, &end) in source[first_group * bytes..].chunks_exact(bytes).zip(&ends[first_group..])
    {
        let end = entries.end.min(end as usize);
        let row = sources.map_or(start, |sources| sources[start] as usize);
        // SAFETY: the caller's promise.
        let rows = unsafe { out.part(row * bytes, (end - start) * bytes) };
        rows.chunks_exact_mut(bytes).for_each(|to| to.copy_from_slice(from));
        if end == entries.end {
            break;
        }
        start = end;
    }
}

/// Fills a buffer with zeros, in parallel: a fresh one pays for its pages here.
pub(super) fn clear(bytes: &mut [u8], exec: &dyn Executor) {
    /// The size of a huge page, so that threads seldom wait for each other's faults.
    const TASK_BYTES: usize = 2 << 20;
    exec::for_each_chunk_mut(exec, bytes, TASK_BYTES, |_, part| part.fill(0));
}
