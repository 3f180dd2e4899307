//! Prefetches the rows that a task will need next, a few cache lines with each register tile.
//!
//! Tiles follow the coordinates' order, so their rows are scattered in memory and the processor
//! cannot guess them. Fetched in one burst they would stall it; spread evenly they are hidden.

use std::ops::Range;

use crate::memory::LINE;
use crate::simd::prefetch;

/// A tile with many pairs for each row reuses its rows, so a longer list would only repeat them.
const MAX_LINES: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Lookahead {
    lines: Vec<*const u8>,
}

impl Lookahead {
    pub(crate) fn clear(&mut self) {
        self.lines.clear();
    }

    /// Lists some columns of some rows of the matrix at `start`.
    #[inline(always)]
    pub(crate) fn add<T>(
        &mut self,
        start: *const T,
        width: usize,
        rows: &[u32],
        columns: Range<usize>,
    ) {
        let first = start.wrapping_add(columns.start).cast::<u8>();
        let stride = width * size_of::<T>();
        let bytes = columns.len() * size_of::<T>();
        let may_straddle = !(first.addr() | stride).is_multiple_of(LINE);
        let per_row = bytes.div_ceil(LINE) + usize::from(may_straddle && bytes > size_of::<T>());
        let rows = &rows[..rows.len().min(MAX_LINES / per_row.max(1))];
        if rows.is_empty() {
            return;
        }
        // Whole rows that follow each other share lines, and are listed much faster as one.
        if bytes == stride && rows.iter().zip(rows[0]..).fold(true, |all, (&a, b)| all & (a == b)) {
            let first = first.wrapping_add(rows[0] as usize * stride);
            let lines = (first.addr() % LINE + rows.len() * stride).div_ceil(LINE);
            return self.lines.extend((0..lines).map(|line| first.wrapping_add(line * LINE)));
        }
        let known = self.lines.len();
        self.lines.resize(known + rows.len() * per_row, first);
        for line in 0..per_row {
            let first = first.wrapping_add((line * LINE).min(bytes - 1));
            for (slot, &row) in self.lines[known + line..].iter_mut().step_by(per_row).zip(rows) {
                *slot = first.wrapping_add(row as usize * stride);
            }
        }
    }

    /// Fetches the list over about this many steps.
    #[inline(always)]
    pub(crate) fn over(&self, steps: usize) -> Prefetcher<'_> {
        Prefetcher { lines: &self.lines, per_step: self.lines.len().div_ceil(steps.max(1)) }
    }
}

pub(crate) struct Prefetcher<'a> {
    lines: &'a [*const u8],
    per_step: usize,
}

impl Prefetcher<'_> {
    #[inline(always)]
    pub(crate) fn step(&mut self) {
        let (now, later) = self.lines.split_at(self.per_step.min(self.lines.len()));
        now.iter().for_each(|&line| prefetch(line));
        self.lines = later;
    }
}
