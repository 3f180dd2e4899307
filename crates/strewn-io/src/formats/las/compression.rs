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
use laz::{
    DecompressionSelection, LazItem, LazItemRecordBuilder, LazItemType, LazVlr, LazVlrBuilder,
};

use super::container::Container;
use super::header::{FIRST_EXTENDED_FORMAT, Header, POINT_LEN, unsigned};
use super::vlr::Kind;
use crate::error::{Cause, Result, ensure, malformed};
use crate::source::Source;

pub(super) const CODEC: Kind = Kind { user: LazVlr::USER_ID, id: LazVlr::RECORD_ID };
/// Records are decoded this many bytes at a time, so memory follows the data and not its claims.
const STEP_BYTES: usize = 1 << 16;
/// The coder's probabilities have 15 bits, so even identical points take more room than this.
const MAX_POINTS_PER_BYTE: usize = 1 << 13;
/// The decoder keeps some kilobytes of statistics for each extra byte.
const MAX_RECORD_BYTES: usize = 4096;

/// Points that can be read without any others.
pub(super) struct Chunk {
    pub(super) bytes: Range<usize>,
    pub(super) count: usize,
}

/// The bytes and the points of a chunk that was written.
pub(super) struct ChunkSize {
    pub(super) len: usize,
    pub(super) count: usize,
}

/// The layers to decode, of the point formats that have them. Other fields get arbitrary values.
#[derive(Clone, Copy)]
pub(super) struct Layers(DecompressionSelection);

impl Layers {
    pub(super) fn all() -> Self {
        Self(DecompressionSelection::all())
    }

    /// Those of the position and of these standard fields. None stands for extra bytes.
    pub(super) fn holding<'a>(fields: impl Iterator<Item = Option<&'a str>>) -> Self {
        use DecompressionSelection as Layer;
        let layer = |field: Option<&str>| match field {
            None => Layer::ALL_EXTRA_BYTES,
            Some("return_number" | "number_of_returns") => Layer::XY_RETURNS_CHANNEL,
            Some("classification") => Layer::CLASSIFICATION,
            Some("synthetic" | "key_point" | "withheld" | "overlap") => Layer::FLAGS,
            Some("scanner_channel" | "scan_direction_flag" | "edge_of_flight_line") => Layer::FLAGS,
            Some("intensity") => Layer::INTENSITY,
            Some("scan_angle") => Layer::SCAN_ANGLE,
            Some("user_data") => Layer::USER_DATA,
            Some("point_source_id") => Layer::POINT_SOURCE_ID,
            Some("gps_time") => Layer::GPS_TIME,
            Some("red" | "green" | "blue") => Layer::RGB,
            Some("nir") => Layer::NIR,
            Some(_) => Layer::WAVEPACKET,
        };
        Self(DecompressionSelection(fields.map(layer).fold(Layer::Z, |all, one| all | one)))
    }
}

/// How the records of one file are compressed.
#[derive(Clone)]
pub(super) struct Codec {
    record: LazVlr,
    record_len: usize,
    pub(super) is_layered: bool,
    /// The first LAZ files have one stream and no chunk table.
    pub(super) is_chunked: bool,
}

