//! One output, written by several tasks.

use std::marker::PhantomData;

/// A mutable slice that tasks share. Bounds are checked; that tasks keep apart is their promise.
///
/// Each element may be claimed once, and test and debug builds panic on a second claim.
pub(crate) struct SharedMut<'a, T> {
    start: *mut T,
    len: usize,
    #[cfg(any(test, debug_assertions))]
    claims: super::claims::Claims,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: this is a `&mut [T]` whose parts go to different threads.
unsafe impl<T: Send> Send for SharedMut<'_, T> {}
// SAFETY: every access is an unsafe call that promises exclusive use of its part.
unsafe impl<T: Send> Sync for SharedMut<'_, T> {}

impl<'a, T> SharedMut<'a, T> {
    pub(crate) fn new(values: &'a mut [T]) -> Self {
        Self {
            start: values.as_mut_ptr(),
            len: values.len(),
            #[cfg(any(test, debug_assertions))]
            claims: super::claims::Claims::new(values.len()),
            borrow: PhantomData,
        }
    }

    /// Notes that one task has these elements. A release build does nothing.
    #[inline(always)]
    pub(crate) fn claim(&self, _first: usize, _len: usize) {
        #[cfg(any(test, debug_assertions))]
        {
            assert!(_first + _len <= self.len);
            self.claims.add(_first.._first + _len);
        }
    }

    /// The address of an element. A task that writes there must [claim](Self::claim) it, or else
    /// all must write atomically.
    #[inline(always)]
    pub(crate) fn address(&self, at: usize) -> *mut T {
        self.start.wrapping_add(at)
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub(crate) unsafe fn part(&self, first: usize, len: usize) -> &'a mut [T] {
        assert!(first <= self.len && len <= self.len - first);
        self.claim(first, len);
        // SAFETY: in bounds by the assertion, exclusive by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(first), len) }
    }

    /// # Safety
    /// No other task may use this element.
    #[inline(always)]
    pub(crate) unsafe fn set(&self, at: usize, value: T) {
        assert!(at < self.len);
        self.claim(at, 1);
        // SAFETY: in bounds by the assertion, exclusive by the caller's promise.
        unsafe { *self.start.add(at) = value };
    }
}
