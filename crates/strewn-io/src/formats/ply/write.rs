//! Writes a cloud as vertices, among the other elements of its own file.

use std::io::Write;

use strewn::DType;
use strewn::exec::Executor;

use super::header::{self, ENCODINGS, Element, Header, Property};
use super::{elements, halves, read, spelling};
use crate::error::{Result, excerpt};
use crate::formats::{kept, las, text};
use crate::names::{self, NORMALS, Taken};
use crate::numbers::Limits;
use crate::records::{self, Field, Form, Packer, Values};
use crate::report::Report;
use crate::{Attribute, Cloud, Encoding};

pub(super) fn write(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    encoding: Option<Encoding>,
    report: &mut Report,
    exec: &dyn Executor,
) -> Result<()> {
    let source = Header::parse(cloud.kept(header::HEADER)).ok();
    let replaced = source.as_ref().filter(|_| report.is_in_place);
    let encoding = encoding.or(replaced.map(|old| old.encoding)).unwrap_or(Encoding::Binary);
    let is_unmoved = kept::has_same_positions(cloud);
    let old = replaced.map(|old| &old.elements[old.vertex]);
    let mut packer = vertices(cloud, old, is_unmoved && encoding == Encoding::Ascii, report)?;
    packer.is_big_endian = encoding == Encoding::BigEndian;
    let property = |(field, _): &(Field, _)| Property {
        name: field.name.clone(),
        dtype: field.dtype,
        length: None,
    };
    let vertex = Element {
        name: old.map_or("vertex", |old| &old.name).to_owned(),
        count: cloud.len(),
        properties: packer.fields.iter().map(property).collect(),
        is_legible: true,
    };

    let mut all = vec![(source.as_ref().map_or(0, |source| source.vertex), &vertex, None)];
    for (index, element, values) in
        source.iter().flat_map(|source| elements::kept(source, &cloud.metadata))
    {
        if is_unmoved || element.count == 0 {
            all.push((index, element, Some(values)));
        } else {
            report.omit(format_args!(
                "{}, since the vertices have changed",
                elements::describe(element)
            ));
        }
    }
    all.sort_by_key(|entry| entry.0);
    let format = ENCODINGS.iter().find(|known| known.1 == encoding).map_or("", |known| known.0);
    let mut header = format!("ply\nformat {format} 1.0\n").into_bytes();
    for line in
        cloud.kept(header::COMMENTS).split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
    {
        // Open3D needs a blank after the keyword, even if nothing follows.
        header.extend([line, if line.contains(&b' ') { b"\n" } else { b" \n" }].concat());
    }
    if source.is_none() {
        header.extend(las::notes_of(&cloud.metadata).as_comments("comment").bytes());
    }
    header.extend(all.iter().flat_map(|entry| entry.1.to_string().into_bytes()));
    header.extend(b"end_header\n");
    file.write_all(&header)?;
    all.into_iter().try_for_each(|(_, element, values)| match (values, encoding) {
        (Some(values), _) => elements::write(file, element, values, encoding),
        (None, Encoding::Ascii) => text::write_records(file, &packer, cloud.len(), exec),
        (None, _) => packer.write(file, cloud.len(), exec),
    })
}

/// The packer of the vertices, in the form of the `old` ones that they replace.
fn vertices<'a>(
    cloud: &'a Cloud<'_>,
    old: Option<&Element>,
    keeps_float: bool,
    report: &mut Report,
) -> Result<Packer<'a>> {
    for list in old.iter().flat_map(|old| &old.properties).filter(|held| held.length.is_some()) {
        report.omit(format_args!("the list {}, which would become columns", excerpt(&list.name)));
    }
    let form =
        old.map(|old| Form::of(&old.fields(), read::fields(old))).transpose()?.unwrap_or_default();
    let mut packer = Packer::of_positions(cloud.positions());
    for attribute in cloud.attributes() {
        let dtype = classic_type(attribute);
        let width = attribute.width();
        records::check_field_count(packer.fields.len().saturating_add(width))?;
        for lane in 0..width {
            let name = names::of_lane(attribute.name(), lane, width);
            let values = Values::of(attribute, lane);
            let own = form.dtype(&name).filter(|&own| own == attribute.dtype());
            let is_halved = form.dtype(&halves::low(&name)).is_some()
                && attribute.dtype().size() == 8
                && !attribute.dtype().is_float();
            let whole = own
                .or(dtype.filter(|_| !is_halved))
                .map(|dtype| vec![(name.clone(), dtype, values)]);
            for (name, dtype, values) in whole.unwrap_or_else(|| halves::split(&name, values)) {
                packer.append(Field::new(&name, dtype, 1, 0), values);
            }
        }
    }
    let spell = |name: &str| {
        let normal = NORMALS.iter().zip(["nx", "ny", "nz"]).find(|(normal, _)| **normal == name);
        match normal.filter(|(_, short)| cloud.attribute(short).is_none()) {
            Some((_, short)) => (short.to_owned(), true),
            None => (spelling::encode(name), spelling::decode(&spelling::encode(name)) == name),
        }
    };
    Ok(form.arrange(packer, keeps_float, Taken::default(), spell, report))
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