impl Codec {
    /// The usual codec for a header's point format.
    pub(super) fn new(header: &Header) -> Result<Self> {
        let format = header.point_format();
        let record_len = header.get(POINT_LEN);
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

    /// The same, with this many points in every chunk but the last, or else any number.
    pub(super) fn with_chunk_size(self, size: Option<usize>) -> Self {
        let builder = LazVlrBuilder::new(self.record.items().clone());
        let builder = match size {
            Some(size) => builder.with_fixed_chunk_size(size as u32),
            None => builder.with_variable_chunk_size(),
        };
        Self { record: builder.build(), ..self }
    }

    /// Whether it codes each field in the version that [`Self::new`] does.
    pub(super) fn has_usual_versions(&self, header: &Header) -> bool {
        Self::new(header).is_ok_and(|usual| usual.record.items() == self.record.items())
    }

    /// Gives a container this codec's record, with the version number of the one it had.
    pub(super) fn describe(&self, container: &mut Container) -> Result<()> {
        const WRITER_VERSION: Range<usize> = 4..8;
        let mut bytes = Vec::new();
        self.record.write_to(&mut bytes)?;
        // The items come last, each with its version last. LASzip has only version 1 of wave
        // packets, which `laz` codes in the same way but calls 2.
        let items = self.record.items().iter().rev().zip(bytes.rchunks_exact_mut(6));
        for (_, item) in items.filter(|(item, _)| item.item_type() == LazItemType::WavePacket13) {
            item[4] = 1;
        }
        if let Some(version) = container.find(CODEC).find_map(|own| own.get(WRITER_VERSION)) {
            bytes[WRITER_VERSION].copy_from_slice(version);
        }
        container.replace(CODEC, "LASzip compression", bytes);
        Ok(())
    }

    /// The number of points in every chunk but the last, unless it varies.
    pub(super) fn chunk_size(&self) -> Option<usize> {
        (!self.record.uses_variable_size_chunks()).then_some(self.record.chunk_size() as usize)
    }

    /// The size and the most points of each chunk in a table, and the table's own size.
    pub(super) fn read_table(&self, bytes: &[u8]) -> Option<(Vec<(usize, usize)>, usize)> {
        let mut input = Cursor::new(bytes);
        let size = self.chunk_size();
        let table = guarded(|| ChunkTable::read(&mut input, size.is_none()).ok())?;
        let entry = |entry: &ChunkTableEntry| {
            (entry.byte_count as usize, size.unwrap_or(entry.point_count as usize))
        };
        Some((table.as_ref().iter().map(entry).collect(), input.position() as usize))
    }

    /// A layered chunk starts with its first record, its number of points and each layer's size.
    pub(super) fn preamble_len(&self) -> usize {
        let layers = self.record.items().iter().map(|item| match item.item_type() {
            LazItemType::Point14 => 9,
            LazItemType::RGBNIR14 => 2,
            LazItemType::Byte14(size) => usize::from(size),
            _ => 1,
        });
        self.record_len + 4 + 4 * layers.sum::<usize>()
    }

    /// The layered chunk that starts `area`, if it ends inside it. The decoder allocates whatever
    /// the layers claim.
    fn layered_chunk(&self, source: &Source, area: &Range<usize>) -> Result<Option<Chunk>> {
        if area.len() < self.preamble_len() {
            return Ok(None);
        }
        let numbers =
            source.read(area.start + self.record_len..area.start + self.preamble_len())?;
        let count = unsigned(&numbers[..4]);
        let layers = numbers[4..].chunks_exact(4).map(unsigned);
        let len = layers.fold(self.preamble_len(), usize::saturating_add);
        let is_credible =
            len <= area.len() && (1..=len.saturating_mul(MAX_POINTS_PER_BYTE)).contains(&count);
        Ok(is_credible.then(|| Chunk { bytes: area.start..area.start + len, count }))
    }

    /// A layered chunk with no byte after its layers, which states the points that are read of it.
    pub(super) fn copy_of(&self, source: &Source, chunk: &Chunk) -> Result<Vec<u8>> {
        let exact = self.layered_chunk(source, &chunk.bytes)?.ok_or_else(|| damaged(chunk))?;
        let mut bytes = source.read(exact.bytes)?;
        bytes[self.record_len..][..4].copy_from_slice(&(chunk.count as u32).to_le_bytes());
        Ok(bytes)
    }

    /// The most points that a chunk in these bytes can hold.
    pub(super) fn room(&self, source: &Source, bytes: &Range<usize>) -> Result<usize> {
        if self.is_layered {
            return Ok(self.layered_chunk(source, bytes)?.map_or(0, |chunk| chunk.count));
        }
        Ok(bytes.len().saturating_sub(self.record_len).saturating_mul(MAX_POINTS_PER_BYTE))
    }

    /// The chunk that starts `area`, if one does. The header counts `left` points from there on.
    pub(super) fn first_chunk(
        &self,
        source: &Source,
        area: Range<usize>,
        left: usize,
    ) -> Result<Option<Chunk>> {
        if self.is_layered {
            return self.layered_chunk(source, &area);
        }
        let count = self.chunk_size().unwrap_or(0).min(left);
        // Noise is coded in little more than its own size.
        let most = count.saturating_mul(2 * self.record_len).saturating_add(64);
        let bytes = area.start..area.start + area.len().min(most);
        let mut chunk = Chunk { bytes, count };
        match self.decode(source, &chunk, Layers::all(), |_| Ok(())) {
            Ok(unread) if count > 0 => chunk.bytes.end -= unread,
            Ok(_) | Err(Cause::Format(_)) => return Ok(None),
            Err(other) => return Err(other),
        }
        Ok(Some(chunk))
    }

    /// The numbers of points after which the decoder has read exactly all of a chunk with no layers.
    /// There are several if the last points take less than a byte.
    pub(super) fn counts_that_fill(&self, source: &Source, chunk: &Chunk) -> Result<Range<usize>> {
        let bytes = source.read(chunk.bytes.clone())?;
        let mut decoder = self.decoder(&bytes)?;
        let mut record = vec![0; self.record_len];
        let mut counts = None;
        for count in 1..=chunk.count {
            if guarded(|| decoder.decompress_next(&mut record).ok()).is_none() {
                break;
            }
            if decoder.get().position() == bytes.len() as u64 {
                counts.get_or_insert(count..count).end += 1;
            }
        }
        counts.ok_or_else(|| damaged(chunk))
    }

    fn decoder<'a>(
        &self,
        bytes: &'a [u8],
    ) -> Result<Box<dyn RecordDecompressor<Cursor<&'a [u8]>> + 'a>> {
        let mut decoder: Box<dyn RecordDecompressor<_>> = if self.is_layered {
            Box::new(LayeredPointRecordDecompressor::new(Cursor::new(bytes)))
        } else {
            Box::new(SequentialPointRecordDecompressor::new(Cursor::new(bytes)))
        };
        decoder.set_fields_from(self.record.items()).map_err(unsupported)?;
        Ok(decoder)
    }

