//! The fields of a record.

use strewn::DType;

use crate::error::{Result, ensure, excerpt, malformed};
use crate::names;
use crate::numbers::{Lane, Limits};

/// A file may have this many columns.
pub(crate) const MAX_FIELDS: usize = 4096;
/// The mask of a field that has whole bytes.
pub(crate) const WHOLE: u8 = 0xff;
/// Records are converted about this many bytes at a time, which stay in the cache.
pub(super) const STEP_BYTES: usize = 1 << 15;
/// A task reads or writes about this many bytes.
pub(super) const BLOCK_BYTES: usize = 1 << 20;

/// A value is the stored number times `scale`, plus `offset`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Units {
    pub(crate) scale: f64,
    pub(crate) offset: f64,
}

impl Units {
    pub(crate) fn value(self, stored: f64) -> f64 {
        stored * self.scale + self.offset
    }

    pub(crate) fn stored(self, value: f64) -> f64 {
        (value - self.offset) / self.scale
    }
}

/// Where an attribute or a coordinate lies in a record.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    pub(crate) width: usize,
    pub(crate) start: usize,
    /// The bits that it has of a single byte.
    pub(crate) mask: u8,
    /// One for each of its values, or none if they are stored as they are.
    pub(crate) units: Vec<Units>,
}

impl Field {
    pub(crate) fn new(name: &str, dtype: DType, width: usize, start: usize) -> Self {
        Self { name: name.to_owned(), dtype, width, start, mask: WHOLE, units: vec![] }
    }

    pub(crate) fn end(&self) -> usize {
        self.start + self.width * self.dtype.size()
    }

    /// The values that it can store in a lane.
    pub(crate) fn limits(&self, lane: usize) -> Limits {
        let stored = Limits::of(self.dtype);
        if self.mask != WHOLE {
            return Limits { high: (self.mask >> self.mask.trailing_zeros()).into(), ..stored };
        }
        let Some(units) = self.units.get(lane) else { return stored };
        let [first, last] = [stored.low, stored.high].map(|stored| units.value(stored));
        Limits { low: first.min(last), high: first.max(last), rounds: true, ..stored }
    }

    pub(super) fn lane(&self, lane: usize, record_len: usize) -> Lane {
        Lane { dtype: self.dtype, start: self.start + lane * self.dtype.size(), stride: record_len }
    }

    /// Turns its values from one byte order into the other.
    pub(super) fn swap_bytes(&self, records: &mut [u8], record_len: usize) {
        for record in records.chunks_exact_mut(record_len) {
            let values = record[self.start..self.end()].chunks_exact_mut(self.dtype.size());
            values.for_each(<[u8]>::reverse);
        }
    }
}

/// The fields of a record. All lie inside it.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(crate) axes: [Field; 3],
    pub(crate) fields: Vec<Field>,
    pub(crate) len: usize,
    pub(crate) is_big_endian: bool,
}

impl Layout {
    /// Finds the position among fields as a file names them, and gives the rest standard names.
    pub(crate) fn of_named(fields: Vec<Field>, len: usize, is_big_endian: bool) -> Result<Self> {
        let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
        let axes = require_axes(&names)?;
        let is_scalar = axes.iter().all(|&axis| fields[axis].width == 1);
        ensure!(is_scalar, "x, y and z must each have one value for a point");
        let rest = fields.iter().enumerate().filter(|(index, _)| !axes.contains(index));
        let mut rest: Vec<_> = rest.map(|(_, field)| field.clone()).collect();
        names::standardise(&mut rest.iter_mut().map(|field| &mut field.name).collect::<Vec<_>>());
        Ok(Self { axes: axes.map(|axis| fields[axis].clone()), fields: rest, len, is_big_endian })
    }
}

/// Puts the fields one after another, and returns the size of their record.
pub(crate) fn close_up(fields: &mut [Field]) -> usize {
    fields.iter_mut().fold(0, |start, field| {
        field.start = start;
        field.end()
    })
}

/// Which of these columns are x, y and z.
pub(crate) fn require_axes(names: &[impl AsRef<str>]) -> Result<[usize; 3]> {
    match names::find_axes(names) {
        [Some(x), Some(y), Some(z)] => Ok([x, y, z]),
        found => {
            let axis = names::AXES[found.iter().position(Option::is_none).unwrap_or(0)];
            let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
            Err(malformed!("none of the columns {} is {axis}", excerpt(&names.join(", "))))
        }
    }
}

/// The byte order of records that are made in memory.
pub(crate) const IS_NATIVE_BIG: bool = cfg!(target_endian = "big");

pub(super) fn is_foreign(is_big_endian: bool) -> bool {
    is_big_endian != IS_NATIVE_BIG
}

/// The number of records of this size that make about `bytes`.
pub(super) fn rows_in(bytes: usize, record_len: usize) -> usize {
    bytes.div_ceil(record_len)
}

/// The narrowest type that files have and that holds every value of `dtype`.
pub(crate) fn storable(dtype: DType) -> DType {
    match dtype {
        DType::Bool => DType::U8,
        DType::F16 | DType::BF16 => DType::F32,
        other => other,
    }
}

pub(crate) fn check_field_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_FIELDS, "it has more than {MAX_FIELDS} columns, which is the limit");
    Ok(())
}
