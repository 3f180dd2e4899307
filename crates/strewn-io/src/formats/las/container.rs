//! Everything in a file but its points: the header, and the variable-length records around them.

use std::ops::Range;

use super::header::{self, Header, unsigned};
use crate::Metadata;
use crate::error::{Result, ensure, malformed};
use crate::source::Source;

/// The size of a record's header, and of an extended record's.
const RECORD_HEADER: usize = 54;
const EXTENDED_HEADER: usize = 60;
/// The keys of the metadata that holds what comes before the points, and what comes after.
const HEAD: &str = "las.head";
const TAIL: &str = "las.tail";

/// The user and the number that say what a record holds.
pub(super) type Kind = (&'static str, u16);
const WAVEFORMS: Kind = ("LASF_Spec", 65535);

/// A variable-length record, extended or not.
pub(super) struct Record {
    header: Vec<u8>,
    pub(super) data: Vec<u8>,
}

impl Record {
    fn new((user, id): Kind, description: &str) -> Self {
        let mut header = vec![0; RECORD_HEADER];
        header[2..][..user.len()].copy_from_slice(user.as_bytes());
        header[18..20].copy_from_slice(&id.to_le_bytes());
        header[22..][..description.len()].copy_from_slice(description.as_bytes());
        Self { header, data: vec![] }
    }

    pub(super) fn user(&self) -> String {
        text(&self.header[2..18])
    }

    pub(super) fn is(&self, (user, id): Kind) -> bool {
        self.header[18..20] == id.to_le_bytes() && self.user() == user
    }

    fn append_to(&self, bytes: &mut Vec<u8>) {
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

/// A fixed-size string field, up to its first zero.
pub(super) fn text(bytes: &[u8]) -> String {
    let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).trim().to_owned()
}

pub(super) struct Container {
    pub(super) header: Header,
    records: Vec<Record>,
    /// Whatever lies between the records and the points.
    padding: Vec<u8>,
    extended: Vec<Record>,
}

impl Container {
    /// A file's container, the metadata that keeps it, and the bytes that the points may fill.
    pub(super) fn read(source: &Source) -> Result<(Self, Metadata, Range<usize>)> {
        let header = Header::parse(&source.head(header::MAX_SIZE)?)?;
        let (start, len) = (header.get(header::POINTS_START), source.len());
        ensure!(
            (header.bytes().len()..=len).contains(&start),
            "the points start at byte {start} of {len}: the file is truncated or corrupt"
        );
        let end = match extended_records(&header) {
            (0, _) => len,
            (_, end) => end,
        };
        ensure!(
            (start..=len).contains(&end),
            "the extended records start at byte {end} of {len}: the file is truncated or corrupt"
        );
        let (head, tail) = (source.read(0..start)?, source.read(end..len)?);
        let container = Self::parse(&head, &tail)?;
        Ok((container, [(HEAD.into(), head), (TAIL.into(), tail)].into(), start..end))
    }

    /// The container of the file that a cloud came from, if that was LAS.
    pub(super) fn kept_in(metadata: &Metadata) -> Result<Option<Self>> {
        let parts = metadata.get(HEAD).zip(metadata.get(TAIL));
        parts.map(|(head, tail)| Self::parse(head, tail)).transpose()
    }

    pub(super) fn new() -> Self {
        Self { header: Header::new(), records: vec![], padding: vec![], extended: vec![] }
    }

    fn parse(head: &[u8], mut tail: &[u8]) -> Result<Self> {
        let header = Header::parse(head)?;
        let mut rest = &head[header.bytes().len()..];
        let records = split(&mut rest, header.get(header::RECORD_COUNT), RECORD_HEADER)?;
        let extended = split(&mut tail, extended_records(&header).0, EXTENDED_HEADER)?;
        Ok(Self { header, records, padding: rest.to_vec(), extended })
    }

    /// The contents of each record of this kind.
    pub(super) fn find(&self, kind: Kind) -> impl Iterator<Item = &[u8]> {
        let all = self.records.iter().chain(&self.extended);
        all.filter(move |record| record.is(kind)).map(|record| record.data.as_slice())
    }

    pub(super) fn remove(&mut self, is_unwanted: impl Fn(&Record) -> bool) {
        self.records.retain(|record| !is_unwanted(record));
        self.extended.retain(|record| !is_unwanted(record));
    }

    /// Leaves one record of this kind, where the first was, with `data` of at most 65,535 bytes.
    pub(super) fn replace(&mut self, kind: Kind, description: &str, data: Vec<u8>) {
        let (index, record) = match self.records.iter().position(|record| record.is(kind)) {
            Some(index) => (index, self.records.remove(index)),
            None => (self.records.len(), Record::new(kind, description)),
        };
        self.remove(|record| record.is(kind));
        self.records.insert(index, Record { data, ..record });
    }

    /// What comes before the points.
    pub(super) fn head(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.records.iter().for_each(|record| record.append_to(&mut rest));
        rest.extend(&self.padding);
        self.header.set(header::RECORD_COUNT, self.records.len());
        self.header.set(header::POINTS_START, self.header.bytes().len() + rest.len());
        [self.header.bytes(), &rest].concat()
    }

    /// What comes after the points, which end at byte `start`. The header is made to point at it.
    pub(super) fn tail(&mut self, start: usize) -> Vec<u8> {
        let (mut tail, count) = (Vec::new(), self.extended.len());
        if count > 0 || self.header.get(header::EXTENDED_COUNT) > 0 {
            self.header.set(header::EXTENDED_START, if count > 0 { start } else { 0 });
            self.header.set(header::EXTENDED_COUNT, count);
        }
        for record in &self.extended {
            if record.is(WAVEFORMS) || !self.header.has(&header::EXTENDED_COUNT) {
                self.header.set(header::WAVEFORM_START, start + tail.len());
            }
            record.append_to(&mut tail);
        }
        tail
    }
}

/// The number of extended records, and where they start. LAS 1.3 can have one, of waveforms.
fn extended_records(header: &Header) -> (usize, usize) {
    const HOLDS_WAVEFORMS: usize = 0x02;
    let waveforms = header.get(header::WAVEFORM_START);
    match header.get(header::EXTENDED_COUNT) {
        0 if waveforms > 0 && header.get(header::GLOBAL_ENCODING) & HOLDS_WAVEFORMS != 0 => {
            (1, waveforms)
        }
        count => (count, header.get(header::EXTENDED_START)),
    }
}

fn split(bytes: &mut &[u8], count: usize, header_len: usize) -> Result<Vec<Record>> {
    let mut next = || {
        let header = bytes.split_off(..header_len)?.to_vec();
        let data = bytes.split_off(..unsigned(&header[length_field(header_len)]))?.to_vec();
        Some(Record { header, data })
    };
    let cut =
        |number| malformed!("variable-length record {number} of {count} is truncated or corrupt");
    (1..=count).map(|number| next().ok_or_else(|| cut(number))).collect()
}
