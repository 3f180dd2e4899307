//! Indices that are known to be in range.

use std::borrow::Cow;
use std::ops::Range;

use super::indices::narrow_indices;
use crate::exec::{self, Chunks, Executor};
use crate::rows::check_row_count;
use crate::{Index, Result};

/// The group of each row.
///
/// The rows may come in several *batches* of one length, each with groups of its own; batches can
/// share a list of keys.
#[derive(Debug, Clone)]
pub struct Keys {
    /// The distinct lists, one after another.
    pub(super) lists: Vec<u32>,
    /// Which list each batch uses.
    pub(super) list_of_batch: Vec<u32>,
    /// Rows in a batch.
    pub(super) len: usize,
    /// Groups in a batch. Every key is below it.
    pub(super) groups: usize,
}

impl Keys {
    /// Row `i` belongs to group `index[i]` of `groups`.
    ///
    /// # Errors
    /// [`Error::Index`](crate::Error::Index) for the first index out of range, and
    /// [`Error::Overflow`](crate::Error::Overflow) if there are more than
    /// [`MAX_ROWS`](crate::MAX_ROWS) rows or groups.
    pub fn new<I: Index>(index: &[I], groups: usize, exec: &dyn Executor) -> Result<Self> {
        Self::named("index", index, groups, exec)
    }

    /// As [`Keys::new`], with the name that an error gives the index.
    ///
    /// # Errors
    /// As for [`Keys::new`].
    pub fn named<I: Index>(
        name: &'static str,
        index: &[I],
        groups: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        check_row_count("indices", index.len())?;
        check_row_count("groups", groups)?;
        let mut lists = crate::memory::zeros::<u32>(index.len())?;
        let slots = exec::SharedMut::new(&mut lists);
        let chunks = Chunks::by_cost(index.len(), 1);
        exec::try_map(exec, chunks.count(), |chunk| {
            let range = chunks.range(chunk);
            // SAFETY: chunks do not overlap.
            let keys = unsafe { slots.part(range.start, range.len()) };
            narrow_indices(name, index, range, groups, keys)
        })?;
        Ok(Self { lists, list_of_batch: vec![0], len: index.len(), groups })
    }

    pub(super) fn within_limits(self) -> Result<Self> {
        check_row_count("rows", self.batches().saturating_mul(self.len))?;
        check_row_count("groups", self.batches().saturating_mul(self.groups))?;
        Ok(self)
    }

    /// The groups that have rows, and keys into that list.
    pub(super) fn compacted(&self, exec: &dyn Executor) -> Result<(Vec<u32>, Self)> {
        let flat = self.flat(exec)?;
        let mut used = crate::memory::copied(&flat)?;
        used.sort_unstable();
        used.dedup();
        let rank = |row: usize| used.partition_point(|&group| group < flat[row]) as u32;
        let lists = exec::fill_with(exec, flat.len(), rank)?;
        let groups = used.len();
        Ok((used, Self { lists, list_of_batch: vec![0], len: flat.len(), groups }))
    }

    /// The number of rows, over all batches.
    pub fn rows(&self) -> usize {
        self.batches() * self.len
    }

    /// The number of groups, over all batches.
    pub fn groups(&self) -> usize {
        self.batches() * self.groups
    }

    pub(super) fn batches(&self) -> usize {
        self.list_of_batch.len()
    }

    #[inline(always)]
    pub(super) fn of_batch(&self, batch: usize) -> &[u32] {
        &self.lists[self.list_of_batch[batch] as usize * self.len..][..self.len]
    }

    /// Calls `visit(first row, keys, first group)` on the part of each batch that is in `rows`.
    #[inline(always)]
    pub(super) fn visit(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[u32], usize)) {
        let mut row = rows.start;
        let mut batch = rows.start / self.len.max(1);
        while row < rows.end {
            let first = batch * self.len;
            let keys = &self.of_batch(batch)[row - first..self.len.min(rows.end - first)];
            visit(row, keys, batch * self.groups);
            (row, batch) = (row + keys.len(), batch + 1);
        }
    }

    /// The group of each row, numbered over all batches.
    pub(super) fn flat(&self, exec: &dyn Executor) -> Result<Cow<'_, [u32]>> {
        if self.batches() == 1 {
            return Ok(self.of_batch(0).into());
        }
        let mut flat = crate::memory::zeros(self.rows())?;
        exec::for_each_chunk_mut(exec, &mut flat, Chunks::GRAIN, |chunk, flat| {
            let start = chunk * Chunks::GRAIN;
            self.visit(start..start + flat.len(), |row, keys, first_group| {
                let flat = flat[row - start..].iter_mut();
                flat.zip(keys).for_each(|(flat, key)| *flat = first_group as u32 + key);
            });
        });
        Ok(flat.into())
    }
}
