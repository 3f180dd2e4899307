//! The header and variable-length records around a file's points.

use std::ops::Range;

use las::raw::Header;

use crate::error::{Result, ensure, malformed};

/// The size of a record's header, and of an extended record's.
const RECORD_HEADER: usize = 54;
const EXTENDED_HEADER: usize = 60;

/// A variable-length record, extended or not.
pub(super) struct Record<'a> {
    header: &'a [u8],
    pub(super) data: &'a [u8],
}

impl Record<'_> {
    pub(super) fn is(&self, user: &str, id: u16) -> bool {
        text(&self.header[2..18]) == user && self.header[18..20] == id.to_le_bytes()
    }
}

/// A fixed-size string field, up to its first zero.
pub(super) fn text(bytes: &[u8]) -> String {
    let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).trim().to_owned()
}

/// The little-endian integer in up to eight bytes.
pub(super) fn unsigned(bytes: &[u8]) -> usize {
    let value = bytes.iter().rev().fold(0u64, |value, &byte| (value << 8) | u64::from(byte));
    usize::try_from(value).unwrap_or(usize::MAX)
}

pub(super) struct Container<'a> {
    header: Header,
    records: Vec<Record<'a>>,
    /// The part of the file that the points may fill.
    pub(super) points: Range<usize>,
    /// The number of points that the header claims.
    pub(super) count: usize,
}

impl<'a> Container<'a> {
    pub(super) fn parse(file: &'a [u8]) -> Result<Self> {
        ensure!(file.starts_with(b"LASF"), "it does not start with LASF, as LAS and LAZ files do");
        let header = Header::read_from(file)
            .map_err(|cause| malformed!("the LAS header is truncated or corrupt: {cause}"))?;
        let (version, start) = (header.version, header.offset_to_point_data as usize);
        ensure!(version.major == 1 && version.minor <= 4, "LAS {version} is not one of 1.0 to 1.4");
        ensure!(
            (usize::from(header.header_size)..=file.len()).contains(&start),
            "the points start at byte {start} of {}: the file is truncated or corrupt",
            file.len()
        );
        let before_points = &file[usize::from(header.header_size)..start];
        let mut records = split(before_points, header.number_of_variable_length_records, false)?;
        let mut end = file.len();
        if let Some(extended) = header.evlr.filter(|extended| extended.number_of_evlrs > 0) {
            end = usize::try_from(extended.start_of_first_evlr).unwrap_or(usize::MAX);
            ensure!(
                (start..=file.len()).contains(&end),
                "the extended records start at byte {end} of {}: the file is truncated or corrupt",
                file.len()
            );
            records.extend(split(&file[end..], extended.number_of_evlrs, true)?);
        }
        let count = match (header.number_of_point_records, header.large_file) {
            (0, Some(large)) => {
                usize::try_from(large.number_of_point_records).unwrap_or(usize::MAX)
            }
            (legacy, _) => legacy as usize,
        };
        let container = Self { header, records, points: start..end, count };
        let (scale, offset) = (container.scale(), container.offset());
        ensure!(
            scale.iter().chain(&offset).all(|value| value.is_finite()) && !scale.contains(&0.0),
            "the header's scale {scale:?} and offset {offset:?} give no positions"
        );
        Ok(container)
    }

    pub(super) fn record(&self, user: &str, id: u16) -> Option<&'a [u8]> {
        self.records.iter().find(|record| record.is(user, id)).map(|record| record.data)
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.header.point_data_record_format & 0xc0 != 0
    }

    pub(super) fn point_format(&self) -> u8 {
        self.header.point_data_record_format & 0x3f
    }

    pub(super) fn record_len(&self) -> usize {
        self.header.point_data_record_length.into()
    }

    pub(super) fn scale(&self) -> [f64; 3] {
        [self.header.x_scale_factor, self.header.y_scale_factor, self.header.z_scale_factor]
    }

    pub(super) fn offset(&self) -> [f64; 3] {
        [self.header.x_offset, self.header.y_offset, self.header.z_offset]
    }
}

fn split(mut bytes: &[u8], count: u32, extended: bool) -> Result<Vec<Record<'_>>> {
    let (header_len, length) =
        if extended { (EXTENDED_HEADER, 20..28) } else { (RECORD_HEADER, 20..22) };
    let mut next = || {
        let (header, rest) = bytes.split_at_checked(header_len)?;
        let (data, rest) = rest.split_at_checked(unsigned(&header[length.clone()]))?;
        bytes = rest;
        Some(Record { header, data })
    };
    let cut =
        |number| malformed!("variable-length record {number} of {count} is truncated or corrupt");
    (1..=count).map(|number| next().ok_or_else(|| cut(number))).collect()
}
