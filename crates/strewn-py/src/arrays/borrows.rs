//! Refuses an output that overlaps another argument.
//!
//! Every slice of an array is recorded here, so no function can forget the check. A thread makes one
//! call at a time, and a call has a handful of arrays, so a list for each thread is enough.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Some addresses, and whether they are written.
type Borrow = (Range<usize>, bool);

thread_local! {
    /// Each borrow, or nothing once it has ended.
    static BORROWS: RefCell<Vec<Option<Borrow>>> = const { RefCell::new(Vec::new()) };
}

/// An array's place in its thread's list, from its first slice until it is dropped.
#[derive(Default)]
pub(super) struct BorrowCheck(OnceCell<usize>);

impl BorrowCheck {
    pub(super) fn record(&self, bytes: Range<usize>, writes: bool) -> PyResult<()> {
        BORROWS.with_borrow_mut(|borrows| {
            let own = *self.0.get_or_init(|| {
                borrows.push(None);
                borrows.len() - 1
            });
            // Holds the place, and conflicts with nothing.
            borrows[own] = Some((0..0, false));
            let conflicts = |(other, is_written): &(Range<usize>, bool)| {
                (writes || *is_written) && bytes.start < other.end && other.start < bytes.end
            };
            if borrows.iter().flatten().any(conflicts) {
                return Err(PyValueError::new_err("an output overlaps another argument"));
            }
            borrows[own] = Some((bytes, writes));
            Ok(())
        })
    }
}

impl Drop for BorrowCheck {
    fn drop(&mut self) {
        let Some(&own) = self.0.get() else { return };
        BORROWS.with_borrow_mut(|borrows| {
            borrows[own] = None;
            while borrows.pop_if(|last| last.is_none()).is_some() {}
        });
    }
}
