//! A set of addresses.

use std::ops::Range;

/// Ascending ranges, of which none is empty and no two touch.
#[derive(Default)]
pub(super) struct Ranges(Vec<Range<usize>>);

impl Ranges {
    pub(super) fn iter(&self) -> std::slice::Iter<'_, Range<usize>> {
        self.0.iter()
    }

    pub(super) fn insert(&mut self, mut new: Range<usize>) {
        let first = self.0.partition_point(|range| range.end < new.start);
        let last = self.0.partition_point(|range| range.start <= new.end);
        for range in self.0.drain(first..last) {
            new = new.start.min(range.start)..new.end.max(range.end);
        }
        self.0.insert(first, new);
    }

    pub(super) fn remove(&mut self, cut: &Range<usize>) {
        let first = self.0.partition_point(|range| range.end <= cut.start);
        let last = self.0.partition_point(|range| range.start < cut.end);
        if first < last {
            let rests = [self.0[first].start..cut.start, cut.end..self.0[last - 1].end];
            self.0.splice(first..last, rests.into_iter().filter(|rest| !rest.is_empty()));
        }
    }
}
