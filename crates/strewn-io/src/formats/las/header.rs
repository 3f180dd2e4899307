//! The header, kept as its bytes so that whatever is not changed is written back as it was.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::records::Units;

pub(super) const GLOBAL_ENCODING: Range<usize> = 6..8;
pub(super) const MINOR_VERSION: Range<usize> = 25..26;
const HEADER_SIZE: Range<usize> = 94..96;
pub(super) const POINTS_START: Range<usize> = 96..100;
pub(super) const RECORD_COUNT: Range<usize> = 100..104;
pub(super) const POINT_FORMAT: Range<usize> = 104..105;
pub(super) const POINT_LEN: Range<usize> = 105..107;
const LEGACY_COUNT: Range<usize> = 107..111;
const LEGACY_RETURNS: usize = 111;
const SCALES: usize = 131;
const OFFSETS: usize = 155;
const BOUNDS: usize = 179;
pub(super) const WAVEFORM_START: Range<usize> = 227..235;
pub(super) const EXTENDED_START: Range<usize> = 235..243;
pub(super) const EXTENDED_COUNT: Range<usize> = 243..247;
const COUNT: Range<usize> = 247..255;
const RETURNS: usize = 255;

/// The size of the header of each version.
const SIZES: [usize; 5] = [227, 227, 227, 235, 375];
/// No header is longer.
pub(super) const MAX_SIZE: usize = u16::MAX as usize;
pub(super) const COMPRESSED: usize = 0x80;
/// The bit of the global encoding that says that the coordinate system is in WKT.
pub(super) const USES_WKT: usize = 0x10;
/// Formats from this one on have the wider fields of LAS 1.4.
pub(super) const FIRST_EXTENDED_FORMAT: usize = 6;

/// The little-endian integer in up to eight bytes.
pub(super) fn unsigned(bytes: &[u8]) -> usize {
    let value = bytes.iter().rev().fold(0u64, |value, &byte| (value << 8) | u64::from(byte));
    usize::try_from(value).unwrap_or(usize::MAX)
}

/// At least as long as its version requires.
#[derive(Clone)]
pub(super) struct Header(Vec<u8>);

impl Header {
    /// The header of an empty LAS 1.4 file. It has no date, so that equal clouds make equal files.
    pub(super) fn new() -> Self {
        let mut header = Self(vec![0; SIZES[4]]);
        let software = concat!("strewn ", env!("CARGO_PKG_VERSION"));
        for (start, text) in [(0, "LASF"), (24, "\x01\x04OTHER"), (58, software)] {
            header.0[start..][..text.len()].copy_from_slice(text.as_bytes());
        }
        header.set(GLOBAL_ENCODING, USES_WKT);
        header.set(HEADER_SIZE, SIZES[4]);
        header.set(POINT_FORMAT, FIRST_EXTENDED_FORMAT);
        header
    }

