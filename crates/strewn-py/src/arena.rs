//! Memory for large outputs, kept between calls.
//!
//! The system allocator hands a training step's activations back to the system, and faulting them in
//! again can cost as much as the kernel that fills them.

mod ranges;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::PyArray1;
use numpy::ndarray::ArrayViewMut1;
use pyo3::prelude::*;
use strewn::memory;

use self::ranges::Ranges;
use crate::errors::Raise;

crate::exports::exports!(allocate, empty_cache);

/// The least size of a segment. Pages that were never written cost nothing.
const SEGMENT_BYTES: usize = 64 << 20;
/// An arena larger than this offers its unused pages to the system.
const KEPT_BYTES: usize = 1 << 30;
/// Free pages that are not worth giving back, however little is alive.
const SLACK_BYTES: usize = 16 << 20;
const HUGE_PAGE: usize = 2 << 20;
const ALIGNMENT: usize = 64;

/// Only locked while attached to the interpreter, so a fork never finds it held.
static ARENA: Mutex<Arena> = Mutex::new(Arena { segments: Vec::new(), alive: 0, peak: 0 });

fn arena() -> MutexGuard<'static, Arena> {
    ARENA.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Arena {
    /// The oldest first.
    segments: Vec<Segment>,
    /// The bytes of all blocks.
    alive: usize,
    /// The most that `alive` has been since the cache was last emptied.
    peak: usize,
}

impl Arena {
    fn take(&mut self, bytes: usize) -> strewn::Result<Range<usize>> {
        let gaps = self.segments.iter().enumerate().flat_map(|(number, segment)| {
            segment.gaps.iter().map(move |gap| (gap.len(), number, gap.start))
        });
        let (number, start) = match gaps.filter(|&(len, ..)| len >= bytes).min() {
            Some((_, number, start)) => (number, start),
            None => {
                // The arena grows only while every segment is in use.
                self.segments.retain(|segment| !segment.is_unused());
                self.segments.push(Segment::new(bytes.max(SEGMENT_BYTES))?);
                let last = self.segments.len() - 1;
                (last, self.segments[last].whole.start)
            }
        };
        let block = start..start + bytes;
        self.segments[number].gaps.remove(&block);
        self.segments[number].resident.remove(&block);
        self.alive += bytes;
        self.peak = self.peak.max(self.alive);
        // Blocks that are kept cut segments into gaps that later blocks do not fit. A training step
        // wastes less than this, so it loses no page.
        self.shrink_to(self.peak + self.peak / 2 + SLACK_BYTES);
        Ok(block)
    }

    fn give_back(&mut self, block: &Range<usize>) {
        self.alive -= block.len();
        let is_large = self.segments.iter().map(|it| it.whole.len()).sum::<usize>() > KEPT_BYTES;
        if let Some(segment) = self.segments.iter_mut().find(|it| it.whole.contains(&block.start)) {
            segment.gaps.insert(block.clone());
            segment.resident.insert(block.clone());
            if segment.is_unused() && is_large {
                // SAFETY: no block lives in the segment.
                unsafe { release(&segment.whole, false) };
            }
        }
    }

    /// Gives free pages to the system until blocks and free pages together are at most `bytes`.
    fn shrink_to(&mut self, bytes: usize) {
        let free = self.segments.iter().flat_map(|segment| segment.resident.iter()).map(Range::len);
        let mut excess = (self.alive + free.sum::<usize>()).saturating_sub(bytes);
        for segment in &mut self.segments {
            // Blocks start where a gap does, so its end is needed last.
            while let Some(last) = segment.resident.iter().next_back().filter(|_| excess > 0) {
                let cut = last.end.saturating_sub(excess) / HUGE_PAGE * HUGE_PAGE;
                let pages = cut.max(last.start)..last.end;
                // SAFETY: these are in a gap.
                unsafe { release(&pages, true) };
                segment.resident.remove(&pages);
                excess = excess.saturating_sub(pages.len());
            }
        }
    }
}

struct Segment {
    /// Blocks point into its spare capacity.
    _storage: Vec<u8>,
    /// The aligned addresses of the storage.
    whole: Range<usize>,
    /// What no block uses.
    gaps: Ranges,
    /// The parts of the gaps that still have the pages of earlier blocks.
    resident: Ranges,
}

impl Segment {
    fn new(bytes: usize) -> strewn::Result<Self> {
        let mut storage = Vec::<u8>::new();
        memory::reserve(&mut storage, bytes.saturating_add(ALIGNMENT))?;
        memory::prefer_huge_pages(storage.as_ptr(), bytes);
        let start = storage.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT);
        let whole = start..start + bytes;
        let mut gaps = Ranges::default();
        gaps.insert(whole.clone());
        Ok(Self { _storage: storage, whole, gaps, resident: Ranges::default() })
    }

    fn is_unused(&self) -> bool {
        self.gaps.iter().next() == Some(&self.whole)
    }
}

/// Gives the pages inside `addresses` to the system: `at_once`, or else only if it runs short.
///
/// # Safety
/// They must be a segment's, and no block may live in them.
unsafe fn release(addresses: &Range<usize>, at_once: bool) {
    #[cfg(target_os = "linux")]
    {
        // Splitting a huge page is worth it only to be rid of it. Other pages are at most 64 KB.
        let (advice, page) =
            if at_once { (libc::MADV_DONTNEED, 64 << 10) } else { (libc::MADV_FREE, HUGE_PAGE) };
        let start = addresses.start.next_multiple_of(page);
        let len = addresses.end.saturating_sub(start) / page * page;
        // SAFETY: the caller's promise.
        unsafe { libc::madvise(std::ptr::with_exposed_provenance_mut(start), len, advice) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (addresses, at_once);
}

/// The owner of an array's memory, which returns to its segment with the last view of it.
#[pyclass(frozen, module = "strewn._native")]
struct Block(Range<usize>);

impl Drop for Block {
    fn drop(&mut self) {
        arena().give_back(&self.0);
    }
}

/// Aligned bytes with arbitrary contents.
#[pyfunction]
fn allocate(py: Python<'_>, bytes: usize) -> PyResult<Bound<'_, PyArray1<u8>>> {
    let rounded = bytes.max(1).checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
    let block = Block(arena().take(rounded).map_err(Raise::raise)?);
    let start = std::ptr::with_exposed_provenance_mut::<u8>(block.0.start);
    let owner = Bound::new(py, block)?.into_any();
    // SAFETY: the block has these bytes to itself, and its segment stays until the owner is dropped.
    Ok(unsafe { PyArray1::borrow_from_array(&ArrayViewMut1::from_shape_ptr(bytes, start), owner) })
}

/// Returns the memory that no block uses to the system.
#[pyfunction]
fn empty_cache() {
    let mut arena = arena();
    arena.segments.retain(|segment| !segment.is_unused());
    arena.shrink_to(0);
    arena.peak = arena.alive;
}
