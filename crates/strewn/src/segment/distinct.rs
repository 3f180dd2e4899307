//! Row numbers that tasks may write through without meeting.

use std::ops::Deref;

use crate::Result;
use crate::exec::{self, Executor};
use crate::rows::check_row_count;

/// Row numbers, of which none occurs twice.
#[derive(Debug)]
pub(crate) struct Distinct(Vec<u32>);

impl Distinct {
    /// # Safety
    /// No number may occur twice.
    pub(crate) unsafe fn new_unchecked(rows: Vec<u32>) -> Self {
        Self(rows)
    }

    /// `0..len`.
    pub(crate) fn in_order(len: usize, exec: &dyn Executor) -> Result<Self> {
        check_row_count("rows", len)?;
        exec::fill_with(exec, len, |row| row as u32).map(Self)
    }

    pub(crate) fn into_vec(self) -> Vec<u32> {
        self.0
    }
}

impl Deref for Distinct {
    type Target = [u32];

    #[inline(always)]
    fn deref(&self) -> &[u32] {
        &self.0
    }
}
