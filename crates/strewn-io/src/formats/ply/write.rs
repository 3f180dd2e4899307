//! Writes a cloud as vertices.

use std::fmt::Write as _;
use std::io::Write;

use strewn::DType;
use strewn::exec::Executor;

use super::halves;
use super::header::{ENCODINGS, TYPES};
use crate::error::Result;
use crate::formats::text;
use crate::names::{self, NORMALS, Taken};
use crate::numbers::Limits;
use crate::records::{self, Field, Packer, Values};
use crate::{Attribute, Cloud, Encoding};

pub(crate) fn write(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    encoding: Encoding,
    exec: &dyn Executor,
) -> Result<()> {
    let mut packer = Packer::of_positions(cloud.positions());
    packer.is_big_endian = encoding == Encoding::BigEndian;
    let mut taken = Taken::default();
    for attribute in cloud.attributes() {
        let normal =
            NORMALS.iter().zip(["nx", "ny", "nz"]).find(|(name, _)| **name == attribute.name());
        let normal = normal.map(|(_, name)| name).filter(|name| cloud.attribute(name).is_none());
        let (name, width) = (names::as_word(normal.unwrap_or(attribute.name())), attribute.width());
        records::check_field_count(packer.fields.len().saturating_add(width))?;
        let dtype = classic_type(attribute);
        for lane in 0..width {
            let (name, values) = (names::of_lane(&name, lane, width), Values::of(attribute, lane));
            let whole = dtype.map(|dtype| vec![(name.clone(), dtype, values)]);
            for (name, dtype, values) in whole.unwrap_or_else(|| halves::split(&name, values)) {
                packer.append(Field::new(&taken.claim(&name, usize::MAX), dtype, 1, 0), values);
            }
        }
    }

    let format = ENCODINGS.iter().find(|known| known.1 == encoding).map_or("", |known| known.0);
    let mut header = format!("ply\nformat {format} 1.0\n");
    let comments = cloud.metadata.get(super::COMMENTS).map(|lines| String::from_utf8_lossy(lines));
    header += &comments.unwrap_or_default();
    let _ = writeln!(header, "element vertex {}", cloud.len());
    for (Field { name, dtype, .. }, _) in &packer.fields {
        let kind =
            TYPES.iter().find(|known| known.1 == *dtype).map_or(dtype.name(), |known| known.0);
        let _ = writeln!(header, "property {kind} {name}");
    }
    file.write_all((header + "end_header\n").as_bytes())?;
    match encoding {
        Encoding::Ascii => text::write_records(file, &packer, cloud.len(), exec),
        _ => packer.write(file, cloud.len(), exec),
    }
}

/// The type of PLY that holds an attribute, if one does.
fn classic_type(attribute: &Attribute<'_>) -> Option<DType> {
    let own = records::storable(attribute.dtype());
    let holds = |dtype: &DType| {
        (0..attribute.width())
            .all(|lane| Values::of(attribute, lane).misfit(Limits::of(*dtype)).is_none())
    };
    match own {
        DType::I64 | DType::U64 => [DType::I32, DType::U32, DType::F64].into_iter().find(holds),
        _ => Some(own),
    }
}
