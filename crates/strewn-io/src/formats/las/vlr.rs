//! Variable-length records, and finding them where their count or a length is wrong.

use std::ops::Range;

use super::header::unsigned;
use crate::error::Result;
use crate::source::Source;

/// The size of a record's header, and of an extended record's.
pub(super) const RECORD_HEADER: usize = 54;
pub(super) const EXTENDED_HEADER: usize = 60;
const USER: Range<usize> = 2..18;
/// The users whose records decide how points are read.
const KNOWN_USERS: [&[u8]; 3] = [b"LASF_Spec\0", b"LASF_Projection\0", b"laszip encoded\0"];

/// The user and the number that say what a record holds.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub(super) user: &'static str,
    pub(super) id: u16,
}

/// A variable-length record, extended or not.
pub(super) struct Record {
    header: Vec<u8>,
    pub(super) data: Vec<u8>,
}

impl Record {
    pub(super) fn new(Kind { user, id }: Kind, description: &str) -> Self {
        let mut header = vec![0; RECORD_HEADER];
        header[USER][..user.len()].copy_from_slice(user.as_bytes());
        header[18..20].copy_from_slice(&id.to_le_bytes());
        header[22..][..description.len()].copy_from_slice(description.as_bytes());
        Self { header, data: vec![] }
    }

    pub(super) fn extended(kind: Kind, description: &str) -> Self {
        let mut record = Self::new(kind, description);
        record.header.splice(20..20, [0; EXTENDED_HEADER - RECORD_HEADER]);
        record
    }

    fn of(bytes: &[u8], header_len: usize) -> Self {
        Self { header: bytes[..header_len].to_vec(), data: bytes[header_len..].to_vec() }
    }

    pub(super) fn user(&self) -> String {
        text(&self.header[USER])
    }

    pub(super) fn is(&self, Kind { user, id }: Kind) -> bool {
        self.header[18..20] == id.to_le_bytes() && self.user() == user
    }

    pub(super) fn is_copc(&self) -> bool {
        self.user() == "copc"
    }

    pub(super) fn append_to(&self, bytes: &mut Vec<u8>) {
        let length = length_field(self.header.len());
        bytes.extend(&self.header[..length.start]);
        bytes.extend(&(self.data.len() as u64).to_le_bytes()[..length.len()]);
        bytes.extend(&self.header[length.end..]);
        bytes.extend(&self.data);
    }
}

fn length_field(header_len: usize) -> Range<usize> {
    if header_len == EXTENDED_HEADER { 20..28 } else { 20..22 }
}

/// The size that the record at the start of `bytes` claims, with its header.
fn stated_len(bytes: &[u8], header_len: usize) -> Option<usize> {
    Some(unsigned(&bytes.get(..header_len)?[length_field(header_len)]).saturating_add(header_len))
}

/// A fixed-size string field, up to its first zero.
pub(super) fn text(bytes: &[u8]) -> String {
    let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).trim().to_owned()
}

/// Whether `bytes` start as a header does: with zeros or LAS 1.0's signature, and a user's name.
fn starts_record(bytes: &[u8], header_len: usize) -> bool {
    bytes.len() >= header_len && matches!(bytes[..2], [0, 0] | [0xbb, 0xaa]) && {
        let user = text(&bytes[USER]);
        user.len() > 2 && user.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
    }
}

/// Whether an extended record starts at this byte of a file.
pub(super) fn starts_at(source: &Source, start: usize) -> Result<bool> {
    let bytes = source.read(start..source.len().min(start + EXTENDED_HEADER))?;
    // Even a record that is cut short claims less than a terabyte. A point's bytes seldom do.
    let is_sane = stated_len(&bytes, EXTENDED_HEADER).is_some_and(|len| (len as u64) < 1 << 40);
    Ok(is_sane && starts_record(&bytes, EXTENDED_HEADER))
}

/// Where the first record of a known user starts.
fn next_known(bytes: &[u8], header_len: usize) -> Option<usize> {
    let is_known = |header: &[u8]| KNOWN_USERS.iter().any(|user| header[USER].starts_with(user));
    bytes.windows(header_len).position(is_known)
}

/// The records in a part of a file.
pub(super) struct Found {
    pub(super) records: Vec<Record>,
    /// The bytes that belong to none.
    pub(super) rest: Vec<u8>,
    /// Whether their count and their lengths were right.
    pub(super) is_as_stated: bool,
}

pub(super) fn find(area: &[u8], count: usize, header_len: usize) -> Found {
    as_stated(area, count, header_len).unwrap_or_else(|| recover(area, header_len))
}

fn as_stated(whole: &[u8], count: usize, header_len: usize) -> Option<Found> {
    let mut area = whole;
    let mut last_body = 0;
    let mut next = || {
        let start = whole.len() - area.len();
        let len = stated_len(area, header_len)?;
        // After a wrong length, whatever is there is taken for a header, and hides the real one,
        // which starts in it or in the record before.
        let reach = whole.len().min(start.saturating_add(len).saturating_add(header_len - 1));
        let is_misaligned = !starts_record(area, header_len)
            && next_known(&whole[last_body..reach], header_len)
                .is_some_and(|at| last_body + at != start);
        last_body = start + header_len;
        area.split_off(..len).filter(|_| !is_misaligned).map(|bytes| Record::of(bytes, header_len))
    };
    let records = (0..count).map(|_| next()).collect::<Option<_>>()?;
    let has_more = starts_record(area, header_len) || next_known(area, header_len).is_some();
    (!has_more).then(|| Found { records, rest: area.to_vec(), is_as_stated: true })
}

/// Believes a length only if a record or the end follows it. No byte is dropped.
fn recover(mut area: &[u8], header_len: usize) -> Found {
    let mut records = Vec::new();
    let mut rest = Vec::new();
    let longest = if header_len == RECORD_HEADER { header_len + 0xffff } else { usize::MAX };
    loop {
        if !starts_record(area, header_len) {
            let (between, next) = area.split_at(next_known(area, header_len).unwrap_or(area.len()));
            rest.extend(between);
            area = next;
        }
        let Some(stated) = stated_len(area, header_len) else { break };
        let end = match area.get(stated..) {
            Some(after) if after.is_empty() || starts_record(after, header_len) => stated,
            _ => next_known(&area[header_len..], header_len).map_or(stated, |at| header_len + at),
        };
        let (record, after) = area.split_at(end.min(longest).min(area.len()));
        records.push(Record::of(record, header_len));
        area = after;
    }
    Found { records, rest, is_as_stated: false }
}
