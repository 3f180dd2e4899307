//! Coordinates packed into one integer that sorts as they do.

use bytemuck::Pod;

use super::{MAX_DIMENSION, with_width};
use crate::Rows;
use crate::exec::{self, Chunks, Executor};

const MAX_COLUMNS: usize = MAX_DIMENSION + 1;

/// An unsigned integer with wrapping arithmetic.
pub(super) trait Key: Pod + Ord + Send + Sync {
    const MAX: Self;

    /// `value * 2^shift`, in two's complement.
    fn shifted(value: i64, shift: u32) -> Self;
    fn plus(self, other: Self) -> Self;
    /// At least the 32 bits from `shift` upward.
    fn bits_from(self, shift: u32) -> usize;
}

macro_rules! native_keys {
    ($($type:ty),+) => {$(
        impl Key for $type {
            const MAX: Self = <$type>::MAX;

            #[inline(always)]
            fn shifted(value: i64, shift: u32) -> Self {
                (value as Self).wrapping_shl(shift)
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn bits_from(self, shift: u32) -> usize {
                (self >> shift) as usize
            }
        }
    )+};
}
native_keys!(u64, u128);

/// Most significant word first. Holds nine columns of 34 bits: the whole `i32` range, and the
/// reach of any offset on both sides. Or it holds nine of 32 bits, and a row number.
pub(super) type WideKey = [u64; 5];

impl Key for WideKey {
    const MAX: Self = [u64::MAX; 5];

    fn shifted(value: i64, shift: u32) -> Self {
        let word = shift as usize / 64;
        let window = i128::from(value) << (shift % 64);
        std::array::from_fn(|at| match (4 - at).checked_sub(word) {
            None => 0,
            Some(above) => (window >> (64 * above).min(127)) as u64,
        })
    }

    fn plus(mut self, other: Self) -> Self {
        let mut carry = 0;
        for (word, other) in self.iter_mut().zip(other).rev() {
            let sum = u128::from(*word) + u128::from(other) + carry;
            (*word, carry) = (sum as u64, sum >> 64);
        }
        self
    }

    fn bits_from(self, shift: u32) -> usize {
        let at = 4 - shift as usize / 64;
        let above = at.checked_sub(1).map_or(0, |above| self[above]);
        (((u128::from(above) << 64) | u128::from(self[at])) >> (shift % 64)) as usize
    }
}

/// Evaluates an expression with `$key` as the narrowest key type that holds a packing.
macro_rules! with_key_type {
    ($packing:expr, $key:ident => $work:expr) => {
        // One bit stays free, so that `Key::MAX` can end a list.
        match $packing.bits() {
            ..64 => {
                type $key = u64;
                $work
            }
            64..128 => {
                type $key = u128;
                $work
            }
            _ => {
                type $key = $crate::coords::key::WideKey;
                $work
            }
        }
    };
}
pub(super) use with_key_type;

/// What one column's values span.
#[derive(Debug, Clone, Copy)]
struct Span {
    low: i64,
    high: i64,
    /// The bits in which any two values differ.
    varying: i64,
}

impl Span {
    fn union(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            varying: self.varying | other.varying | (self.low ^ other.low),
        }
    }
}

/// The box around some coordinates, and the power-of-two lattice that they lie on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Extent([Span; MAX_COLUMNS]);

impl Extent {
    pub(super) fn of(coordinates: Rows<'_, i32>, exec: &dyn Executor) -> Self {
        let width = coordinates.width();
        let chunks = Chunks::by_cost(coordinates.rows(), 1);
        let parts = exec::map(exec, chunks.count(), |chunk| {
            let range = chunks.range(chunk);
            Self::of_values(&coordinates.data()[range.start * width..range.end * width], width)
        });
        parts.into_iter().reduce(Self::union).unwrap_or(Self::ORIGIN)
    }

    const ORIGIN: Self = Self([Span { low: 0, high: 0, varying: 0 }; MAX_COLUMNS]);

    fn of_values(values: &[i32], width: usize) -> Self {
        // Eight rows at a time are a whole number of vectors, whatever the width.
        const BLOCK: usize = 8 * MAX_COLUMNS;
        let first: [i32; BLOCK] = std::array::from_fn(|at| values[at % width]);
        let mut low = first;
        let mut high = first;
        let mut varying = [0; BLOCK];
        crate::simd::vectorized(
            #[inline(always)]
            || {
                for block in values.chunks(8 * width) {
                    for (at, &value) in block.iter().enumerate().take(BLOCK) {
                        low[at] = low[at].min(value);
                        high[at] = high[at].max(value);
                        varying[at] |= value ^ first[at];
                    }
                }
            },
        );
        let span = |at: usize| Span {
            low: low[at].into(),
            high: high[at].into(),
            varying: varying[at].into(),
        };
        let mut extent = Self::ORIGIN;
        for (column, whole) in extent.0.iter_mut().enumerate().take(width) {
            *whole = (1..8).map(|row| span(row * width + column)).fold(span(column), Span::union);
        }
        extent
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|column| self.0[column].union(other.0[column])))
    }

    /// The extent of these coordinates, as they are and moved by each offset.
    pub(super) fn reaching<'a>(self, offsets: impl Iterator<Item = &'a [i32]>) -> Self {
        let mut reached = self;
        for offset in offsets {
            for ((span, from), &step) in reached.0[1..].iter_mut().zip(&self.0[1..]).zip(offset) {
                span.low = span.low.min(from.low + i64::from(step));
                span.high = span.high.max(from.high + i64::from(step));
                span.varying |= i64::from(step);
            }
        }
        reached
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Field {
    low: i64,
    /// Low bits that all values share, and that the key leaves out.
    dropped: u32,
    position: u32,
}

/// Gives each column just the bits that an extent needs, the batch number highest. Inside that
/// extent, the key of a moved coordinate is the sum of the keys of the coordinate and the offset.
#[derive(Debug, Clone, Copy)]
pub(super) struct Packing {
    fields: [Field; MAX_COLUMNS],
    bits: u32,
}

impl Packing {
    /// The lowest `spare_bits` of every key stay zero.
    pub(super) fn new(extent: Extent, spare_bits: u32) -> Self {
        let mut packing = Self { fields: Default::default(), bits: spare_bits };
        for (field, span) in packing.fields.iter_mut().zip(extent.0).rev() {
            let dropped = span.varying.trailing_zeros().min(63);
            *field = Field { low: span.low, dropped, position: packing.bits };
            packing.bits += i64::BITS - ((span.high - span.low) >> dropped).leading_zeros();
        }
        packing
    }

    pub(super) fn bits(&self) -> u32 {
        self.bits
    }

    #[inline(always)]
    pub(super) fn key<K: Key>(&self, coordinate: &[i32]) -> K {
        with_width(
            coordinate.len(),
            #[inline(always)]
            |width| {
                coordinate[..width].iter().zip(&self.fields).fold(
                    K::zeroed(),
                    |key, (&value, field)| {
                        let steps = (i64::from(value) - field.low) >> field.dropped;
                        key.plus(K::shifted(steps, field.position))
                    },
                )
            },
        )
    }

    pub(super) fn offset_key<K: Key>(&self, offset: &[i32]) -> K {
        offset.iter().zip(&self.fields[1..]).fold(K::zeroed(), |key, (&step, field)| {
            key.plus(K::shifted(i64::from(step) >> field.dropped, field.position))
        })
    }
}
