//! Which elements of a [`SharedMut`](super::SharedMut) have been handed out, in test and debug builds.
//!
//! An element may be claimed once. That needs no race to happen, so one thread finds an overlap too.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A bit for each element.
pub(super) struct Claims(Vec<AtomicU64>);

impl Claims {
    pub(super) fn new(len: usize) -> Self {
        Self((0..len.div_ceil(64)).map(|_| AtomicU64::new(0)).collect())
    }

    pub(super) fn add(&self, mut elements: Range<usize>) {
        while !elements.is_empty() {
            let word = elements.start / 64;
            let bit = elements.start % 64;
            let count = elements.len().min(64 - bit);
            let mask = u64::MAX >> (64 - count) << bit;
            let taken = self.0[word].fetch_or(mask, Relaxed) & mask;
            assert!(taken == 0, "element {} is claimed twice", 64 * word + taken.ilog2() as usize);
            elements.start += count;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;
    use crate::exec::{Serial, SharedMut, for_each};

    #[test]
    fn two_claims_fail_exactly_if_they_share_an_element() {
        let ends = [0, 1, 63, 64, 65, 130, 200];
        let ranges = || ends.into_iter().flat_map(|start| ends.map(|end| start..end));
        for (one, other) in ranges().flat_map(|one| ranges().map(move |it| (one.clone(), it))) {
            let claims = Claims::new(200);
            claims.add(one.clone());
            let is_shared = one.clone().any(|at| other.contains(&at));
            assert_eq!(catch_unwind(|| claims.add(other.clone())).is_err(), is_shared);
        }
    }

    #[test]
    #[should_panic = "element 100 is claimed twice"]
    fn tasks_whose_parts_overlap_fail() {
        let mut values = [0u8; 201];
        let shared = SharedMut::new(&mut values);
        // SAFETY: the tasks take turns on one thread.
        for_each(&Serial, 2, &|task| unsafe { shared.part(100 * task, 101) }.fill(1));
    }

    #[test]
    #[should_panic = "element 2 is claimed twice"]
    fn tasks_that_set_one_element_fail() {
        let mut values = [0; 3];
        let shared = SharedMut::new(&mut values);
        // SAFETY: the tasks take turns on one thread.
        for_each(&Serial, 3, &|task| unsafe { shared.set([2, 0, 2][task], task) });
    }
}
