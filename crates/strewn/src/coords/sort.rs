//! Sorts coordinates and finds the equal ones.

use super::key::{Extent, Key, Packing, with_key_type};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::segment::{counting_sort, select};
use crate::{Result, Rows, memory};

/// The widest digit whose cursors and write streams stay in the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;

/// Rows in ascending order of their coordinates.
pub(super) struct Sorted {
    /// Row numbers; equal coordinates keep their input order.
    pub(super) order: Vec<u32>,
    /// Where in `order` each run of equal coordinates starts.
    pub(super) runs: Vec<u32>,
    pub(super) extent: Extent,
}

impl Sorted {
    pub(super) fn new(coordinates: Rows<'_, i32>, exec: &dyn Executor) -> Result<Self> {
        let extent = Extent::of(coordinates, exec);
        let packing = Packing::new(extent);
        with_key_type!(packing, K => {
            let key = |row| packing.key::<K>(coordinates.row(row));
            let keys = exec::fill_with(exec, coordinates.rows(), key)?;
            let (keys, order) = radix_sort(keys, packing.bits(), exec)?;
            let runs = select(exec, keys.len(), |at| at == 0 || keys[at] != keys[at - 1])?;
            Ok(Self { order, runs, extent })
        })
    }

    /// For each row, `label(run)` of the run that holds it.
    pub(super) fn label_rows(
        &self,
        exec: &dyn Executor,
        label: impl Fn(usize) -> u32 + Sync,
    ) -> Result<Vec<u32>> {
        let mut labels = memory::zeros(self.order.len())?;
        let slots = SharedMut::new(&mut labels);
        let chunks = Chunks::by_cost(self.order.len(), 1);
        exec::for_each(exec, chunks.count(), &|chunk| {
            let range = chunks.range(chunk);
            let mut begun = self.runs.partition_point(|&start| (start as usize) < range.start);
            for at in range {
                begun += usize::from(self.runs.get(begun) == Some(&(at as u32)));
                // SAFETY: `order` holds each row once.
                unsafe { slots.set(self.order[at] as usize, label(begun - 1)) };
            }
        });
        Ok(labels)
    }
}

/// Groups by each digit in turn, lowest first. Returns the sorted keys and where each came from.
fn radix_sort<K: Key>(
    mut keys: Vec<K>,
    bits: u32,
    exec: &dyn Executor,
) -> Result<(Vec<K>, Vec<u32>)> {
    let len = keys.len();
    let mut rows = exec::fill_with(exec, len, |row| row as u32)?;
    if keys.is_sorted() {
        return Ok((keys, rows));
    }
    let passes = bits.div_ceil(MAX_DIGIT_BITS.min(len.ilog2() + 1));
    let digit_bits = bits.div_ceil(passes);
    let (mut next_keys, mut next_rows) = (memory::zeros(len)?, memory::zeros(len)?);
    for shift in (0..bits).step_by(digit_bits as usize) {
        let (from_keys, from_rows) = (&keys[..], &rows[..]);
        let (to_keys, to_rows) = (SharedMut::new(&mut next_keys), SharedMut::new(&mut next_rows));
        let digit = move |at: usize| from_keys[at].bits_from(shift) & ((1 << digit_bits) - 1);
        // SAFETY: each position is given out once.
        let place = move |at: usize, position| unsafe {
            to_keys.set(position, from_keys[at]);
            to_rows.set(position, from_rows[at]);
        };
        counting_sort(exec, len, 1 << digit_bits, digit, place)?;
        std::mem::swap(&mut keys, &mut next_keys);
        std::mem::swap(&mut rows, &mut next_rows);
    }
    Ok((keys, rows))
}
