//! LAZ chunks. `laz` trusts its input, so sizes are checked here first.

use std::cell::Cell;
use std::io::Cursor;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use laz::laszip::{ChunkTable, ChunkTableEntry};
use laz::record::{
    LayeredPointRecordCompressor, LayeredPointRecordDecompressor, RecordCompressor,
    RecordDecompressor, SequentialPointRecordCompressor, SequentialPointRecordDecompressor,
};
use laz::{LazItem, LazItemRecordBuilder, LazItemType, LazVlr};

use super::container::{Container, Kind};
use super::header::{FIRST_EXTENDED_FORMAT, Header, POINT_LEN, unsigned};
use crate::error::{Cause, Result, ensure, malformed};
use crate::source::Source;

pub(super) const CODEC: Kind = (LazVlr::USER_ID, LazVlr::RECORD_ID);
/// Records are decoded this many bytes at a time, so memory follows the data and not its claims.
const STEP_BYTES: usize = 1 << 16;
/// The coder's probabilities have 15 bits, so even identical points take more room than this.
const MAX_POINTS_PER_BYTE: usize = 1 << 13;
/// The decoder keeps some kilobytes of statistics for each extra byte.
const MAX_RECORD_BYTES: usize = 4096;

pub(super) struct Chunk {
    bytes: Range<usize>,
    pub(super) count: usize,
}

/// How the records of one file are compressed.
pub(super) struct Codec {
    record: LazVlr,
    record_len: usize,
    is_layered: bool,
    /// The first LAZ files have one stream and no chunk table.
    is_chunked: bool,
}

impl Codec {
    /// The usual codec for a header's point format.
    pub(super) fn new(header: &Header) -> Result<Self> {
        let (format, record_len) = (header.point_format(), header.get(POINT_LEN));
        ensure!(
            record_len <= MAX_RECORD_BYTES,
            "a point has {record_len} bytes, but the limit for LAZ is {MAX_RECORD_BYTES}"
        );
        let extra = record_len - super::fields::standard(format)?.1;
        let items = LazItemRecordBuilder::default_for_point_format_id(format as u8, extra as u16);
        let record = LazVlr::from_laz_items(items.map_err(unsupported)?);
        Ok(Self {
            record,
            record_len,
            is_layered: format >= FIRST_EXTENDED_FORMAT,
            is_chunked: true,
        })
    }

    /// The codec that a file names.
    pub(super) fn of(container: &Container) -> Result<Self> {
        let bytes = container.find(CODEC).next();
        let bytes = bytes.ok_or_else(|| malformed!("it is compressed, but has no LAZ record"))?;
        let record = LazVlr::from_buffer(bytes)
            .map_err(|cause| malformed!("the LAZ record is corrupt: {cause}"))?;
        let usual = Self::new(&container.header)?;
        let shape = |item: &LazItem| (item.item_type(), item.size());
        ensure!(
            record.items().iter().map(shape).eq(usual.record.items().iter().map(shape)),
            "the LAZ record does not match the header's point format: the file is corrupt"
        );
        Ok(Self { record, is_chunked: !bytes.starts_with(&[1, 0]), ..usual })
    }

    /// Gives a container this codec's record, with the version number of the one it had.
    pub(super) fn describe(&self, container: &mut Container) -> Result<()> {
        const WRITER_VERSION: Range<usize> = 4..8;
        let mut bytes = Vec::new();
        self.record.write_to(&mut bytes)?;
        if let Some(version) = container.find(CODEC).find_map(|own| own.get(WRITER_VERSION)) {
            bytes[WRITER_VERSION].copy_from_slice(version);
        }
        container.replace(CODEC, "LASzip compression", bytes);
        Ok(())
    }

    pub(super) fn chunk_size(&self) -> usize {
        self.record.chunk_size() as usize
    }

    /// The chunks that hold `count` points in these bytes of a file.
    pub(super) fn chunks(
        &self,
        source: &Source,
        points: Range<usize>,
        count: usize,
    ) -> Result<Vec<Chunk>> {
        let chunks = match count {
            0 => vec![],
            _ if self.is_chunked => self.listed_chunks(source, points, count)?,
            _ => vec![Chunk { bytes: points, count }],
        };
        for Chunk { bytes, count: held } in &chunks {
            let start = bytes.start + self.record_len;
            let mut room =
                bytes.len().saturating_sub(self.record_len).saturating_mul(MAX_POINTS_PER_BYTE);
            if self.is_layered && room > 0 {
                room = room.min(unsigned(&source.read(start..start + 4)?));
            }
            ensure!(
                *held <= room,
                "the header claims {count} points, more than the LAZ chunks hold: it is truncated or corrupt"
            );
        }
        Ok(chunks)
    }

