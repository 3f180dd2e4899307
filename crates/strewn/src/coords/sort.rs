//! Sorts coordinates and finds the equal ones.

use std::ops::Range;

use super::key::{Extent, Key, Packing, with_key_type};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::segment::{Distinct, counting_sort, select};
use crate::{Result, Rows};

/// The widest digit whose cursors and write streams stay in the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;

/// Rows in ascending order of their coordinates.
pub(super) struct Sorted {
    /// Row numbers; equal coordinates keep their input order.
    pub(super) order: Distinct,
    /// Where in `order` each run of equal coordinates starts.
    pub(super) runs: Distinct,
    pub(super) extent: Extent,
}

impl Sorted {
    pub(super) fn new(coordinates: Rows<'_, i32>, exec: &dyn Executor) -> Result<Self> {
        let extent = Extent::of(coordinates, exec);
        // A key carries its row number in its lowest bits, so that only one array moves.
        let row_bits = coordinates.rows().next_power_of_two().ilog2();
        let packing = Packing::new(extent, row_bits);
        with_key_type!(packing, K => {
            let numbered = |row| packing.key::<K>(coordinates.row(row)).plus(K::shifted(row as i64, 0));
            let keys = exec::fill_with(exec, coordinates.rows(), numbered)?;
            let keys = &radix_sort(keys, row_bits..packing.bits(), exec)?[..];
            let row = move |at: usize| keys[at].bits_from(0) & ((1 << row_bits) - 1);
            let bare = move |at: usize| keys[at].plus(K::shifted(-(row(at) as i64), 0));
            let runs = select(exec, keys.len(), move |at| at == 0 || bare(at) != bare(at - 1))?;
            let order = exec::fill_with(exec, keys.len(), move |at| row(at) as u32)?;
            // SAFETY: sorting only moves the keys, and each carries another row's number.
            Ok(Self { order: unsafe { Distinct::new_unchecked(order) }, runs, extent })
        })
    }

    /// For each row, `label(run)` of the run that holds it.
    pub(super) fn label_rows(
        &self,
        exec: &dyn Executor,
        label: impl Fn(usize) -> u32 + Sync,
    ) -> Result<Vec<u32>> {
        let mut labels = exec::zeros(exec, self.order.len())?;
        let slots = SharedMut::new(&mut labels);
        let chunks = Chunks::by_cost(self.order.len(), 1);
        exec::for_each(exec, chunks.count(), &|chunk| {
            let range = chunks.range(chunk);
            let mut begun = self.runs.partition_point(|&start| (start as usize) < range.start);
            for at in range {
                begun += usize::from(self.runs.get(begun) == Some(&(at as u32)));
                // SAFETY: the rows of `order` are distinct.
                unsafe { slots.set(self.order[at] as usize, label(begun - 1)) };
            }
        });
        Ok(labels)
    }
}

/// Sorts by some bits of the keys, grouping by each digit in turn, lowest first.
fn radix_sort<K: Key>(mut keys: Vec<K>, bits: Range<u32>, exec: &dyn Executor) -> Result<Vec<K>> {
    if keys.is_sorted() {
        return Ok(keys);
    }
    let len = keys.len();
    let width = bits.end - bits.start;
    let passes = width.div_ceil(MAX_DIGIT_BITS.min(len.ilog2() + 1));
    let digit_bits = width.div_ceil(passes);
    let mut next = exec::zeros(exec, len)?;
    for shift in bits.step_by(digit_bits as usize) {
        let from = &keys[..];
        let to = SharedMut::new(&mut next);
        let digit = move |at: usize| from[at].bits_from(shift) & ((1 << digit_bits) - 1);
        // SAFETY: digits are read from a slice, so each position is given out once.
        let place = move |at: usize, position| unsafe { to.set(position, from[at]) };
        counting_sort(exec, len, 1 << digit_bits, digit, place)?;
        std::mem::swap(&mut keys, &mut next);
    }
    Ok(keys)
}
