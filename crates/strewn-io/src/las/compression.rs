//! LAZ chunks, decoded in parallel. `laz` trusts its input, so sizes are checked here first.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};

use laz::laszip::ChunkTable;
use laz::record::{
    LayeredPointRecordDecompressor, RecordDecompressor, SequentialPointRecordDecompressor,
};
use laz::{LazItemType, LazVlr};
use strewn::exec::{Executor, try_map};
use strewn::memory;

use super::container::{Container, unsigned};
use crate::error::{Result, ensure, malformed};

/// The compressor of the first LAZ files, which have one stream and no chunk table.
const UNCHUNKED: [u8; 2] = [1, 0];
/// Records are decoded this many bytes at a time, so memory follows the data and not its claims.
const STEP_BYTES: usize = 1 << 20;

/// The point records, in one block for each chunk.
pub(super) fn decompress(
    file: &[u8],
    container: &Container<'_>,
    exec: &dyn Executor,
) -> Result<Vec<Vec<u8>>> {
    let record = container.record(LazVlr::USER_ID, LazVlr::RECORD_ID);
    let record = record.ok_or_else(|| malformed!("it is compressed, but has no LAZ record"))?;
    let codec = LazVlr::from_buffer(record)
        .map_err(|cause| malformed!("the LAZ record is corrupt: {cause}"))?;
    let coded_len: usize = codec.items().iter().map(|item| usize::from(item.size())).sum();
    ensure!(
        coded_len == container.record_len(),
        "the LAZ record codes {coded_len} bytes a point, but the header says {}",
        container.record_len()
    );
    let chunks = match container.count {
        0 => vec![],
        count if record.starts_with(&UNCHUNKED) => vec![(&file[container.points.clone()], count)],
        _ => guarded("the chunk table", || chunks(file, container, &codec))?,
    };
    try_map(exec, chunks.len(), |number| {
        let (bytes, count) = chunks[number];
        guarded(&format!("LAZ chunk {}", number + 1), || decode(bytes, count, coded_len, &codec))
    })
}

/// Reports a failure of the decoder, which may panic on damaged data, as damage to `part`.
fn guarded<T>(part: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Err(crate::Cause::Io(_))) | Err(_) => Err(malformed!("{part} is truncated or corrupt")),
        Ok(outcome) => outcome,
    }
}

/// The bytes of each chunk that has points, and their number.
fn chunks<'a>(
    file: &'a [u8],
    container: &Container<'_>,
    codec: &LazVlr,
) -> Result<Vec<(&'a [u8], usize)>> {
    let missing = || malformed!("the chunk table is missing: the file is truncated or corrupt");
    let first = container.points.start + 8;
    let stated = unsigned(file.get(container.points.start..first).ok_or_else(missing)?);
    // A writer that cannot seek puts the table's position at the end of the file instead.
    let is_unset = stated == usize::MAX || stated < first;
    let position = if is_unset { unsigned(&file[file.len() - 8..]) } else { stated };
    let mut data = file.get(first..position).ok_or_else(missing)?;
    let entries = unsigned(file[position..].get(4..8).ok_or_else(missing)?);
    ensure!(entries <= data.len() + 1, "the chunk table claims {entries} chunks: it is corrupt");

    let varies = codec.uses_variable_size_chunks();
    let table = ChunkTable::read(&mut Cursor::new(&file[position..]), varies)?;
    let (mut chunks, mut left) = (Vec::new(), container.count);
    for entry in table.as_ref() {
        let size = usize::try_from(entry.byte_count).unwrap_or(usize::MAX);
        let split = data.split_at_checked(size);
        let (bytes, rest) = split.ok_or_else(|| malformed!("a LAZ chunk ends past the points"))?;
        let holds = if varies { entry.point_count } else { codec.chunk_size().into() };
        let count = holds.min(left as u64) as usize;
        chunks.extend((count > 0).then_some((bytes, count)));
        (data, left) = (rest, left - count);
    }
    let claimed = container.count;
    ensure!(
        left == 0,
        "the header claims {claimed} points, but the chunks hold {}",
        claimed - left
    );
    Ok(chunks)
}

fn decode(bytes: &[u8], count: usize, record_len: usize, codec: &LazVlr) -> Result<Vec<u8>> {
    let source = Cursor::new(bytes);
    let mut decoder: Box<dyn RecordDecompressor<_>> = if codec.items()[0].version() < 3 {
        Box::new(SequentialPointRecordDecompressor::new(source))
    } else {
        check_layers(bytes, count, record_len, codec)?;
        Box::new(LayeredPointRecordDecompressor::new(source))
    };
    decoder
        .set_fields_from(codec.items())
        .map_err(|cause| malformed!("the LAZ record is not supported: {cause}"))?;
    let (mut records, step) = (Vec::new(), STEP_BYTES.div_ceil(record_len));
    for first in (0..count).step_by(step) {
        let (done, more) = (records.len(), step.min(count - first) * record_len);
        memory::reserve(&mut records, more)?;
        records.resize(done + more, 0);
        decoder.decompress_many(&mut records[done..])?;
    }
    Ok(records)
}

/// A layered chunk is its first record, its number of points, the size of each layer, and the
/// layers. The decoder allocates whatever those sizes say.
fn check_layers(bytes: &[u8], count: usize, record_len: usize, codec: &LazVlr) -> Result<()> {
    let layers = codec.items().iter().map(|item| match item.item_type() {
        LazItemType::Point14 => 9,
        LazItemType::RGBNIR14 => 2,
        LazItemType::Byte14(size) => usize::from(size),
        _ => 1,
    });
    let head = record_len + 4 + 4 * layers.sum::<usize>();
    let is_sound = bytes.get(record_len..head).is_some_and(|numbers| {
        let total: usize = numbers[4..].chunks_exact(4).map(unsigned).sum();
        count <= unsigned(&numbers[..4]) && total <= bytes.len() - head
    });
    ensure!(is_sound, "a LAZ chunk holds less than the file claims: it is truncated or corrupt");
    Ok(())
}
