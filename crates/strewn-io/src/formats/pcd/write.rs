//! Writes PCD.

use std::io::Write;

use strewn::DType;
use strewn::exec::Executor;

use super::header::{
    self, CHANNELS, ENCODINGS, Header, MAX_COUNT, PADDING, packed_channels, type_letter,
};
use super::lzf;
use crate::error::{Result, ensure, excerpt, malformed};
use crate::formats::{kept, las, text};
use crate::names::{self, Taken};
use crate::records::{self, Field, Form, Packer, Values};
use crate::report::Report;
use crate::stream::stream;
use crate::{Attribute, Cloud, Encoding};

pub(crate) fn write(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    encoding: Option<Encoding>,
    report: &mut Report,
    exec: &dyn Executor,
) -> Result<()> {
    let source = Header::parse(cloud.kept(header::HEADER)).ok();
    let replaced = source.as_ref().filter(|_| report.is_in_place);
    let mut packer = Packer::of_positions(cloud.positions());
    // Open3D reads binary `f64` coordinates as zeros, and says nothing.
    let is_single = packer.fields[0].0.dtype == DType::F32;
    let is_unmoved = replaced.is_some() && kept::has_same_positions(cloud);
    let had_double = |old: &Header| {
        let axes =
            names::find_axes(&old.fields.iter().map(|field| &field.name).collect::<Vec<_>>());
        axes.into_iter().flatten().any(|axis| old.fields[axis].dtype != DType::F32)
    };
    let encoding =
        encoding.or(replaced.filter(|old| is_single || had_double(old)).map(|old| old.encoding));
    let encoding = encoding.unwrap_or(if is_single { Encoding::Binary } else { Encoding::Ascii });
    if encoding == Encoding::Ascii && !is_single && has_single_digits(cloud.positions()) {
        packer.fields.iter_mut().for_each(|(axis, _)| axis.dtype = DType::F32);
    }
    let mut old = replaced.map(|old| old.fields.clone()).unwrap_or_default();
    old.retain(|field| field.name != PADDING);
    let colour = pack_colour(cloud, replaced.map(|_| &mut old[..]), encoding)?;
    let packed = colour.as_ref().map_or(&[][..], |colour| &colour.1[..]);
    let others = cloud.attributes().iter().filter(|held| !packed.contains(&held.name()));
    for attribute in colour.iter().map(|colour| &colour.0).chain(others) {
        let name = attribute.name();
        let width = attribute.width();
        ensure!(
            width <= MAX_COUNT,
            "{} has {width} values for a point, but the limit is {MAX_COUNT}",
            excerpt(name)
        );
        packer.append(
            Field::new(name, records::storable(attribute.dtype()), width, 0),
            Values::of(attribute, 0),
        );
    }
    records::check_field_count(packer.fields.len())?;
    let form = replaced.map(|_| Form::of(&old, old.clone())).transpose()?.unwrap_or_default();
    let keeps_float = encoding == Encoding::Ascii && is_unmoved;
    let mut taken = Taken::default();
    taken.claim(PADDING, usize::MAX);
    let spell = |name: &str| (names::as_word(name), names::as_word(name) == name);
    let packer = form.arrange(packer, keeps_float, taken, spell, report);

    file.write_all(b"# .PCD v0.7 - Point Cloud Data file format\n")?;
    let notes = || las::notes_of(&cloud.metadata).as_comments("#").into_bytes();
    file.write_all(&source.as_ref().map_or_else(notes, |source| source.comments.clone()))?;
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
fn channels<'a>(cloud: &'a Cloud<'_>, names: &[&str]) -> Vec<&'a [u8]> {
    let channel = |name: &&str| {
        cloud.attribute(name).filter(|held| held.width() == 1 && !held.is_text())?.values::<u8>()
    };
    let channels: Vec<_> = names.iter().map_while(channel).collect();
    if channels.len() < 3 { vec![] } else { channels }
}

/// The channels in one field, and the names of those that it holds.
///
/// `old` are the fields of a file that is replaced, which decide whether and how they are packed.
fn pack_colour(
    cloud: &Cloud<'_>,
    old: Option<&mut [Field]>,
    encoding: Encoding,
) -> Result<Option<(Attribute<'static>, Vec<&'static str>)>> {
    let fields = old.as_deref().unwrap_or_default();
    let apart = |name| fields.iter().position(|field| names::standard(&field.name) == Some(name));
    let with_alpha = fields.iter().position(|field| packed_channels(field) == Some(4));
    let mut held = CHANNELS.to_vec();
    match (apart("alpha"), with_alpha) {
        (Some(_), None) => held.truncate(3),
        // Of two alphas, the reader numbered the later.
        (Some(apart), Some(packed)) if apart < packed => held[3] = "alpha_2",
        _ => {}
    }
    let channels = channels(cloud, &held);
    if channels.is_empty() || apart("red").is_some() {
        return Ok(None);
    }
    held.truncate(channels.len());
    // By PCL's custom, the bits of a colour with no alpha are labelled a float, except in text.
    let (mut name, mut dtype) = match (channels.len(), encoding) {
        (3, Encoding::Ascii) => ("rgb", DType::U32),
        (3, _) => ("rgb", DType::F32),
        _ => ("rgba", DType::U32),
    };
    let spare = cloud.kept(header::SPARE_BYTE).first().filter(|_| channels.len() == 3);
    let mut packed = vec![u32::from(spare.copied().unwrap_or(0)) << 24; cloud.len()];
    for (channel, shift) in channels.iter().zip((0..).step_by(8)) {
        packed
            .iter_mut()
            .zip(*channel)
            .for_each(|(packed, &value)| *packed |= u32::from(value) << shift);
    }
    if let Some(field) = old.into_iter().flatten().find(|field| packed_channels(field).is_some()) {
        // Text has no digits for the bits of a NaN.
        if encoding == Encoding::Ascii
            && field.dtype.is_float()
            && packed.iter().any(|&bits| f32::from_bits(bits).is_nan())
        {
            field.dtype = DType::U32;
        }
        (name, dtype) = (&field.name, field.dtype);
    }
    let mut colour = Attribute::zeros(name, dtype, cloud.len(), 1)?;
    colour.bytes_mut().copy_from_slice(bytemuck::cast_slice(&packed));
    Ok(Some((colour, held)))
}

fn header(cloud: &Cloud<'_>, packer: &Packer<'_>, encoding: Encoding) -> String {
    let list = |entry: fn(&Field) -> String| {
        packer.fields.iter().map(|(field, _)| entry(field)).collect::<Vec<_>>().join(" ")
    };
    let kept = |key| cloud.metadata.get(key).and_then(|bytes| std::str::from_utf8(bytes).ok());
    let shape = kept(header::SHAPE).and_then(|shape| {
        let (width, height) = shape.split_once(' ')?;
        width.parse::<usize>().ok().zip(height.parse().ok())
    });
    let shape = shape.filter(|&(width, height)| width.checked_mul(height) == Some(cloud.len()));
    let (width, height) = shape.unwrap_or((cloud.len(), 1));
    format!(
        "VERSION 0.7\nFIELDS {}\nSIZE {}\nTYPE {}\nCOUNT {}\n\
         WIDTH {width}\nHEIGHT {height}\nVIEWPOINT {}\nPOINTS {}\nDATA {}\n",
        list(|field| field.name.clone()),
        list(|field| field.dtype.size().to_string()),
        list(|field| type_letter(field.dtype).to_owned()),
        list(|field| field.width.to_string()),
        kept(header::VIEWPOINT).unwrap_or(header::NO_VIEWPOINT),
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
    let size = in_range(rows.saturating_mul(packer.len))?;
    let mut pieces = Vec::new();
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
