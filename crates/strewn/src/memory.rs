//! Allocation that reports failure instead of aborting, for every buffer whose size the input sets.

use std::alloc::{Layout, alloc_zeroed};
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::{Error, Result};

/// The size of a cache line in bytes.
pub(crate) const LINE: usize = 64;

fn out_of_memory<T>(len: u128) -> Error {
    Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>() as u128) }
}

/// `len` zeros.
///
/// # Errors
/// [`Error::OutOfMemory`] if the allocation fails.
pub fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    let layout = Layout::array::<T>(len).map_err(|_| out_of_memory::<T>(len as u128))?;
    if layout.size() == 0 {
        return Ok(vec![T::zeroed(); len]);
    }
    // SAFETY: the layout is not empty.
    let pointer = unsafe { alloc_zeroed(layout) };
    if pointer.is_null() {
        return Err(out_of_memory::<T>(len as u128));
    }
    prefer_huge_pages(pointer, layout.size());
    // SAFETY: the global allocator gave this block for `len` values of `T`, and zeros are a `Pod`.
    Ok(unsafe { Vec::from_raw_parts(pointer.cast(), len, len) })
}

/// `rows` times `width` zeros.
///
/// # Errors
/// [`Error::OutOfMemory`] if the product overflows or the allocation fails.
pub fn zero_rows<T: Pod>(rows: usize, width: usize) -> Result<Vec<T>> {
    zeros(rows.checked_mul(width).ok_or(out_of_memory::<T>(rows as u128 * width as u128))?)
}

/// Makes room for `more` further values.
///
/// # Errors
/// [`Error::OutOfMemory`] if the allocation fails.
pub fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    values.try_reserve(more).map_err(|_| out_of_memory::<T>(values.len() as u128 + more as u128))
}

/// A copy of `values`.
///
/// # Errors
/// [`Error::OutOfMemory`] if the allocation fails.
pub fn copied<T: Copy>(values: &[T]) -> Result<Vec<T>> {
    let mut copy = Vec::new();
    reserve(&mut copy, values.len())?;
    copy.extend_from_slice(values);
    Ok(copy)
}

/// Asks the system to back a large buffer with huge pages, which spares a fresh output nearly all
/// of its page faults. Does nothing for small buffers, or outside Linux.
pub fn prefer_huge_pages(start: *const u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
        if bytes >= 2 * HUGE_PAGE {
            let whole_pages = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
            let first = start.wrapping_add(skipped).cast_mut().cast();
            // SAFETY: this advice changes no contents, and an unmapped range is only an error.
            unsafe { libc::madvise(first, whole_pages, libc::MADV_HUGEPAGE) };
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, bytes);
}

/// The values from `start` to where a cache line begins.
pub(crate) fn to_next_line<T>(start: *const T) -> usize {
    start.addr().wrapping_neg() % LINE / size_of::<T>().max(1)
}

/// Zero-initialised values that start on a cache line, so that no vector load straddles two.
#[derive(Debug)]
pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Pod> Aligned<T> {
    /// `rows` times `width` zeros.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the allocation fails.
    pub fn zeros(rows: usize, width: usize) -> Result<Self> {
        Self::within(rows.saturating_mul(width), zeros)
    }

    /// `len` of the values that `allocate` gives when asked for a few more.
    pub(crate) fn within(
        len: usize,
        allocate: impl FnOnce(usize) -> Result<Vec<T>>,
    ) -> Result<Self> {
        let size = size_of::<T>().max(1);
        let storage = allocate(len.saturating_add(LINE / size))?;
        let start = to_next_line(storage.as_ptr());
        Ok(Self { storage, start, len })
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..][..self.len]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..][..self.len]
    }
}
