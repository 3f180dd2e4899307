//! The buffers that hold features between layers.

use bytemuck::{cast_slice, cast_slice_mut};
use strewn::memory::{self, Aligned};
use strewn::{Result, RowsMut};

use super::output::whole_rows;
use crate::ops::{Features, FeaturesMut, ValueType};

/// Buffers that layers hand on to each other, and one run to the next.
///
/// It holds no results and no plans, and suits any model. Keep one for each thread that runs
/// models, and drop it to return the memory.
#[derive(Debug, Default)]
pub struct Workspace {
    free: Vec<Aligned<u32>>,
}

/// One feature matrix. Until it is written, its values are arbitrary.
pub(super) enum Buffer {
    /// Untyped memory from a workspace, and the bytes in use.
    Pooled(Aligned<u32>, usize),
    /// An output, which leaves with the caller.
    Owned(Vec<f32>),
}

impl Workspace {
    pub(super) fn take(&mut self, rows: usize, value: ValueType) -> Result<Buffer> {
        let len = rows.saturating_mul(value.row_bytes());
        let sizes = || self.free.iter().map(|buffer| size_of_val(&buffer[..])).zip(0..);
        if let Some((_, tightest)) = sizes().filter(|&(size, _)| size >= len).min() {
            return Ok(Buffer::Pooled(self.free.swap_remove(tightest), len));
        }
        // The new buffer replaces one, so there are never more than were needed at once.
        if let Some((_, largest)) = sizes().max() {
            self.free.swap_remove(largest);
        }
        Ok(Buffer::Pooled(Aligned::zeros(rows, value.row_bytes() / size_of::<u32>())?, len))
    }

    pub(super) fn give_back(&mut self, buffer: Buffer) {
        if let Buffer::Pooled(storage, _) = buffer {
            self.free.push(storage);
        }
    }
}

impl Buffer {
    pub(super) fn rows(&self, value: ValueType) -> Features<'_> {
        let bytes = self.bytes();
        if value.is_float() {
            Features::Float(whole_rows(cast_slice(bytes), value.row_bytes() / size_of::<f32>()))
        } else {
            Features::Int8(whole_rows(cast_slice(bytes), value.row_bytes()))
        }
    }

    pub(super) fn rows_mut(&mut self, rows: usize, value: ValueType) -> Result<FeaturesMut<'_>> {
        let bytes = match self {
            Self::Pooled(storage, len) => &mut cast_slice_mut::<_, u8>(storage)[..*len],
            Self::Owned(values) => cast_slice_mut(values),
        };
        if value.is_float() {
            let width = value.row_bytes() / size_of::<f32>();
            RowsMut::new(cast_slice_mut(bytes), rows, width).map(FeaturesMut::Float)
        } else {
            RowsMut::new(cast_slice_mut(bytes), rows, value.row_bytes()).map(FeaturesMut::Int8)
        }
    }

    pub(super) fn into_vec(self) -> Result<Vec<f32>> {
        match self {
            Self::Owned(values) => Ok(values),
            pooled => memory::copied(cast_slice(pooled.bytes())),
        }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Pooled(storage, len) => &cast_slice(storage)[..*len],
            Self::Owned(values) => cast_slice(values),
        }
    }
}