    fn listed_chunks(
        &self,
        source: &Source,
        points: Range<usize>,
        count: usize,
    ) -> Result<Vec<Chunk>> {
        let missing =
            || malformed!("the LAZ chunk table is missing: the file is truncated or corrupt");
        let number = |at: usize| source.read(at..at + 8).map(|bytes| unsigned(&bytes));
        let (mut start, stated) = (points.start + 8, number(points.start)?);
        // A writer that cannot seek puts the table's position at the end of the file instead.
        let is_unset = stated == usize::MAX || stated < start;
        let end = if is_unset { number(source.len() - 8)? } else { stated };
        if end < start || end.saturating_add(8) > points.end {
            return Err(missing());
        }
        let entries = unsigned(&source.read(end + 4..end + 8)?);
        ensure!(
            entries <= (end - start) / 4 + 1,
            "the LAZ chunk table claims {entries} chunks: it is corrupt"
        );
        let coded = source.read(end..points.end.min(end + 64 + 16 * entries))?;
        let varies = self.record.uses_variable_size_chunks();
        let table = guarded("the LAZ chunk table", || {
            Ok(ChunkTable::read(&mut Cursor::new(coded), varies)?)
        })?;

        let (mut chunks, mut left) = (Vec::new(), count);
        for entry in table.as_ref() {
            ensure!(entry.byte_count <= (end - start) as u64, "the LAZ chunk table is corrupt");
            let bytes = start..start + entry.byte_count as usize;
            let holds = if varies { entry.point_count } else { self.chunk_size() as u64 };
            let count = holds.min(left as u64) as usize;
            (start, left) = (bytes.end, left - count);
            chunks.extend((count > 0).then_some(Chunk { bytes, count }));
        }
        ensure!(
            left == 0,
            "the header claims {count} points, but the LAZ chunks hold at most {}: it is corrupt",
            count - left
        );
        Ok(chunks)
    }

    /// Hands over the records of a chunk, some at a time.
    pub(super) fn decode(
        &self,
        source: &Source,
        chunk: &Chunk,
        mut take: impl FnMut(&mut [u8]),
    ) -> Result<()> {
        let bytes = source.read(chunk.bytes.clone())?;
        let part = format!("the LAZ chunk at byte {}", chunk.bytes.start);
        let input = Cursor::new(bytes.as_slice());
        let mut decoder: Box<dyn RecordDecompressor<_>> = if self.is_layered {
            ensure!(self.has_its_layers(&bytes), "{part} is truncated or corrupt");
            Box::new(LayeredPointRecordDecompressor::new(input))
        } else {
            Box::new(SequentialPointRecordDecompressor::new(input))
        };
        decoder.set_fields_from(self.record.items()).map_err(unsupported)?;
        let step = STEP_BYTES / self.record_len;
        let mut records = vec![0; step * self.record_len];
        for first in (0..chunk.count).step_by(step) {
            let records = &mut records[..step.min(chunk.count - first) * self.record_len];
            guarded(&part, || Ok(decoder.decompress_many(records)?))?;
            take(records);
        }
        Ok(())
    }

    /// A layered chunk is its first record, its number of points, the size of each layer, and the
    /// layers. The decoder allocates whatever those sizes say.
    fn has_its_layers(&self, bytes: &[u8]) -> bool {
        let layers = self.record.items().iter().map(|item| match item.item_type() {
            LazItemType::Point14 => 9,
            LazItemType::RGBNIR14 => 2,
            LazItemType::Byte14(size) => usize::from(size),
            _ => 1,
        });
        let sizes = self.record_len + 4..self.record_len + 4 + 4 * layers.sum::<usize>();
        bytes.get(sizes.clone()).is_some_and(|numbers| {
            numbers.chunks_exact(4).map(unsigned).fold(sizes.end, usize::saturating_add)
                <= bytes.len()
        })
    }

    /// One chunk.
    pub(super) fn encode(&self, records: &[u8]) -> Result<Vec<u8>> {
        let mut encoder: Box<dyn RecordCompressor<_>> = if self.is_layered {
            Box::new(LayeredPointRecordCompressor::new(Vec::new()))
        } else {
            Box::new(SequentialPointRecordCompressor::new(Vec::new()))
        };
        encoder.set_fields_from(self.record.items()).map_err(unsupported)?;
        encoder.compress_many(records)?;
        encoder.done()?;
        Ok(encoder.box_into_inner())
    }

    /// The table of chunks of these sizes.
    pub(super) fn table(&self, sizes: &[usize]) -> Result<Vec<u8>> {
        let (mut table, mut bytes) = (ChunkTable::default(), Vec::new());
        for &size in sizes {
            table.push(ChunkTableEntry { point_count: 0, byte_count: size as u64 });
        }
        table.write_to(&mut bytes, &self.record)?;
        Ok(bytes)
    }
}

fn unsupported(cause: laz::LasZipError) -> Cause {
    malformed!("this kind of LAZ is not supported: {cause}")
}

/// Reports a failure of the decoder as damage to `part`. It may panic on damaged data, which is
/// then no fault of the program, so the panic hook is kept from printing it.
fn guarded<T>(part: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static WRAP_HOOK: Once = Once::new();
    WRAP_HOOK.call_once(|| {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |report| {
            if !IS_GUARDED.get() {
                hook(report);
            }
        }));
    });
    IS_GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(false);
    outcome.ok().and_then(Result::ok).ok_or_else(|| malformed!("{part} is truncated or corrupt"))
}
