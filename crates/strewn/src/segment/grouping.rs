//! Grouping: a stable counting sort of items by key.

use super::Distinct;
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::{Result, memory};

/// Calls `place(item, position)` for each of `len` items, where the positions put the items in
/// order of `key(item)`, equal keys keeping their order.
/// Returns where each of the `keys` groups starts, and then `len`.
///
/// Each position is given out once, provided that `key` gives the same value each time it is asked
/// about an item. It must be below `keys`.
pub(crate) fn counting_sort(
    exec: &dyn Executor,
    len: usize,
    keys: usize,
    key: impl Fn(usize) -> usize + Sync,
    place: impl Fn(usize, usize) + Sync,
) -> Result<Vec<u32>> {
    check_row_count("entries", len)?;
    // A stable sort has one answer, so the chunks may follow the thread count. Each needs a
    // histogram, and those must not outweigh the items.
    let affordable = (len / Chunks::GRAIN).min(len.saturating_mul(4) / keys.max(1));
    let chunks = Chunks::at_most(len, exec.threads().min(affordable));
    let mut cursors = memory::zero_rows::<u32>(chunks.count(), keys)?;
    exec::for_each_chunk_mut(exec, &mut cursors, keys, |chunk, counts| {
        chunks.range(chunk).for_each(|item| counts[key(item)] += 1);
    });
    let starts = counts_to_cursors(exec, &mut cursors, keys, len)?;
    exec::for_each_chunk_mut(exec, &mut cursors, keys, |chunk, cursors| {
        for item in chunks.range(chunk) {
            let cursor = &mut cursors[key(item)];
            let position = *cursor;
            *cursor += 1;
            place(item, position as usize);
        }
    });
    Ok(starts)
}

/// Replaces each chunk's count of each key by the position of its first such item.
fn counts_to_cursors(
    exec: &dyn Executor,
    counts: &mut [u32],
    keys: usize,
    len: usize,
) -> Result<Vec<u32>> {
    let histograms = counts.len() / keys.max(1);
    let blocks = Chunks::by_cost(keys, histograms.div_ceil(4));
    let firsts = running_totals(exec::map(exec, blocks.count(), |block| {
        let total = |counts: &[u32]| counts[blocks.range(block)].iter().sum::<u32>() as usize;
        counts.chunks_exact(keys).map(total).sum()
    }));
    let mut starts = memory::zeros::<u32>(keys.saturating_add(1))?;
    let counts = SharedMut::new(counts);
    exec::for_each_chunk_mut(exec, &mut starts[..keys], blocks.size(), |block, starts| {
        let mut next = firsts[block] as u32;
        for (start, key) in starts.iter_mut().zip(blocks.range(block)) {
            *start = next;
            for histogram in 0..histograms {
                // SAFETY: a key belongs to one block.
                let count = &mut unsafe { counts.part(histogram * keys + key, 1) }[0];
                next += std::mem::replace(count, next);
            }
        }
    });
    starts[keys] = len as u32;
    Ok(starts)
}

/// The sum of the counts before each one, and then the sum of all.
pub(crate) fn running_totals(mut counts: Vec<usize>) -> Vec<usize> {
    counts.push(0);
    let mut total = 0;
    for count in &mut counts {
        total += std::mem::replace(count, total);
    }
    counts
}

/// Groups `0..len` by key: the starts of the groups, and `value(item)` in grouped order.
///
/// # Safety
/// `key` must give the same value each time it is asked about an item.
pub(crate) unsafe fn group(
    exec: &dyn Executor,
    len: usize,
    keys: usize,
    key: impl Fn(usize) -> usize + Sync,
    value: impl Fn(usize) -> u32 + Sync,
) -> Result<(Vec<u32>, Vec<u32>)> {
    let mut values = memory::zeros(len)?;
    let slots = SharedMut::new(&mut values);
    // SAFETY: by the caller's promise, each position is given out once.
    let place = move |item, position| unsafe { slots.set(position, value(item)) };
    Ok((counting_sort(exec, len, keys, key, place)?, values))
}

/// The items of `0..len` for which `keep` holds, in order: a grouping that drops one of two groups.
pub(crate) fn select(
    exec: &dyn Executor,
    len: usize,
    keep: impl Fn(usize) -> bool + Sync,
) -> Result<Distinct> {
    check_row_count("rows", len)?;
    let chunks = Chunks::by_cost(len, 1);
    let count = |chunk| chunks.range(chunk).filter(|&item| keep(item)).count();
    let firsts = running_totals(exec::map(exec, chunks.count(), count));
    let mut kept = memory::zeros(firsts[chunks.count()])?;
    let slots = SharedMut::new(&mut kept);
    exec::for_each(exec, chunks.count(), &|chunk| {
        // SAFETY: the running totals give each chunk a part of its own.
        let part = unsafe { slots.part(firsts[chunk], firsts[chunk + 1] - firsts[chunk]) };
        let mut filled = 0;
        for item in chunks.range(chunk) {
            // Writing before the test spares a branch that random data would mispredict.
            let Some(slot) = part.get_mut(filled) else { break };
            *slot = item as u32;
            filled += usize::from(keep(item));
        }
        assert!(filled == part.len(), "an item was counted and then not kept");
    });
    // SAFETY: the chunks ascend, and each has filled its whole part with ascending items.
    Ok(unsafe { Distinct::new_unchecked(kept) })
}
