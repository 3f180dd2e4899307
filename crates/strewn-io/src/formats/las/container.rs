//! Everything in a file but its points: the header, and the variable-length records around them.

use std::ops::Range;

use super::header::{self, Header, unsigned};
use super::vlr::{self, EXTENDED_HEADER, Kind, RECORD_HEADER, Record};
use crate::cloud::Metadata;
use crate::error::{Result, ensure};
use crate::report::Report;
use crate::source::Source;

/// The keys of the metadata that holds what comes before the points, and what comes after.
const HEAD: &str = "las.head";
const TAIL: &str = "las.tail";
pub(super) const WAVEFORMS: Kind = Kind { user: "LASF_Spec", id: 65535 };

pub(super) struct Container {
    pub(super) header: Header,
    records: Vec<Record>,
    /// Whatever lies between the records and the points.
    padding: Vec<u8>,
    extended: Vec<Record>,
}

impl Container {
    /// What comes before a file's points, which the metadata keeps, and the bytes that they may fill.
    pub(super) fn read_head(
        source: &Source,
        metadata: &mut Metadata,
        report: &mut Report,
    ) -> Result<(Self, Range<usize>)> {
        let header = Header::parse(&source.head(header::MAX_SIZE)?)?;
        let start = header.get(header::POINTS_START);
        let len = source.len();
        ensure!(
            (header.bytes().len()..=len).contains(&start),
            "the points start at byte {start} of {len}: the file is truncated or corrupt"
        );
        // Where the points end if the header is right. For LAZ that is where their table starts.
        let claimed_end = if header.is_compressed() {
            unsigned(&source.read(start..len.min(start + 8))?).saturating_add(8)
        } else {
            header.count().saturating_mul(header.get(header::POINT_LEN)).saturating_add(start)
        };
        let (count, stated) = extended_records(&header);
        let is_credible = count > 0
            && (start..=len).contains(&stated)
            && ((header.count() > 0 && stated >= claimed_end) || vlr::starts_at(source, stated)?);
        let head = source.read(0..start)?;
        let container = Self::parse_head(&head, report)?;
        metadata.insert(HEAD.into(), head);
        Ok((container, start..if is_credible { stated } else { len }))
    }

    /// Adds what follows the points. The `gap` is from their end to the end of their room.
    pub(super) fn read_tail(
        &mut self,
        source: &Source,
        gap: Range<usize>,
        metadata: &mut Metadata,
        report: &mut Report,
    ) -> Result<()> {
        let may_have =
            self.header.has(&header::EXTENDED_COUNT) || extended_records(&self.header).0 > 0;
        let start =
            if may_have && vlr::starts_at(source, gap.start)? { gap.start } else { gap.end };
        if start > gap.start {
            report.omit(format_args!("{} bytes after the points", start - gap.start));
        }
        let tail = source.read(start..source.len())?;
        self.parse_tail(&tail, report);
        metadata.insert(TAIL.into(), tail);
        Ok(())
    }

    /// The container of the file that a cloud came from, if that was LAS.
    pub(super) fn kept_in(metadata: &Metadata) -> Result<Option<Self>> {
        let Some((head, tail)) = metadata.get(HEAD).zip(metadata.get(TAIL)) else {
            return Ok(None);
        };
        let mut container = Self::parse_head(head, &mut Report::default())?;
        container.parse_tail(tail, &mut Report::default());
        Ok(Some(container))
    }

    pub(super) fn new() -> Self {
        Self { header: Header::new(), records: vec![], padding: vec![], extended: vec![] }
    }

    fn parse_head(head: &[u8], report: &mut Report) -> Result<Self> {
        let header = Header::parse(head)?;
        let count = header.get(header::RECORD_COUNT);
        let (records, padding) = find(&head[header.bytes().len()..], count, RECORD_HEADER, report);
        Ok(Self { header, records, padding, extended: vec![] })
    }