    pub(super) fn parse(file: &[u8]) -> Result<Self> {
        ensure!(file.starts_with(b"LASF"), "it does not start with LASF, as LAS and LAZ files do");
        ensure!(file.len() >= SIZES[0], "the LAS header is truncated");
        let (major, minor) = (file[24], unsigned(&file[MINOR_VERSION]));
        ensure!(major == 1 && minor <= 4, "LAS {major}.{minor} is not one of 1.0 to 1.4");
        let size = unsigned(&file[HEADER_SIZE]);
        // Some LAS 1.3 writers leave out the one field that it added.
        let least = if minor == 4 { SIZES[4] } else { SIZES[0] };
        ensure!(least <= size, "the header has {size} bytes, too few for LAS 1.{minor}");
        ensure!(size <= file.len(), "the LAS header is truncated or corrupt");
        let header = Self(file[..size].to_vec());
        for Units { scale, offset } in header.units() {
            ensure!(
                scale != 0.0 && (scale * f64::from(i32::MAX)).abs() + offset.abs() < f64::MAX,
                "the header's scale {scale:?} and offset {offset:?} give no positions"
            );
        }
        Ok(header)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether this version has the field.
    pub(super) fn has(&self, field: &Range<usize>) -> bool {
        field.end <= SIZES[unsigned(&self.0[MINOR_VERSION])].min(self.0.len())
    }

    /// An integer, or zero if this version lacks it.
    pub(super) fn get(&self, field: Range<usize>) -> usize {
        if self.has(&field) { unsigned(&self.0[field]) } else { 0 }
    }

    /// Sets an integer, unless this version lacks it.
    pub(super) fn set(&mut self, field: Range<usize>, value: usize) {
        if self.has(&field) {
            let len = field.len();
            self.0[field].copy_from_slice(&(value as u64).to_le_bytes()[..len]);
        }
    }

    fn set_float(&mut self, start: usize, value: f64) {
        self.0[start..][..8].copy_from_slice(&value.to_le_bytes());
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.get(POINT_FORMAT) & 0xc0 != 0
    }

    pub(super) fn point_format(&self) -> usize {
        self.get(POINT_FORMAT) & 0x3f
    }

    /// The number of points that it claims.
    pub(super) fn count(&self) -> Result<usize> {
        let (legacy, count) = (self.get(LEGACY_COUNT), self.get(COUNT));
        ensure!(
            legacy == 0 || count == 0 || legacy == count.min(u32::MAX as usize),
            "the header claims both {legacy} and {count} points: it is corrupt"
        );
        Ok(legacy.max(count))
    }

    pub(super) fn units(&self) -> [Units; 3] {
        let float = |start: usize| f64::from_le_bytes(self.0[start..].as_chunks().0[0]);
        [0, 8, 16].map(|axis| Units { scale: float(SCALES + axis), offset: float(OFFSETS + axis) })
    }

    pub(super) fn set_units(&mut self, units: [Units; 3]) {
        for (axis, Units { scale, offset }) in units.into_iter().enumerate() {
            self.set_float(SCALES + 8 * axis, scale);
            self.set_float(OFFSETS + 8 * axis, offset);
        }
    }

    /// Sets the counts and the bounds.
    pub(super) fn describe(&mut self, summary: &Summary) -> Result<()> {
        let count: usize = summary.returns.iter().sum();
        let fits = u32::try_from(count).is_ok();
        ensure!(fits || self.has(&COUNT), "{count} points are too many for LAS before 1.4");
        let is_legacy = !self.has(&COUNT) || (fits && self.point_format() < FIRST_EXTENDED_FORMAT);
        self.set(LEGACY_COUNT, count * usize::from(is_legacy));
        self.set(COUNT, count);
        for (index, &returns) in summary.returns[1..].iter().enumerate() {
            let (legacy, extended) = (LEGACY_RETURNS + 4 * index, RETURNS + 8 * index);
            if legacy < SCALES {
                self.set(legacy..legacy + 4, returns * usize::from(is_legacy));
            }
            self.set(extended..extended + 8, returns);
        }
        for (axis, units) in self.units().into_iter().enumerate() {
            let ends = [summary.low[axis], summary.high[axis]];
            let ends = ends.map(|end| if count == 0 { 0.0 } else { units.value(end.into()) });
            self.set_float(BOUNDS + 16 * axis, ends[0].max(ends[1]));
            self.set_float(BOUNDS + 16 * axis + 8, ends[0].min(ends[1]));
        }
        Ok(())
    }
}

/// What a header says about the points.
pub(super) struct Summary {
    low: [i32; 3],
    high: [i32; 3],
    /// How many have each return number.
    returns: [usize; 16],
}

impl Summary {
    pub(super) const EMPTY: Self =
        Self { low: [i32::MAX; 3], high: [i32::MIN; 3], returns: [0; 16] };

    pub(super) fn of(records: &[u8], header: &Header) -> Self {
        let mask = if header.point_format() < FIRST_EXTENDED_FORMAT { 0x07 } else { 0x0f };
        let mut summary = Self::EMPTY;
        for record in records.chunks_exact(header.get(POINT_LEN)) {
            summary.returns[usize::from(record[14] & mask)] += 1;
            for (axis, &stored) in record[..12].as_chunks().0.iter().enumerate() {
                summary.low[axis] = summary.low[axis].min(i32::from_le_bytes(stored));
                summary.high[axis] = summary.high[axis].max(i32::from_le_bytes(stored));
            }
        }
        summary
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.low = std::array::from_fn(|axis| self.low[axis].min(other.low[axis]));
        self.high = std::array::from_fn(|axis| self.high[axis].max(other.high[axis]));
        self.returns = std::array::from_fn(|number| self.returns[number] + other.returns[number]);
    }

    /// Bytes that are equal only for equal summaries.
    pub(super) fn fingerprint(&self) -> Vec<u8> {
        let ends = self.low.iter().chain(&self.high).map(|&end| end as u64);
        ends.chain(self.returns.map(|count| count as u64)).flat_map(u64::to_le_bytes).collect()
    }
}
