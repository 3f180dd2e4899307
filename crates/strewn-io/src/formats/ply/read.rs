//! Reads the vertices, and checks that the other elements are all there.

use strewn::exec::Executor;
use strewn::{DType, memory};

use super::body::{Body, cut_short};
use super::header::{self, Element, Header};
use crate::error::{Result, ensure, malformed};
use crate::formats::text::{lines, typed};
use crate::records::{self, Field, IS_NATIVE_BIG, Layout};
use crate::source::Source;
use crate::{Cloud, Encoding};

pub(crate) fn read(source: &Source, exec: &dyn Executor) -> Result<Cloud<'static>> {
    let header = Header::parse(&source.head(header::MAX_BYTES)?)?;
    let is_vertex =
        |element: &Element| ["vertex", "vertices", "point"].contains(&element.name.as_str());
    let vertex = header.elements.iter().position(is_vertex);
    let vertex = vertex.ok_or_else(|| malformed!("the PLY header has no vertex element"))?;
    let mut cloud = match header.encoding {
        Encoding::Ascii => read_ascii(source, &header, vertex, exec)?,
        _ => read_binary(source, &header, vertex, exec)?,
    };
    cloud.attributes = records::join_lanes(super::halves::join(cloud.attributes)?)?;
    cloud.metadata.insert(super::COMMENTS.into(), header.comments.into_bytes());
    Ok(cloud)
}

/// The fields of an element with no lists.
fn fields(element: &Element) -> Vec<Field> {
    let fields = element.properties.iter().map(|held| Field::new(&held.name, held.dtype, 1, 0));
    let mut fields: Vec<_> = fields.collect();
    records::close_up(&mut fields);
    fields
}

fn read_ascii(
    source: &Source,
    header: &Header,
    vertex: usize,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    let bytes = source.read(0..source.len())?;
    let file = &*lines::decode(&bytes);
    let (mut rest, mut cloud) = (file, Cloud::default());
    (0..header.lines).for_each(|_| _ = lines::take(&mut rest));
    for (index, element) in header.elements.iter().enumerate() {
        if index == vertex && element.size().is_some() {
            let mut fields = fields(element);
            let len = typed::widen_axes(&mut fields)?;
            let layout = Layout::of_named(fields.clone(), len, IS_NATIVE_BIG)?;
            let all = rest;
            let filled =
                std::iter::from_fn(|| lines::take(&mut rest)).filter(|line| typed::is_filled(line));
            filled.take(element.count).for_each(drop);
            cloud = typed::read(
                file,
                &all[..all.len() - rest.len()],
                element.count,
                &fields,
                &layout,
                exec,
            )?;
            continue;
        }
        let mut body = Body::Ascii { file, rest };
        if index == vertex {
            cloud = read_with_lists(&mut body, element, exec)?;
        } else {
            body.skip(element)?;
        }
        rest = &rest[rest.len() - body.len()..];
    }
    let unclaimed =
        rest.trim_start_matches(|letter: char| letter.is_whitespace() || letter.is_control());
    if unclaimed.starts_with(|letter: char| letter.is_ascii_digit() || letter == '-') {
        return Err(lines::fault(
            file,
            unclaimed,
            "more values follow than the header claims: the file is corrupt",
        ));
    }
    Ok(cloud)
}

fn read_binary(
    source: &Source,
    header: &Header,
    vertex: usize,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    let (is_big_endian, end) = (header.encoding == Encoding::BigEndian, source.len());
    let (mut start, mut cloud, mut tail) = (header.len, Cloud::default(), None);
    for (index, element) in header.elements.iter().enumerate() {
        if let Some(size) = element.size() {
            if index == vertex {
                let layout = Layout::of_named(fields(element), size, is_big_endian)?;
                cloud = records::read(source, start..end, element.count, &layout, exec, |_| ())?.0;
            }
            let bytes = size.checked_mul(element.count).filter(|&bytes| bytes <= end - start);
            start += bytes.ok_or_else(|| cut_short(element))?;
            continue;
        }
        let tail = match &mut tail {
            Some(tail) => tail,
            None => tail.insert(source.read(start..end)?),
        };
        let rest = &tail[tail.len() - (end - start)..];
        let mut body = Body::Binary { rest, swaps: is_big_endian != IS_NATIVE_BIG };
        if index == vertex {
            cloud = read_with_lists(&mut body, element, exec)?;
        } else {
            body.skip(element)?;
        }
        start = end - body.len();
    }
    if let [only] = &header.elements[..]
        && let Some(size) = only.size()
    {
        let more = (end - start) / size;
        ensure!(
            more == 0 || more * size != end - start,
            "the header claims {} points, but the file holds {more} more: it is corrupt",
            only.count
        );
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
    let (mut fields, mut len) = (Vec::new(), 0);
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