    fn parse_tail(&mut self, tail: &[u8], report: &mut Report) {
        let (records, rest) = find(tail, extended_records(&self.header).0, EXTENDED_HEADER, report);
        self.extended = records;
        if !rest.is_empty() {
            report.omit(format_args!("{} bytes that are in no extended record", rest.len()));
        }
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().chain(&self.extended)
    }

    /// The contents of each record of this kind.
    pub(super) fn find(&self, kind: Kind) -> impl Iterator<Item = &[u8]> {
        self.records().filter(move |record| record.is(kind)).map(|record| record.data.as_slice())
    }

    pub(super) fn find_mut(&mut self, kind: Kind) -> impl Iterator<Item = &mut [u8]> {
        let all = self.records.iter_mut().chain(&mut self.extended);
        all.filter(move |record| record.is(kind)).map(|record| record.data.as_mut_slice())
    }

    pub(super) fn remove(&mut self, is_unwanted: impl Fn(&Record) -> bool) {
        self.records.retain(|record| !is_unwanted(record));
        self.extended.retain(|record| !is_unwanted(record));
    }

    /// Leaves one record of this kind, where the first was. Over 65,535 bytes make an extended one.
    pub(super) fn replace(&mut self, kind: Kind, description: &str, data: Vec<u8>) {
        if data.len() > usize::from(u16::MAX) {
            return self.replace_extended(kind, description, data);
        }
        let (index, mut record) = match self.records.iter().position(|record| record.is(kind)) {
            Some(index) => (index, self.records.remove(index)),
            None => (self.records.len(), Record::new(kind, description)),
        };
        self.remove(|record| record.is(kind));
        record.data = data;
        self.records.insert(index, record);
    }

    pub(super) fn insert_first(&mut self, kind: Kind, description: &str, data: Vec<u8>) {
        let mut record = Record::new(kind, description);
        record.data = data;
        self.records.insert(0, record);
    }

    /// Makes it LAS 1.4. What its writer added to the header goes between the records and the points.
    pub(super) fn make_version_1_4(&mut self) {
        self.padding.extend(self.header.make_version_1_4());
    }

    /// Leaves one record of this kind, which is the last extended one.
    pub(super) fn replace_extended(&mut self, kind: Kind, description: &str, data: Vec<u8>) {
        self.remove(|record| record.is(kind));
        let mut record = Record::extended(kind, description);
        record.data = data;
        self.extended.push(record);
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
        let mut tail = Vec::new();
        let count = self.extended.len();
        if count > 0 || self.header.get(header::EXTENDED_COUNT) > 0 {
            self.header.set(header::EXTENDED_START, if count > 0 { start } else { 0 });
            self.header.set(header::EXTENDED_COUNT, count);
        }
        if self.header.get(header::GLOBAL_ENCODING) & header::INTERNAL_WAVEFORMS != 0 {
            self.header.set(header::WAVEFORM_START, 0);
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

/// The number of extended records, and where they start. That of waveforms may come first and not
/// be counted, as in LAS 1.3, which has no other.
fn extended_records(header: &Header) -> (usize, usize) {
    let count = header.get(header::EXTENDED_COUNT);
    let start = header.get(header::EXTENDED_START);
    let waveforms = header.get(header::WAVEFORM_START);
    let is_inside = header.get(header::GLOBAL_ENCODING) & header::INTERNAL_WAVEFORMS != 0;
    if is_inside && waveforms > 0 && (count == 0 || waveforms < start) {
        (count.saturating_add(1), waveforms)
    } else {
        (count, start)
    }
}

/// The records in `area`, and the bytes that belong to none.
fn find(
    area: &[u8],
    count: usize,
    header_len: usize,
    report: &mut Report,
) -> (Vec<Record>, Vec<u8>) {
    let vlr::Found { records, rest, is_as_stated } = vlr::find(area, count, header_len);
    if !is_as_stated {
        let kind = if header_len == EXTENDED_HEADER { "extended " } else { "" };
        let found = records.len();
        report.remark(format_args!(
            "the count or a length of the {kind}variable-length records is wrong: {count} are claimed, and {found} were found"
        ));
    }
    (records, rest)
}
