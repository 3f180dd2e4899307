//! The inner loop of indexing, which moves elements to or from listed offsets.

use std::ops::Range;

use super::moves::with_copier;
use super::plan::{Axis, Plan};
use super::stage::Port;
use super::view::View;
use crate::simd::prefetch;

pub(super) const OFFSETS: usize = 0;
/// The operand that has the selection's shape: the output of `get`, or the values of `set`.
const PACKED: usize = 1;
const ARRAY: usize = 2;
pub(super) const EVERY: Range<i64> = i64::MIN..i64::MAX;

/// The memory that a selection's plan moves elements between.
pub(super) struct Transfer<'a> {
    offsets: &'a [i64],
    array: Port,
    packed: Port,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(offsets: &'a [i64], array: &View<'_>, packed: &View<'_>) -> Self {
        let [array, packed] = [array, packed].map(|view| Port::new(view, view.dtype()));
        Self { offsets, array, packed }
    }

    /// The bytes that move together, and how many of the plan's axes they cover.
    pub(super) fn unit(&self, plan: &Plan) -> (usize, usize) {
        let size = self.array.stored_size();
        match plan.axes.first() {
            Some(row) if row.strides[..=ARRAY] == [0, size as isize, size as isize] => {
                (row.len * size, 1)
            }
            _ => (size, 0),
        }
    }

    /// Copies the workloads whose offsets are in `share`: into the array if `SET`, else out of it.
    ///
    /// # Safety
    /// `plan` must be part of the selection's plan for these views, which must not overlap, and no
    /// other thread may use the elements that are written.
    pub(super) unsafe fn run<const SET: bool>(&self, plan: &Plan, share: Range<i64>) {
        /// How many workloads ahead the array is fetched, since the processor cannot guess.
        const AHEAD: isize = 16;
        let (bytes, covered) = self.unit(plan);

        let [inner, outer] = [0, 1].map(|at| *plan.axes.get(covered + at).unwrap_or(&Axis::SINGLE));
        with_copier!(bytes, copy => plan.for_each_block(covered + 2, &mut |&at| {
            // Copies, which no write below can change, and which so stay in registers.
            let offsets = self.offsets;
            let array = self.array.start;
            let packed = self.packed.start;
            let share = share.clone();
            let [to_next_offset, to_next_packed, to_next_element, ..] = inner.strides;
            let is_scattered = to_next_offset != 0 && inner.len > AHEAD as usize;
            for row in 0..outer.len as isize {
                let start = |operand: usize| at[operand] + row * outer.strides[operand];
                let mut entry = start(OFFSETS);
                let mut packed = packed.wrapping_offset(start(PACKED));
                let mut array = array.wrapping_offset(start(ARRAY));
                for _ in 0..inner.len {
                    let offset = offsets[entry as usize / size_of::<i64>()];
                    let ahead = (entry + AHEAD * to_next_offset) as usize / size_of::<i64>();
                    if is_scattered && let Some(&later) = offsets.get(ahead) {
                        let later = array.wrapping_offset(later as isize);
                        prefetch(later);
                        prefetch(later.wrapping_add(bytes - 1));
                    }
                    let element = array.wrapping_offset(offset as isize);
                    // SAFETY: the caller's promise, and the offset came from checked indices.
                    unsafe {
                        if !SET {
                            copy(element, packed, bytes);
                        } else if share.contains(&offset) {
                            copy(packed, element, bytes);
                        }
                    }
                    entry += to_next_offset;
                    packed = packed.wrapping_offset(to_next_packed);
                    array = array.wrapping_offset(to_next_element);
                }
            }
        }));
    }
}
