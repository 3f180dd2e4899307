//! Consecutive rows, cut into clouds or windows.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::memory;
use crate::rows::check_row_count;

/// Where each part starts, and where the last one ends. The parts cover every row, and may be empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bounds(Vec<u32>);

impl Bounds {
    /// Checks `pointers`, which an error calls `name`.
    ///
    /// # Errors
    /// Unless they run from zero to `rows` and never fall.
    pub fn new(name: &str, pointers: &[i64], rows: usize) -> Result<Self> {
        check_row_count("rows", rows)?;
        ensure!(!pointers.is_empty(), Argument, "{name} is empty, but must start at 0");
        let first = pointers[0];
        let last = pointers[pointers.len() - 1];
        ensure!(first == 0, Argument, "{name} starts at {first}, but must start at 0");
        for (at, pair) in pointers.windows(2).enumerate() {
            let before = pair[0];
            let after = pair[1];
            ensure!(
                before <= after,
                Argument,
                "{name} falls from {before} to {after} at entry {}",
                at + 1
            );
        }
        ensure!(last == rows as i64, Argument, "{name} ends at {last}, but there are {rows} rows");
        let mut bounds = memory::zeros(pointers.len())?;
        bounds.iter_mut().zip(pointers).for_each(|(bound, &pointer)| *bound = pointer as u32);
        Ok(Self(bounds))
    }

    /// One part.
    ///
    /// # Errors
    /// [`Error::Overflow`](crate::Error::Overflow) past [`MAX_ROWS`](crate::MAX_ROWS).
    pub fn whole(rows: usize) -> Result<Self> {
        check_row_count("rows", rows)?;
        Ok(Self(vec![0, rows as u32]))
    }

    /// The number of parts.
    pub fn parts(&self) -> usize {
        self.0.len() - 1
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.0[self.parts()] as usize
    }

    /// The rows of one part.
    ///
    /// # Panics
    /// If there is no such part.
    #[inline(always)]
    pub fn part(&self, part: usize) -> Range<usize> {
        self.0[part] as usize..self.0[part + 1] as usize
    }

    /// The rows of the largest part.
    pub fn longest(&self) -> usize {
        self.0.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0)
    }

    /// Each part's rows in runs of at most `size`, as the part and the run's places within it.
    pub(crate) fn runs(&self, size: usize) -> Result<Vec<(usize, Range<usize>)>> {
        let mut runs = Vec::new();
        memory::reserve(&mut runs, self.rows() / size + self.parts())?;
        for part in 0..self.parts() {
            let len = self.part(part).len();
            runs.extend((0..len).step_by(size).map(|first| (part, first..len.min(first + size))));
        }
        Ok(runs)
    }
}
