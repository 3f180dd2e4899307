//! Reads the vertices, and keeps the other elements.

use strewn::exec::Executor;
use strewn::{DType, memory};

use super::body::Body;
use super::header::{self, Element, Header};
use super::{elements, halves, spelling};
use crate::error::{Result, ensure, excerpt};
use crate::formats::kept;
use crate::formats::text::{lines, typed};
use crate::records::{self, Field, IS_NATIVE_BIG, Layout};
use crate::source::Source;
use crate::{Cloud, Encoding};

pub(crate) fn read(source: &Source, exec: &dyn Executor) -> Result<Cloud<'static>> {
    let mut head = source.head(header::MAX_BYTES)?;
    let header = Header::parse(&head)?;
    let mut notes = Cloud::default();
    let mut cloud = match header.encoding {
        Encoding::Ascii => read_ascii(source, &header, &mut notes, exec)?,
        _ => read_binary(source, &header, &mut notes, exec)?,
    };
    cloud.attributes = records::join_lanes(halves::join(cloud.attributes)?)?;
    cloud.metadata = notes.metadata;
    if header.elements.len() > 1 || header.encoding == Encoding::Ascii {
        kept::remember_positions(&mut cloud);
    }
    if !header.has_sound_names {
        cloud.omit(kept::UNSOUND_NAMES);
    }
    head.truncate(header.len);
    head.shrink_to_fit();
    crate::notes::keep(&header.comments, &mut cloud.metadata);
    cloud
        .metadata
        .extend([(header::HEADER.into(), head), (header::COMMENTS.into(), header.comments)]);
    Ok(cloud)
}

/// The fields of an element with no lists, under the names that they stand for.
pub(super) fn fields(element: &Element) -> Vec<Field> {
    let decode = |field: Field| Field { name: spelling::decode(&field.name), ..field };
    element.fields().into_iter().map(decode).collect()
}

/// The vertices are found only past these, so a flaw in them is an error.
fn keep_earlier(body: &mut Body<'_>, header: &Header, notes: &mut Cloud<'_>) -> Result<()> {
    let mut earlier = header.elements[..header.vertex].iter().enumerate();
    earlier.try_for_each(|(index, element)| elements::keep(body, index, element, notes))
}

/// Tells whether all the elements after the vertices could be read.
fn keep_later(body: &mut Body<'_>, header: &Header, notes: &mut Cloud<'_>) -> bool {
    let mut later = header.elements.iter().enumerate().skip(header.vertex + 1);
    let flawed = later.find(|(index, element)| {
        !element.is_legible || elements::keep(body, *index, element, notes).is_err()
    });
    if let Some((_, element)) = flawed {
        let name = excerpt(&element.name);
        notes.omit(format_args!("all from {name} on, which is truncated or corrupt, unless the count of vertices is wrong"));
    }
    flawed.is_none()
}

fn read_ascii(
    source: &Source,
    header: &Header,
    notes: &mut Cloud<'_>,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    let bytes = source.read(0..source.len())?;
    let file = &*lines::decode(&bytes);
    let vertex = &header.elements[header.vertex];
    let mut rest = file;
    (0..header.lines).for_each(|_| _ = lines::take(&mut rest));
    let left = |body: &Body<'_>| &file[file.len() - body.len()..];
    let mut body = Body::Ascii { file, rest };
    keep_earlier(&mut body, header, notes)?;
    let cloud = if vertex.size().is_some() {
        let mut fields = fields(vertex);
        let len = typed::widen_axes(&mut fields)?;
        let layout = Layout::of_named(fields.clone(), len, IS_NATIVE_BIG)?;
        let all = left(&body);
        let mut rest = left(&body);
        let filled =
            std::iter::from_fn(|| lines::take(&mut rest)).filter(|line| typed::is_filled(line));
        filled.take(vertex.count).for_each(drop);
        body = Body::Ascii { file, rest };
        typed::read(file, &all[..all.len() - rest.len()], vertex.count, &fields, &layout, exec)?
    } else {
        read_with_lists(&mut body, vertex, exec)?
    };
    if keep_later(&mut body, header, notes) {
        let unclaimed = left(&body).trim_start_matches(kept::is_blank);
        if is_last(header)
            && unclaimed.starts_with(|letter: char| letter.is_ascii_digit() || letter == '-')
        {
            let why = "more values follow than the header claims: the file is corrupt";
            return Err(lines::fault(file, unclaimed, why));
        }
        kept::omit_text(notes, unclaimed);
    }
    Ok(cloud)
}

