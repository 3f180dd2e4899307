//! Reads PCD.

use strewn::exec::Executor;
use strewn::{DType, memory};

use super::header::{self, CHANNELS, Header, PADDING, packed_channels};
use super::lzf;
use crate::error::{Result, ensure, malformed};
use crate::formats::kept;
use crate::formats::text::{lines, typed};
use crate::records::{self, Field, IS_NATIVE_BIG, Layout};
use crate::source::Source;
use crate::{Cloud, Encoding};

/// The fourth byte of `rgb` is read under this name, which no file can use since it has a blank.
const SPARE: &str = "spare byte";

pub(crate) fn read(source: &Source, exec: &dyn Executor) -> Result<Cloud<'static>> {
    let head = source.head(header::MAX_BYTES)?;
    let header = Header::parse(&head)?;
    let mut cloud = match header.encoding {
        Encoding::Ascii => read_ascii(source, &header, exec)?,
        Encoding::Compressed => read_compressed(source, &header, exec)?,
        _ => {
            let layout = layout(&header.fields, false)?;
            let bytes = header.len..source.len();
            let mut cloud = records::read(source, bytes, header.count, &layout, exec, |_| ())?.0;
            let tail = header.len + header.count * layout.len..source.len();
            kept::omit_tail(&mut cloud, source, tail)?;
            cloud
        }
    };
    if let Some(mut spare) = cloud.remove_attribute(SPARE) {
        let first = spare.bytes().first().copied().unwrap_or(0);
        if spare.bytes().iter().all(|&byte| byte == first) {
            cloud.metadata.insert(header::SPARE_BYTE.into(), vec![first]);
        } else if cloud.attribute("alpha").is_none() {
            spare.name = "alpha".to_owned();
            cloud.set_attribute(spare)?;
        } else {
            cloud.omit("the fourth byte of each 'rgb'");
        }
    }
    if !header.has_sound_names {
        cloud.omit(kept::UNSOUND_NAMES);
    }
    cloud.metadata.insert(header::HEADER.into(), head[..header.len].to_vec());
    crate::notes::keep(&header.comments, &mut cloud.metadata);
    let shape = format!("{} {}", header.count / header.height, header.height);
    cloud.metadata.insert(header::SHAPE.into(), shape.into_bytes());
    cloud
        .metadata
        .extend(header.viewpoint.map(|pose| (header::VIEWPOINT.into(), pose.into_bytes())));
    Ok(cloud)
}

/// Leaves out the padding, and splits a packed colour into its channels.
fn layout(stored: &[Field], is_big_endian: bool) -> Result<Layout> {
    let mut fields = Vec::new();
    for field in stored.iter().filter(|field| field.name != PADDING) {
        let Some(count) = packed_channels(field) else {
            fields.push(field.clone());
            continue;
        };
        for byte in [2, 1, 0, 3] {
            let name = if byte < count { CHANNELS[byte] } else { SPARE };
            let start = field.start + if is_big_endian { 3 - byte } else { byte };
            fields.push(Field::new(name, DType::U8, 1, start));
        }
    }
    Layout::of_named(fields, stored.last().map_or(0, Field::end), is_big_endian)
}

fn read_ascii(source: &Source, header: &Header, exec: &dyn Executor) -> Result<Cloud<'static>> {
    let bytes = source.read(0..source.len())?;
    let file = &*lines::decode(&bytes);
    let mut rest = file.trim_end_matches('\0');
    (0..header.lines).for_each(|_| _ = lines::take(&mut rest));
    let is_no_point = |line: &&str| {
        line.split_ascii_whitespace()
            .next()
            .is_none_or(|word| typed::store(word, DType::F64, &mut [0; 8]).is_err())
    };
    let after = rest
        .split_inclusive(['\n', '\r'])
        .rev()
        .take_while(is_no_point)
        .map(str::len)
        .sum::<usize>();
    let (rest, tail) = rest.split_at(rest.len() - after);
    let mut fields = header.fields.clone();
    // Writers disagree on whether padding has values in text.
    let first = lines::of(rest).find(|line| typed::is_filled(line)).unwrap_or_default();
    if first.split_ascii_whitespace().count() < fields.iter().map(|field| field.width).sum() {
        fields.retain(|field| field.name != PADDING);
    }
    // Some versions of PCL declare a colour as a float, and write the integer with its bits.
    let mut column = 0;
    for field in &mut fields {
        let word = |line: &str| {
            line.split_ascii_whitespace().nth(column).is_none_or(|word| word.parse::<u32>().is_ok())
        };
        if packed_channels(field).is_some() && field.dtype.is_float() && lines::of(rest).all(word) {
            field.dtype = DType::U32;
        }
        column += field.width;
    }
    typed::widen_axes(&mut fields)?;
    let layout = layout(&fields, IS_NATIVE_BIG)?;
    let mut cloud = typed::read(file, rest, header.count, &fields, &layout, exec)?;
    kept::omit_text(&mut cloud, tail);
    kept::remember_positions(&mut cloud);
    Ok(cloud)
}

/// The data is its two sizes, and then one column after another, compressed together.
fn read_compressed(
    source: &Source,
    header: &Header,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    let mut fields = header.fields.clone();
    let count = header.count;
    let start = header.len + 8;
    let sizes = if count == 0 { vec![0; 8] } else { source.read(header.len..start)? };
    let [coded, size] = [0, 1].map(|index| u32::from_le_bytes(sizes.as_chunks().0[index]) as usize);
    // Writers also disagree on whether padding has a column.
    if count.checked_mul(records::close_up(&mut fields)) != Some(size) {
        fields.retain(|field| field.name != PADDING);
        records::close_up(&mut fields);
    }
    let layout = layout(&fields, false)?;
    ensure!(
        count.checked_mul(layout.len) == Some(size) && size / lzf::MAX_RATIO <= coded,
        "the header claims {count} points, which the compressed data does not hold: it is corrupt"
    );
    let mut columns = memory::zeros(size)?;
    if count > 0 {
        lzf::decompress(&source.read(start..start.saturating_add(coded))?, &mut columns)
            .ok_or_else(|| malformed!("the compressed data is corrupt"))?;
    }
    let rows = records::block_rows(count, layout.len);
    let decoded = records::decode_blocks(&layout, &rows, exec, |number, block| {
        let mut records = memory::zero_rows(rows[number], layout.len)?;
        // A field moves whole, however many values it has, so this is no copy of lanes.
        for field in &fields {
            let size = field.end() - field.start;
            let values =
                columns[count * field.start + number * rows[0] * size..].chunks_exact(size);
            for (record, value) in records.chunks_exact_mut(layout.len).zip(values) {
                record[field.start..][..size].copy_from_slice(value);
            }
        }
        block.push(&mut records);
        Ok(())
    });
    let mut cloud = decoded?.0;
    kept::omit_tail(&mut cloud, source, source.len().min(start + coded)..source.len())?;
    Ok(cloud)
}
