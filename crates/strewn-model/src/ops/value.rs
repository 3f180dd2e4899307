//! The types of the values that steps make.

use strewn::{Rows, RowsMut};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ValueType {
    /// A set of sites.
    Coordinates,
    Features {
        channels: usize,
        dtype: Dtype,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dtype {
    Float,
    /// From -127 to 127.
    Int8,
    /// From 0 to 127, which is what a GEMM reads.
    UInt8,
}

impl ValueType {
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Features { dtype: Dtype::Float, .. })
    }

    /// The memory that one row of features takes.
    pub(crate) fn row_bytes(self) -> usize {
        match self {
            Self::Coordinates => 0,
            Self::Features { channels, dtype: Dtype::Float } => channels * size_of::<f32>(),
            Self::Features { channels, dtype } => dtype.padded(channels),
        }
    }
}

impl Dtype {
    /// The values in a row. The int8 kernels take four channels at a time.
    pub(super) fn padded(self, channels: usize) -> usize {
        if self == Self::Float { channels } else { channels.next_multiple_of(4) }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Features<'a> {
    Float(Rows<'a, f32>),
    Int8(Rows<'a, i8>),
}

pub(crate) enum FeaturesMut<'a> {
    Float(RowsMut<'a, f32>),
    Int8(RowsMut<'a, i8>),
}

impl<'a> Features<'a> {
    pub(crate) fn floats(self) -> Rows<'a, f32> {
        let Self::Float(rows) = self else { unreachable!("checked when the model was opened") };
        rows
    }

    pub(super) fn int8(self) -> Rows<'a, i8> {
        let Self::Int8(rows) = self else { unreachable!("checked when the model was opened") };
        rows
    }
}
