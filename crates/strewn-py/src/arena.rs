//! Memory for large outputs, kept between calls.
//!
//! The system allocator hands a training step's activations back to the system, and faulting them in
//! again can cost as much as the kernel that fills them.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::PyArray1;
use numpy::ndarray::ArrayViewMut1;
use pyo3::prelude::*;
use strewn::memory;

use crate::errors::Raise;

crate::exports!(allocate, empty_cache);

/// The least size of a segment. Pages that were never written cost nothing.
const SEGMENT_BYTES: usize = 64 << 20;
/// An arena larger than this offers its unused pages to the system.
const KEPT_BYTES: usize = 1 << 30;
const ALIGNMENT: usize = 64;

/// Only locked while attached to the interpreter, so a fork never finds it held.
static SEGMENTS: Mutex<Vec<Segment>> = Mutex::new(Vec::new());

fn segments() -> MutexGuard<'static, Vec<Segment>> {
    SEGMENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Segment {
    /// Blocks point into its spare capacity.
    _storage: Vec<u8>,
    /// The aligned addresses of the storage.
    whole: Range<usize>,
    /// Ascending, and no two touch.
    gaps: Vec<Range<usize>>,
}

impl Segment {
    fn new(bytes: usize) -> strewn::Result<Self> {
        let mut storage = Vec::<u8>::new();
        memory::reserve(&mut storage, bytes.saturating_add(ALIGNMENT))?;
        memory::prefer_huge_pages(storage.as_ptr(), bytes);
        let start = storage.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT);
        let whole = start..start + bytes;
        Ok(Self { _storage: storage, gaps: vec![whole.clone()], whole })
    }

    fn is_unused(&self) -> bool {
        self.gaps.first() == Some(&self.whole)
    }

    fn take(&mut self, gap: usize, bytes: usize) -> Range<usize> {
        let start = self.gaps[gap].start;
        self.gaps[gap].start += bytes;
        if self.gaps[gap].is_empty() {
            self.gaps.remove(gap);
        }
        start..start + bytes
    }

    fn give_back(&mut self, mut block: Range<usize>) {
        let first = self.gaps.partition_point(|gap| gap.end < block.start);
        let last = self.gaps.partition_point(|gap| gap.start <= block.end);
        for gap in self.gaps.drain(first..last) {
            block = block.start.min(gap.start)..block.end.max(gap.end);
        }
        self.gaps.insert(first, block);
    }

    /// Gives the gaps' pages to the system: `at_once`, or else only if it runs short.
    fn release_pages(&self, at_once: bool) {
        #[cfg(target_os = "linux")]
        for gap in &self.gaps {
            const PAGE_MULTIPLE: usize = 2 << 20;
            let start = gap.start.next_multiple_of(PAGE_MULTIPLE);
            let len = gap.end.saturating_sub(start) / PAGE_MULTIPLE * PAGE_MULTIPLE;
            let advice = if at_once { libc::MADV_DONTNEED } else { libc::MADV_FREE };
            // SAFETY: the pages are this segment's, and no block lives in them.
            unsafe { libc::madvise(std::ptr::with_exposed_provenance_mut(start), len, advice) };
        }
        #[cfg(not(target_os = "linux"))]
        let _ = at_once;
    }
}

/// The owner of an array's memory, which returns to its segment with the last view of it.
#[pyclass(frozen, module = "strewn._native")]
struct Block(Range<usize>);

impl Block {
    fn new(bytes: usize) -> strewn::Result<Self> {
        let bytes = bytes.max(1).checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        let mut segments = segments();
        let gaps = segments.iter().enumerate().flat_map(|(number, segment)| {
            segment.gaps.iter().enumerate().map(move |(at, gap)| (gap.len(), number, at))
        });
        if let Some((_, number, gap)) = gaps.filter(|&(len, ..)| len >= bytes).min() {
            return Ok(Self(segments[number].take(gap, bytes)));
        }
        // The arena grows only while every segment is in use, so it follows the program's own peak.
        segments.retain(|segment| !segment.is_unused());
        let mut segment = Segment::new(bytes.max(SEGMENT_BYTES))?;
        let block = Self(segment.take(0, bytes));
        segments.push(segment);
        Ok(block)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut segments = segments();
        let is_large = segments.iter().map(|each| each.whole.len()).sum::<usize>() > KEPT_BYTES;
        if let Some(segment) = segments.iter_mut().find(|each| each.whole.contains(&self.0.start)) {
            segment.give_back(self.0.clone());
            if segment.is_unused() && is_large {
                segment.release_pages(false);
            }
        }
    }
}

/// Aligned bytes with arbitrary contents.
#[pyfunction]
fn allocate(py: Python<'_>, bytes: usize) -> PyResult<Bound<'_, PyArray1<u8>>> {
    let block = Block::new(bytes).map_err(Raise::raise)?;
    let start = std::ptr::with_exposed_provenance_mut::<u8>(block.0.start);
    let owner = Bound::new(py, block)?.into_any();
    // SAFETY: the block has these bytes to itself, and its segment stays until the owner is dropped.
    Ok(unsafe { PyArray1::borrow_from_array(&ArrayViewMut1::from_shape_ptr(bytes, start), owner) })
}

/// Returns the memory that no block uses to the system.
#[pyfunction]
fn empty_cache() {
    let mut segments = segments();
    segments.retain(|segment| !segment.is_unused());
    segments.iter().for_each(|segment| segment.release_pages(true));
}