/// Whether values after the vertices can only be more of them.
fn is_last(header: &Header) -> bool {
    header.vertex + 1 == header.elements.len()
}

fn read_binary(
    source: &Source,
    header: &Header,
    notes: &mut Cloud<'_>,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    let is_big_endian = header.encoding == Encoding::BigEndian;
    let end = source.len();
    let vertex = &header.elements[header.vertex];
    let swaps = is_big_endian != IS_NATIVE_BIG;
    // Vertices of one size are read straight from the file. Where others lie must be walked to.
    let is_walked = header.vertex > 0 || vertex.size().is_none();
    let bytes = source.read(header.len..if is_walked { end } else { header.len })?;
    let mut body = Body::Binary { rest: &bytes, swaps };
    keep_earlier(&mut body, header, notes)?;
    let place = |body: &Body<'_>| header.len + bytes.len() - body.len();
    let (cloud, start) = if let Some(size) = vertex.size() {
        let layout = Layout::of_named(fields(vertex), size, is_big_endian)?;
        let start = place(&body);
        let cloud = records::read(source, start..end, vertex.count, &layout, exec, |_| ())?.0;
        let left = end - start - vertex.count * size;
        ensure!(
            header.elements.len() > 1 || left == 0 || !left.is_multiple_of(size),
            "the header claims {} points, but the file holds {} more: it is corrupt",
            vertex.count,
            left / size
        );
        (cloud, end - left)
    } else {
        (read_with_lists(&mut body, vertex, exec)?, place(&body))
    };
    drop(bytes);
    let bytes = source.read(start..if is_last(header) { start } else { end })?;
    let mut body = Body::Binary { rest: &bytes, swaps };
    if keep_later(&mut body, header, notes) {
        kept::omit_tail(notes, source, start + bytes.len() - body.len()..end)?;
    }
    Ok(cloud)
}

/// Each list becomes an attribute as wide as its longest, and another of its lengths.
fn read_with_lists(
    body: &mut Body<'_>,
    element: &Element,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    /// Lists padded to one length may take this many times the room that they had.
    const MAX_GROWTH: usize = 64;
    let longest = body.clone().skip(element)?;
    let mut fields = Vec::new();
    let mut len = 0;
    for (property, &longest) in element.properties.iter().zip(&longest) {
        let count = property.length.map(|_| (format!("{}_count", property.name), DType::U32, 1));
        for (name, dtype, width) in
            count.into_iter().chain([(property.name.clone(), property.dtype, longest.max(1))])
        {
            fields.push(Field::new(&name, dtype, width, len));
            len += width * dtype.size();
        }
    }
    if matches!(body, Body::Ascii { .. }) {
        len = typed::widen_axes(&mut fields)?;
    }
    let is_modest = len.saturating_mul(element.count) / MAX_GROWTH <= body.len();
    ensure!(is_modest, "its vertices have lists of lengths too uneven to be padded into columns");
    let layout = Layout::of_named(fields.clone(), len, IS_NATIVE_BIG)?;

    let mut records = memory::zero_rows::<u8>(element.count, len)?;
    for record in records.chunks_exact_mut(len) {
        let mut fields = fields.iter();
        for property in &element.properties {
            let count = property.length.map(|dtype| body.length(element, dtype)).transpose()?;
            if let Some((count, field)) = count.and_then(|count| Some((count, fields.next()?))) {
                record[field.start..field.end()].copy_from_slice(&(count as u32).to_ne_bytes());
            }
            if let Some(field) = fields.next() {
                let slots = &mut record[field.start..][..count.unwrap_or(1) * field.dtype.size()];
                body.take(element, field.dtype, slots)?;
            }
        }
    }
    Ok(records::read(
        &Source::Bytes(records),
        0..element.count * len,
        element.count,
        &layout,
        exec,
        |_| (),
    )?
    .0)
}
