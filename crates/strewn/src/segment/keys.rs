//! Indices that are known to be in range.

use std::ops::Range;

use crate::exec::{self, Chunks, Executor};
use crate::rows::check_row_count;
use crate::simd::vectorized;
use crate::{Error, Index, Result};

/// Refuses the first index that is not in `0..len`.
pub(crate) fn check_indices<I: Index>(
    name: &'static str,
    indices: &[I],
    len: usize,
    exec: &dyn Executor,
) -> Result<()> {
    let chunks = Chunks::of_size(indices.len(), 4 * Chunks::GRAIN);
    let check = |chunk| check_range(name, indices, chunks.range(chunk), len);
    exec::try_map(exec, chunks.count(), check).map(drop)
}

pub(super) fn check_range<I: Index>(
    name: &'static str,
    indices: &[I],
    range: Range<usize>,
    len: usize,
) -> Result<()> {
    let is_outside = |index: &I| (*index).into() as u64 >= len as u64;
    let part = &indices[range.clone()];
    let any_outside = vectorized(
        #[inline(always)]
        || part.iter().fold(false, |any, index| any | is_outside(index)),
    );
    match any_outside.then(|| part.iter().position(is_outside)).flatten() {
        None => Ok(()),
        Some(at) => {
            Err(Error::Index { name, position: range.start + at, value: part[at].into(), len })
        }
    }
}

/// One more than the greatest index, or zero if none is above -1.
pub fn groups_needed<I: Index>(index: &[I], exec: &dyn Executor) -> u64 {
    let chunks = Chunks::of_size(index.len(), 4 * Chunks::GRAIN);
    let greatest = exec::map(exec, chunks.count(), |chunk| {
        vectorized(
            #[inline(always)]
            || index[chunks.range(chunk)].iter().fold(I::LOWEST, |most, &key| most.max(key)).into(),
        )
    });
    greatest.into_iter().fold(-1, i64::max).wrapping_add(1) as u64
}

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
    /// [`Error::Index`] for the first index out of range, and [`Error::Overflow`] if there are more
    /// than [`MAX_ROWS`](crate::MAX_ROWS) rows or groups.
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
        let (slots, chunks) = (exec::SharedMut::new(&mut lists), Chunks::by_cost(index.len(), 1));
        exec::try_map(exec, chunks.count(), |chunk| {
            let range = chunks.range(chunk);
            // SAFETY: chunks do not overlap.
            let keys = unsafe { slots.part(range.start, range.len()) };
            keys.iter_mut().zip(&index[range.clone()]).for_each(|(to, &at)| *to = at.into() as u32);
            check_range(name, index, range, groups)
        })?;
        Ok(Self { lists, list_of_batch: vec![0], len: index.len(), groups })
    }

    pub(super) fn within_limits(self) -> Result<Self> {
        check_row_count("rows", self.batches().saturating_mul(self.len))?;
        check_row_count("groups", self.batches().saturating_mul(self.groups))?;
        Ok(self)
    }

    /// Whether each batch's keys ascend. Shuffled keys are found out at once.
    pub(super) fn is_sorted(&self, exec: &dyn Executor) -> bool {
        self.lists[..self.len.min(self.lists.len()).min(64)].is_sorted()
            && super::runs::check_sorted("index", &self.lists, self.len, exec).is_ok()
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
        let (mut row, mut batch) = (rows.start, rows.start / self.len.max(1));
        while row < rows.end {
            let first = batch * self.len;
            let keys = &self.of_batch(batch)[row - first..self.len.min(rows.end - first)];
            visit(row, keys, batch * self.groups);
            (row, batch) = (row + keys.len(), batch + 1);
        }
    }

    /// The group of each row, numbered over all batches.
    pub(super) fn flat(&self, exec: &dyn Executor) -> Result<std::borrow::Cow<'_, [u32]>> {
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
