//! Segments that are runs of consecutive rows: from pointers, or from a sorted index.

use std::ops::Range;

use super::indices::{check_order, check_pointer_counts, check_sorted, narrow_indices};
use super::{Segments, check_indices, running_totals};
use crate::error::{Error, Result};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::{Index, memory};

impl Segments<'static> {
    /// Group `i` is the rows `pointers[i]..pointers[i + 1]` of `rows` rows.
    ///
    /// # Errors
    /// [`Error::Shape`] if there is no pointer, [`Error::Index`] if one is out of range, and
    /// [`Error::Argument`] if one is below the one before.
    pub fn from_pointers<I: Index>(
        pointers: &[I],
        rows: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        Self::from_pointer_lists(pointers, pointers.len(), &[0], rows, exec)
    }

    /// Batches of `rows` rows, each of which picks one of the lists of `len` pointers.
    pub(super) fn from_pointer_lists<I: Index>(
        pointers: &[I],
        len: usize,
        list_of_batch: &[u32],
        rows: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        check_pointer_counts(len, rows)?;
        let mut offsets = memory::zeros::<u32>(pointers.len())?;
        let slots = SharedMut::new(&mut offsets);
        let chunks = Chunks::by_cost(pointers.len(), 1);
        exec::try_map(exec, chunks.count(), |chunk| {
            let range = chunks.range(chunk);
            // SAFETY: chunks do not overlap.
            let offsets = unsafe { slots.part(range.start, range.len()) };
            narrow_indices("indptr", pointers, range.clone(), rows + 1, offsets)?;
            check_order("indptr", pointers, range, len)
        })?;
        Self::from_offset_lists(offsets, len - 1, list_of_batch, rows, exec)
    }

    /// As [`Self::from_sorted_lists`], or nothing if they are not sorted.
    pub(super) fn if_sorted<I: Index>(
        index: &[I],
        len: usize,
        list_of_batch: &[u32],
        groups: usize,
        exec: &dyn Executor,
    ) -> Result<Option<Self>> {
        // A shuffled index is found out at once.
        if !index[..index.len().min(len).min(64)].is_sorted() {
            return Ok(None);
        }
        match Self::from_sorted_lists(index, len, list_of_batch, groups, exec) {
            Err(Error::Argument(_)) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Batches of `len` rows, each of which picks one of the sorted lists of `len` indices.
    pub(super) fn from_sorted_lists<I: Index>(
        index: &[I],
        len: usize,
        list_of_batch: &[u32],
        groups: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        check_row_count("rows", len)?;
        check_row_count("groups", groups.saturating_mul(list_of_batch.len().max(1)))?;
        check_sorted("index", index, len, exec)?;
        let is_inside = |key: I| (key.into() as u64) < groups as u64;
        if !index.chunks(len.max(1)).all(|list| is_inside(list[0]) && is_inside(list[len - 1])) {
            check_indices("index", index, groups, exec)?;
        }
        let lists = list_of_batch.iter().max().map_or(0, |&last| last as usize + 1);
        let mut offsets = memory::zero_rows::<u32>(lists, groups + 1)?;
        let slots = SharedMut::new(&mut offsets);
        let chunks = Chunks::by_cost(len, 1);
        let tasks = Chunks::by_cost(lists * chunks.count(), len);
        exec::for_each(exec, tasks.count(), &|task| {
            for piece in tasks.range(task) {
                let list = piece / chunks.count();
                let rows = chunks.range(piece % chunks.count());
                let keys = &index[list * len..][..len];
                // These rows start the groups after the key before them, up to their own last.
                let past = |row: usize| keys[row].into() as usize + 1;
                let first = rows.start.checked_sub(1).map_or(0, past);
                let end = if rows.end == len { groups + 1 } else { past(rows.end - 1) };
                // SAFETY: the keys ascend, so no two chunks start the same group.
                let starts = unsafe { slots.part(list * (groups + 1) + first, end - first) };
                find_starts(keys, rows, first, starts);
            }
        });
        Self::from_offset_lists(offsets, groups, list_of_batch, len, exec)
    }

    /// Joins batches that each pick a list of `groups + 1` valid offsets into their `rows` rows.
    fn from_offset_lists(
        lists: Vec<u32>,
        groups: usize,
        list_of_batch: &[u32],
        rows: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let batches = list_of_batch.len();
        check_row_count("rows", batches.saturating_mul(rows))?;
        check_row_count("groups", batches.saturating_mul(groups))?;
        if batches == 1 {
            return Ok(Self::contiguous(lists, rows));
        }
        let list = |batch| &lists[list_of_batch[batch] as usize * (groups + 1)..][..=groups];
        let covered = |batch| list(batch)[0] as usize..list(batch)[groups] as usize;
        let firsts = running_totals(exec::fill_with(exec, batches, |batch| covered(batch).len())?);
        let entries = firsts[batches];
        let tasks = Chunks::by_cost(batches, groups);
        let mut offsets = memory::zeros::<u32>(batches * groups + 1)?;
        let (last, starts) = offsets.split_last_mut().expect("there is a last offset");
        *last = entries as u32;
        exec::for_each_chunk_mut(exec, starts, tasks.size() * groups, |task, starts| {
            for (batch, starts) in tasks.range(task).zip(starts.chunks_exact_mut(groups)) {
                let list = list(batch);
                let first = firsts[batch] as u32;
                starts.iter_mut().zip(list).for_each(|(to, at)| *to = first + (at - list[0]));
            }
        });
        let mut segments = Self::contiguous(offsets, batches * rows);
        // Where batches leave rows out, the entries must name the rows that they read.
        if entries < batches * rows {
            let mut sources = memory::zeros::<u32>(entries)?;
            let slots = SharedMut::new(&mut sources);
            let tasks = Chunks::by_cost(batches, rows);
            exec::for_each(exec, tasks.count(), &|task| {
                for batch in tasks.range(task) {
                    // SAFETY: the running totals give each batch a part of its own.
                    let part = unsafe { slots.part(firsts[batch], covered(batch).len()) };
                    let pairs = part.iter_mut().zip(covered(batch));
                    pairs.for_each(|(source, row)| *source = (batch * rows + row) as u32);
                }
            });
            segments.sources = Some(sources.into());
        }
        Ok(segments)
    }
}

/// Writes, for each group from `first`, the first of `rows` whose key is not below it.
fn find_starts<I: Index>(keys: &[I], rows: Range<usize>, first: usize, starts: &mut [u32]) {
    /// From this many rows in a group, searching beats reading every key.
    const LONG_RUN: usize = 64;
    let keys = &keys[rows.clone()];
    if starts.len() * LONG_RUN <= keys.len() {
        for (group, start) in (first as i64..).zip(starts) {
            *start = (rows.start + keys.partition_point(|&key| key.into() < group)) as u32;
        }
        return;
    }
    // Going backwards leaves each group its first row, with no branch on where a run ends.
    starts.fill(rows.end as u32);
    for (row, &key) in rows.clone().zip(keys).rev() {
        if let Some(start) = starts.get_mut((key.into() as usize).wrapping_sub(first)) {
            *start = row as u32;
        }
    }
    let mut next = rows.end as u32;
    for start in starts.iter_mut().rev() {
        next = next.min(*start);
        *start = next;
    }
}
