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
/// The latest time, and then the earliest.
const TIMES: Range<usize> = 375..391;

/// The size of the header of each version.
const SIZES: [usize; 6] = [227, 227, 227, 235, 375, 393];
pub(super) const VERSION_1_4_BYTES: usize = SIZES[4];
/// No header is longer.
pub(super) const MAX_SIZE: usize = u16::MAX as usize;
pub(super) const COMPRESSED: usize = 0x80;
/// The bits of the global encoding.
pub(super) const STANDARD_TIME: usize = 0x01;
pub(super) const INTERNAL_WAVEFORMS: usize = 0x02;
pub(super) const EXTERNAL_WAVEFORMS: usize = 0x04;
pub(super) const SYNTHETIC_RETURNS: usize = 0x08;
pub(super) const USES_WKT: usize = 0x10;
/// Times in LAS 1.5 may count from a date that its header states.
pub(super) const TIME_OFFSET: usize = 0x40;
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
        header.set(POINT_LEN, 30);
        header
    }

    pub(super) fn parse(file: &[u8]) -> Result<Self> {
        ensure!(file.starts_with(b"LASF"), "it does not start with LASF, as LAS and LAZ files do");
        ensure!(file.len() >= SIZES[0], "the LAS header is truncated");
        let major = file[24];
        let minor = unsigned(&file[MINOR_VERSION]);
        ensure!(major == 1 && minor <= 5, "LAS {major}.{minor} is not one of 1.0 to 1.5");
        let size = unsigned(&file[HEADER_SIZE]);
        // Some LAS 1.3 writers leave out the one field that it added.
        let least = if minor >= 4 { SIZES[4] } else { SIZES[0] };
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

    /// Gives it the version and size of LAS 1.4, and returns the bytes that its version did not define.
    pub(super) fn make_version_1_4(&mut self) -> Vec<u8> {
        let minor = self.get(MINOR_VERSION);
        let own = self.0.split_off(SIZES[minor].min(self.0.len()));
        self.0.resize(VERSION_1_4_BYTES, 0);
        self.set(MINOR_VERSION, 4);
        self.set(HEADER_SIZE, VERSION_1_4_BYTES);
        if minor < 2 {
            self.set(GLOBAL_ENCODING, 0);
        }
        own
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

    fn float(&self, start: usize) -> f64 {
        f64::from_le_bytes(self.0[start..].as_chunks().0[0])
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

    /// The most points that it claims.
    pub(super) fn count(&self) -> usize {
        self.get(LEGACY_COUNT).max(self.get(COUNT))
    }

    /// Its two counts, if they disagree.
    pub(super) fn conflicting_counts(&self) -> Option<[usize; 2]> {
        let legacy = self.get(LEGACY_COUNT);
        let count = self.get(COUNT);
        (legacy != 0 && count != 0 && legacy != count.min(u32::MAX as usize))
            .then_some([legacy, count])
    }

    /// The sum of its counts for each return number.
    pub(super) fn count_by_return(&self) -> usize {
        let sum = |start: usize, size: usize, fields: usize| {
            let count = |index: usize| self.get(start + size * index..start + size * (index + 1));
            (0..fields).map(count).fold(0, usize::saturating_add)
        };
        sum(LEGACY_RETURNS, 4, 5).max(sum(RETURNS, 8, 15))
    }

    /// The lowest and the highest corner that it states, if they make a box.
    pub(super) fn bounds(&self) -> Option<[[f64; 3]; 2]> {
        let [low, high] = [8, 0].map(|end| [0, 16, 32].map(|axis| self.float(BOUNDS + axis + end)));
        (0..3)
            .all(|axis| (0.0..=f64::MAX).contains(&(high[axis] - low[axis])))
            .then_some([low, high])
    }

    /// Whether a record's position is inside its bounds, to a step of the scale.
    pub(super) fn surrounds(&self, record: &[u8]) -> bool {
        let Some([low, high]) = self.bounds() else { return false };
        self.units().into_iter().enumerate().all(|(axis, units)| {
            let value = units.value(i32::from_le_bytes(record.as_chunks().0[axis]).into());
            (low[axis] - units.scale.abs()..=high[axis] + units.scale.abs()).contains(&value)
        })
    }

    pub(super) fn units(&self) -> [Units; 3] {
        [0, 8, 16].map(|axis| Units {
            scale: self.float(SCALES + axis),
            offset: self.float(OFFSETS + axis),
        })
    }

    pub(super) fn set_units(&mut self, units: [Units; 3]) {
        for (axis, Units { scale, offset }) in units.into_iter().enumerate() {
            self.set_float(SCALES + 8 * axis, scale);
            self.set_float(OFFSETS + 8 * axis, offset);
        }
    }

    /// Sets the counts, from the number of points that have each return number.
    pub(super) fn set_counts(&mut self, returns: &[usize; 16]) -> Result<()> {
        let count: usize = returns.iter().sum();
        let fits = u32::try_from(count).is_ok();
        ensure!(fits || self.has(&COUNT), "{count} points are too many for LAS before 1.4");
        // Writers differ on when to fill the legacy fields, so a count that is right keeps its form.
        let is_legacy = match self.get(LEGACY_COUNT) {
            _ if !self.has(&COUNT) => true,
            legacy if self.get(COUNT) == count && self.conflicting_counts().is_none() => {
                legacy == count
            }
            _ => fits && self.point_format() < FIRST_EXTENDED_FORMAT,
        };
        self.set(LEGACY_COUNT, count * usize::from(is_legacy));
        self.set(COUNT, count);
        for (index, &returns) in returns[1..].iter().enumerate() {
            let legacy = LEGACY_RETURNS + 4 * index;
            let extended = RETURNS + 8 * index;
            if legacy < SCALES {
                self.set(legacy..legacy + 4, returns * usize::from(is_legacy));
            }
            self.set(extended..extended + 8, returns);
        }
        Ok(())
    }

    /// Sets the bounds from the lowest and highest stored position, unless they round to those.
    pub(super) fn set_bounds(&mut self, stored: Option<[[i32; 3]; 2]>) {
        for (axis, units) in self.units().into_iter().enumerate() {
            let ends =
                stored.map_or([0.0; 2], |ends| ends.map(|end| units.value(end[axis].into())));
            for (start, end) in [(0, ends[0].max(ends[1])), (8, ends[0].min(ends[1]))] {
                let start = BOUNDS + 16 * axis + start;
                let is_right = (self.float(start) - end).abs() <= units.scale.abs() / 2.0;
                self.set_float(start, if is_right { self.float(start) } else { end });
            }
        }
    }

    /// States that times are not seconds into a week, if this version can.
    pub(super) fn set_standard_time(&mut self) {
        if self.get(MINOR_VERSION) >= 2 {
            self.set(GLOBAL_ENCODING, self.get(GLOBAL_ENCODING) | STANDARD_TIME);
        }
    }

    pub(super) fn set_times(&mut self, [earliest, latest]: [f64; 2]) {
        if self.has(&TIMES) {
            self.set_float(TIMES.start, latest);
            self.set_float(TIMES.start + 8, earliest);
        }
    }
}
