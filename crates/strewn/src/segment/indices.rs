//! Scans of an index as the caller gave it, in any integer type.

use std::ops::Range;

use crate::error::ensure;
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

fn check_range<I: Index>(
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

/// Copies a range of indices to `keys`, and refuses the first that is not in `0..len`.
pub(super) fn narrow_indices<I: Index>(
    name: &'static str,
    indices: &[I],
    range: Range<usize>,
    len: usize,
    keys: &mut [u32],
) -> Result<()> {
    let part = &indices[range.clone()];
    let last = len as i64 - 1;
    let signs = vectorized(
        #[inline(always)]
        move || {
            let mut signs = 0;
            for (key, &index) in keys.iter_mut().zip(part) {
                let index: i64 = index.into();
                (*key, signs) = (index as u32, signs | index | last.wrapping_sub(index));
            }
            signs
        },
    );
    if signs < 0 { check_range(name, indices, range, len) } else { Ok(()) }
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

pub(super) fn check_pointer_counts(pointers: usize, rows: usize) -> Result<()> {
    ensure!(pointers > 0, Shape, "indptr is empty, but needs at least one entry");
    check_row_count("rows", rows)
}

pub(super) fn check_pointers(pointers: &[u32], rows: usize, exec: &dyn Executor) -> Result<()> {
    check_pointer_counts(pointers.len(), rows)?;
    check_indices("indptr", pointers, rows + 1, exec)?;
    check_sorted("indptr", pointers, pointers.len(), exec)
}

/// Refuses the first value that is below the one before it in its list of `len`.
pub(super) fn check_sorted<I: Index>(
    name: &str,
    lists: &[I],
    len: usize,
    exec: &dyn Executor,
) -> Result<()> {
    let chunks = Chunks::of_size(lists.len(), 4 * Chunks::GRAIN);
    let check = |chunk| check_order(name, lists, chunks.range(chunk), len);
    exec::try_map(exec, chunks.count(), check).map(drop)
}

pub(super) fn check_order<I: Index>(
    name: &str,
    lists: &[I],
    range: Range<usize>,
    len: usize,
) -> Result<()> {
    for list in range.start / len..range.end.div_ceil(len) {
        let first = range.start.saturating_sub(1).max(list * len);
        let part = &lists[first..range.end.min((list + 1) * len)];
        let falls = vectorized(
            #[inline(always)]
            || part.iter().zip(&part[1..]).fold(false, |any, (a, b)| any | (a > b)),
        );
        if let Some(at) = falls.then(|| part.windows(2).position(|two| two[0] > two[1])).flatten() {
            let (before, value): (i64, i64) = (part[at].into(), part[at + 1].into());
            return Err(Error::Argument(format!(
                "{name}[{}] is {value}, below the {before} before it, but {name} must be sorted",
                first + at + 1
            )));
        }
    }
    Ok(())
}
