//! The buffers that hold features between layers.

use std::ops::{Deref, DerefMut};

use strewn::Result;
use strewn::memory::{self, Aligned};

/// Buffers that layers hand on to each other, and one run to the next.
///
/// It holds no results and no plans, and suits any model. Keep one for each thread that runs
/// models, and drop it to return the memory.
#[derive(Debug, Default)]
pub struct Workspace {
    free: Vec<Aligned<f32>>,
}

/// One feature matrix. Until it is written, its values are arbitrary.
pub(super) enum Buffer {
    Lent(Aligned<f32>, usize),
    /// An output, which leaves with the caller.
    Owned(Vec<f32>),
}

impl Workspace {
    pub(super) fn take(&mut self, rows: usize, width: usize) -> Result<Buffer> {
        let len = rows.saturating_mul(width);
        let sizes = || self.free.iter().map(|buffer| buffer.len()).zip(0..);
        if let Some((_, tightest)) = sizes().filter(|&(size, _)| size >= len).min() {
            return Ok(Buffer::Lent(self.free.swap_remove(tightest), len));
        }
        // The new buffer replaces one, so there are never more than were needed at once.
        if let Some((_, largest)) = sizes().max() {
            self.free.swap_remove(largest);
        }
        Ok(Buffer::Lent(Aligned::zeros(rows, width)?, len))
    }

    pub(super) fn give_back(&mut self, buffer: Buffer) {
        if let Buffer::Lent(storage, _) = buffer {
            self.free.push(storage);
        }
    }
}

impl Buffer {
    pub(super) fn into_vec(self) -> Result<Vec<f32>> {
        match self {
            Self::Owned(values) => Ok(values),
            lent => memory::copied(&lent),
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match self {
            Self::Lent(storage, len) => &storage[..*len],
            Self::Owned(values) => values,
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        match self {
            Self::Lent(storage, len) => &mut storage[..*len],
            Self::Owned(values) => values,
        }
    }
}
