//! Writes PCD.

use std::io::Write;

use strewn::DType;
use strewn::exec::Executor;

use super::header::{ENCODINGS, MAX_COUNT, type_letter};
use super::{CHANNELS, PADDING, lzf};
use crate::error::{Result, ensure, excerpt, malformed};
use crate::formats::text;
use crate::names::{self, Taken};
use crate::records::{self, Field, Packer, Values};
use crate::stream::stream;
use crate::{Attribute, Cloud, Encoding};

pub(crate) fn write(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    encoding: Option<Encoding>,
    exec: &dyn Executor,
) -> Result<()> {
    let (mut packer, mut taken) = (Packer::of_positions(cloud.positions()), Taken::default());
    // Open3D reads binary `f64` coordinates as zeros, and says nothing.
    let is_single = packer.fields[0].0.dtype == DType::F32;
    let encoding = encoding.unwrap_or(if is_single { Encoding::Binary } else { Encoding::Ascii });
    if encoding == Encoding::Ascii && !is_single && has_single_digits(cloud.positions()) {
        packer.fields.iter_mut().for_each(|(axis, _)| axis.dtype = DType::F32);
    }
    let channels = channels(cloud);
    let colour = pack_colour(&channels, encoding)?;
    if let Some(colour) = &colour {
        packer.append(Field::new(colour.name(), colour.dtype(), 1, 0), Values::of(colour, 0));
        taken.claim(colour.name(), usize::MAX);
    }
    taken.claim(PADDING, usize::MAX);
    for attribute in
        cloud.attributes().iter().filter(|held| !CHANNELS[..channels.len()].contains(&held.name()))
    {
        let (name, width) =
            (taken.claim(&names::as_word(attribute.name()), usize::MAX), attribute.width());
        ensure!(
            width <= MAX_COUNT,
            "{} has {width} values for a point, but the limit is {MAX_COUNT}",
            excerpt(&name)
        );
        packer.append(
            Field::new(&name, records::storable(attribute.dtype()), width, 0),
            Values::of(attribute, 0),
        );
    }
    records::check_field_count(packer.fields.len())?;
    file.write_all(header(cloud, &packer, encoding).as_bytes())?;
    match encoding {
        Encoding::Ascii => text::write_records(file, &packer, cloud.len(), exec),
        Encoding::Compressed => write_compressed(file, &packer, cloud.len(), exec),
        _ => packer.write(file, cloud.len(), exec),
    }
}

/// Whether every coordinate is written as some `f32` is, the only type that PCL's points take.
fn has_single_digits(positions: &[[f64; 3]]) -> bool {
    let mut digits = zmij::Buffer::new();
    let mut finite = positions.as_flattened().iter().filter(|value| value.is_finite());
    finite.all(|&value| digits.format(value as f32).parse() == Ok(value))
}

/// The channels that can be packed into one field, from its lowest byte: none, three or four.
fn channels<'a>(cloud: &'a Cloud<'_>) -> Vec<&'a [u8]> {
    let channel = |name| {
        cloud.attribute(name).filter(|held| held.width() == 1 && !held.is_text())?.values::<u8>()
    };
    let channels: Vec<_> = CHANNELS.into_iter().map_while(channel).collect();
    if channels.len() < 3 { vec![] } else { channels }
}

/// By PCL's custom, the bits of a colour with no alpha are labelled a float, except in text.
fn pack_colour(channels: &[&[u8]], encoding: Encoding) -> Result<Option<Attribute<'static>>> {
    let (name, dtype) = match (channels.len(), encoding) {
        (0, _) => return Ok(None),
        (3, Encoding::Ascii) => ("rgb", DType::U32),
        (3, _) => ("rgb", DType::F32),
        _ => ("rgba", DType::U32),
    };
    let mut colour = Attribute::zeros(name, dtype, channels[0].len(), 1)?;
    let packed: &mut [u32] = bytemuck::cast_slice_mut(colour.bytes_mut());
    for (channel, shift) in channels.iter().zip((0..).step_by(8)) {
        packed
            .iter_mut()
            .zip(*channel)
            .for_each(|(packed, &value)| *packed |= u32::from(value) << shift);
    }
    Ok(Some(colour))
}

fn header(cloud: &Cloud<'_>, packer: &Packer<'_>, encoding: Encoding) -> String {
    let list = |entry: fn(&Field) -> String| {
        packer.fields.iter().map(|(field, _)| entry(field)).collect::<Vec<_>>().join(" ")
    };
    let kept = |key| cloud.metadata.get(key).and_then(|bytes| std::str::from_utf8(bytes).ok());
    let shape = kept(super::SHAPE).and_then(|shape| {
        let (width, height) = shape.split_once(' ')?;
        width.parse::<usize>().ok().zip(height.parse().ok())
    });
    let shape = shape.filter(|&(width, height)| width.checked_mul(height) == Some(cloud.len()));
    let (width, height) = shape.unwrap_or((cloud.len(), 1));
    format!(
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS {}\nSIZE {}\nTYPE {}\nCOUNT {}\n\
         WIDTH {width}\nHEIGHT {height}\nVIEWPOINT {}\nPOINTS {}\nDATA {}\n",
        list(|field| field.name.clone()),
        list(|field| field.dtype.size().to_string()),
        list(|field| type_letter(field.dtype).to_owned()),
        list(|field| field.width.to_string()),
        kept(super::VIEWPOINT).unwrap_or("0 0 0 1 0 0 0"),
        cloud.len(),
        ENCODINGS.iter().find(|known| known.1 == encoding).map_or("", |known| known.0),
    )
}

fn write_compressed(
    file: &mut dyn Write,
    packer: &Packer<'_>,
    rows: usize,
    exec: &dyn Executor,
) -> Result<()> {
    let in_range = |size: usize| {
        u32::try_from(size)
            .map_err(|_| malformed!("compressed PCD holds 4 GB at most: use the binary encoding"))
    };
    let (size, mut pieces) = (in_range(rows.saturating_mul(packer.len))?, Vec::new());
    for (field, values) in &packer.fields {
        let mut column = Packer::default();
        column.append(field.clone(), *values);
        let encode = |rows| Ok(lzf::compress(&column.pack(rows)?));
        stream(rows, column.block_rows(), exec, encode, |mut piece| {
            piece.shrink_to_fit();
            pieces.push(piece);
            Ok(())
        })?;
    }
    let coded = in_range(pieces.iter().map(Vec::len).sum())?;
    file.write_all([coded, size].map(u32::to_le_bytes).as_flattened())?;
    Ok(pieces.iter().try_for_each(|piece| file.write_all(piece))?)
}
