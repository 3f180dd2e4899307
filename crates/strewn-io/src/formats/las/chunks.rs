//! Where a file's points are, and how many. The header's count is checked against the data.

use std::ops::Range;

use super::compression::{Chunk, Codec};
use super::header::{Header, POINT_LEN, unsigned};
use crate::error::{Cause, Result, ensure, malformed};
use crate::records::block_rows;
use crate::report::Report;
use crate::source::Source;

/// The chunks in `area`, and where they and their table end.
pub(super) fn locate(
    source: &Source,
    header: &Header,
    codec: Option<&Codec>,
    area: Range<usize>,
    report: &mut Report,
) -> Result<(Vec<Chunk>, usize)> {
    let (chunks, end) = match codec {
        Some(codec) => compressed(source, header, codec, area, report)?,
        None => plain(source, header, area)?,
    };
    let claimed = header.count();
    let held = total(&chunks);
    if held < claimed {
        return Err(too_few(header, held));
    }
    if held > claimed || header.conflicting_counts().is_some() {
        report.remark(format_args!("{}, but it holds {held}, and all are read", claim(header)));
    }
    Ok((chunks, end))
}

pub(super) fn total(chunks: &[Chunk]) -> usize {
    chunks.iter().map(|chunk| chunk.count).fold(0, usize::saturating_add)
}

fn claim(header: &Header) -> String {
    match header.conflicting_counts() {
        Some([legacy, count]) => format!("the header claims both {legacy} and {count} points"),
        None => format!("the header claims {} points", header.count()),
    }
}

fn too_few(header: &Header, held: usize) -> Cause {
    malformed!("{}, but the file has room for {held}: it is truncated or corrupt", claim(header))
}

/// Nothing then tells whether the points that are there are all.
fn unfinished() -> Cause {
    malformed!("the header claims no points, but records follow it: its writer did not finish")
}

fn plain(source: &Source, header: &Header, area: Range<usize>) -> Result<(Vec<Chunk>, usize)> {
    let claimed = header.count();
    let len = header.get(POINT_LEN);
    let room = area.len() / len;
    let mut start = area.start;
    let mut cut = |count: usize| -> Vec<_> {
        let chunk = |count: usize| {
            start += count * len;
            Chunk { bytes: start - count * len..start, count }
        };
        block_rows(count, len).into_iter().map(chunk).collect()
    };
    let mut chunks = cut(claimed.min(room));
    let surplus = cut(room.saturating_sub(claimed));
    if claimed == 0 && room > 0 && !super::vlr::starts_at(source, area.start)? {
        return Err(unfinished());
    }
    // What follows the counted records is more of them if it is whole records inside the bounds.
    let mut are_points = claimed > 0 && area.len().is_multiple_of(len);
    let is_point = |record: &[u8]| header.surrounds(record) && record.iter().any(|&byte| byte != 0);
    for chunk in &surplus {
        are_points = are_points && source.read(chunk.bytes.clone())?.chunks(len).all(is_point);
    }
    chunks.extend(surplus.into_iter().filter(|_| are_points));
    let end = area.start + total(&chunks) * len;
    Ok((chunks, end))
}

fn compressed(
    source: &Source,
    header: &Header,
    codec: &Codec,
    area: Range<usize>,
    report: &mut Report,
) -> Result<(Vec<Chunk>, usize)> {
    let claimed = header.count();
    // LAZ points start with the position of their chunk table.
    let start = if codec.is_chunked { area.end.min(area.start + 8) } else { area.start };
    if area.end == start {
        return Ok((vec![], area.end));
    }
    if !codec.is_chunked {
        let count = claimed.min(codec.room(source, &area)?);
        return (claimed > 0)
            .then_some((vec![Chunk { bytes: area.clone(), count }], area.end))
            .ok_or_else(unfinished);
    }
    let Some((mut chunks, end)) = listed(source, codec, start..area.end)? else {
        if claimed == 0 && area.end - start >= header.get(POINT_LEN) {
            return Err(unfinished());
        }
        let chunks = walked(source, codec, start..area.end, claimed)?;
        report.remark("the LAZ chunk table is missing or corrupt, so the chunks were searched for");
        let end = chunks.last().map_or(start, |chunk| chunk.bytes.end);
        return Ok((chunks, end));
    };
    if !codec.is_layered && codec.chunk_size().is_some() {
        count_last(source, header, codec, &mut chunks, report)?;
    }
    Ok((chunks, end))
}