    /// Hands over the records of a chunk, some at a time, and tells how many of its bytes are left.
    pub(super) fn decode(
        &self,
        source: &Source,
        chunk: &Chunk,
        layers: Layers,
        mut take: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<usize> {
        let bytes = source.read(chunk.bytes.clone())?;
        let mut decoder = self.decoder(&bytes)?;
        decoder.set_selection(layers.0);
        let step = STEP_BYTES / self.record_len;
        let mut records = vec![0; step * self.record_len];
        for first in (0..chunk.count).step_by(step) {
            let records = &mut records[..step.min(chunk.count - first) * self.record_len];
            guarded(|| decoder.decompress_many(records).ok()).ok_or_else(|| damaged(chunk))?;
            take(records)?;
        }
        Ok(bytes.len().saturating_sub(decoder.get().position() as usize))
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
    pub(super) fn table(&self, sizes: &[ChunkSize]) -> Result<Vec<u8>> {
        let mut table = ChunkTable::default();
        let mut bytes = Vec::new();
        for &ChunkSize { len, count } in sizes {
            table.push(ChunkTableEntry { point_count: count as u64, byte_count: len as u64 });
        }
        table.write_to(&mut bytes, &self.record)?;
        Ok(bytes)
    }
}

fn unsupported(cause: laz::LasZipError) -> Cause {
    malformed!("this kind of LAZ is not supported: {cause}")
}

fn damaged(chunk: &Chunk) -> Cause {
    malformed!("the LAZ chunk at byte {} is truncated or corrupt", chunk.bytes.start)
}

/// None if the decoder fails. It may panic on damaged data, which is then no fault of the program,
/// so the panic hook is kept from printing it.
fn guarded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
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
    outcome.ok().flatten()
}