/// The chunks in the table, each with the most points that it can hold, and the table's end. None
/// if there is no table that fits the data.
fn listed(
    source: &Source,
    codec: &Codec,
    area: Range<usize>,
) -> Result<Option<(Vec<Chunk>, usize)>> {
    let number = |at: usize| source.read(at..at + 8).map(|bytes| unsigned(&bytes));
    let stated = number(area.start - 8)?;
    // A writer that cannot seek puts the table's position at the end of the file instead.
    let is_unset = stated == usize::MAX || stated < area.start;
    let table = if is_unset { number(source.len() - 8)? } else { stated };
    if !area.contains(&table) {
        return Ok(None);
    }
    let entries = unsigned(&source.read(table + 4..table + 8)?);
    if entries > (table - area.start) / 4 + 1 {
        return Ok(None);
    }
    let coded = source.read(table..area.end.min(table + 64 + 16 * entries))?;
    let Some((entries, table_len)) = codec.read_table(&coded) else { return Ok(None) };
    if entries.iter().map(|entry| entry.0).fold(area.start, usize::saturating_add) != table {
        return Ok(None);
    }
    let mut chunks = Vec::new();
    let mut start = area.start;
    for (len, most) in entries {
        let bytes = start..start + len;
        let count = most.min(codec.room(source, &bytes)?);
        ensure!(
            count > 0 || len <= 2 * codec.preamble_len(),
            "the LAZ chunk at byte {start} is truncated or corrupt"
        );
        start = bytes.end;
        chunks.extend((count > 0).then_some(Chunk { bytes, count }));
    }
    let end = table + table_len;
    let position_len = if is_unset && area.end == source.len() { 8 } else { 0 };
    // Some writers flush their coder into a table with no entries.
    let flush_len = if table_len == 8 { 4 } else { 0 };
    Ok(Some((chunks, if area.end - end <= position_len + flush_len { area.end } else { end })))
}

/// The chunks, found one after another.
fn walked(
    source: &Source,
    codec: &Codec,
    area: Range<usize>,
    claimed: usize,
) -> Result<Vec<Chunk>> {
    let mut chunks = Vec::new();
    let mut start = area.start;
    let mut left = claimed;
    while let Some(chunk) = codec.first_chunk(source, start..area.end, left)? {
        (start, left) = (chunk.bytes.end, left.saturating_sub(chunk.count));
        chunks.push(chunk);
    }
    Ok(chunks)
}

/// Before point format 6, only the header tells how full the last chunk is. If the table or the
/// counts by return contradict it, the chunk is decoded to its last byte.
fn count_last(
    source: &Source,
    header: &Header,
    codec: &Codec,
    chunks: &mut [Chunk],
    report: &mut Report,
) -> Result<()> {
    let Some((last, others)) = chunks.split_last_mut() else { return Ok(()) };
    let before = total(others);
    let [claimed, by_return] =
        [header.count(), header.count_by_return()].map(|count| count.saturating_sub(before));
    if claimed > 0 && by_return <= claimed {
        last.count = last.count.min(claimed);
        return Ok(());
    }
    let possible = codec.counts_that_fill(source, last)?;
    let stated = [by_return, claimed].into_iter().find(|count| possible.contains(count));
    last.count = last.count.min(stated.unwrap_or(claimed.max(possible.start)));
    if stated.is_none() && possible.len() > 1 {
        let count = before + last.count;
        report.omit(format_args!("any points after the first {count}, as no count tells of them"));
    }
    Ok(())
}
