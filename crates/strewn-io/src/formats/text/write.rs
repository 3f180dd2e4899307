//! Writes points as lines, each number with the fewest digits that read back exactly.

use std::io::Write;

use strewn::exec::Executor;
use strewn::{DType, Element, with_element};

use super::cells::MAX_BYTES;
use crate::error::{Result, ensure, excerpt};
use crate::names::{self, AXES, COLOURS};
use crate::records::{Packer, Values, check_field_count};
use crate::stream::stream;
use crate::{Attribute, Cloud, Format};

/// About this many values are written by one task.
const BLOCK_VALUES: usize = 1 << 16;

#[derive(Clone, Copy)]
enum Style {
    /// Digits that give the same `f64`.
    Double,
    /// Digits that give the same `f32`, for a reader that is told the type.
    Single,
    Integer,
    Text,
}

struct Column<'a> {
    values: Values<'a>,
    style: Style,
    /// What comes before each of its cells, unless it is the first.
    delimiter: u8,
}

/// Writes XYZ, PTS, CSV or TSV.
pub(crate) fn write(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    format: Format,
    exec: &dyn Executor,
) -> Result<()> {
    let usual = match format {
        Format::Csv => b',',
        Format::Tsv => b'\t',
        _ => b' ',
    };
    let mut names = AXES.map(str::to_owned).to_vec();
    let axis = |axis| Column {
        values: Values::of_axis(cloud.positions(), axis),
        style: Style::Double,
        delimiter: usual,
    };
    let mut columns = Vec::from([0, 1, 2].map(axis));
    // Readers of PTS tell its columns by counting spaces, so those that it does not define follow tabs.
    let (defined, later) =
        if format == Format::Pts { (defined_by_pts(cloud), b'\t') } else { (vec![], usual) };
    let others = cloud
        .attributes()
        .iter()
        .filter(|held| defined.iter().all(|one| one.name() != held.name()));
    for (attribute, delimiter) in
        defined.iter().map(|&one| (one, usual)).chain(others.map(|other| (other, later)))
    {
        let (name, width) = (attribute.name(), attribute.width());
        let lanes = if attribute.is_text() { 1 } else { width };
        check_field_count(names.len().saturating_add(lanes))?;
        ensure!(
            lanes == width || width <= MAX_BYTES / 2,
            "the strings of {} are longer than {} bytes",
            excerpt(name),
            MAX_BYTES / 2
        );
        let style = match attribute.dtype() {
            _ if attribute.is_text() => Style::Text,
            dtype if dtype.is_float() => Style::Double,
            _ => Style::Integer,
        };
        names.extend((0..lanes).map(|lane| names::of_lane(name, lane, lanes)));
        columns.extend((0..lanes).map(|lane| Column {
            values: Values::of(attribute, lane),
            style,
            delimiter,
        }));
    }
    file.write_all(&header(format, &names, cloud.len(), usual))?;
    write_lines(file, &columns, cloud.len(), exec)
}

/// The intensity and the colour, in their order, as far as the cloud has them.
fn defined_by_pts<'a>(cloud: &'a Cloud<'a>) -> Vec<&'a Attribute<'a>> {
    let number = |name| cloud.attribute(name).filter(|held| held.width() == 1 && !held.is_text());
    let channel = |name| number(name).filter(|held| !held.dtype().is_float());
    let colour: Option<Vec<_>> = COLOURS.into_iter().map(channel).collect();
    number("intensity").into_iter().chain(colour.unwrap_or_default()).collect()
}

/// XYZ and PTS have no header, so their names go where other readers do not look.
fn header(format: Format, names: &[String], rows: usize, delimiter: u8) -> Vec<u8> {
    let is_bare = names.len() == AXES.len();
    let mut line = match format {
        Format::Xyz if is_bare && rows > 0 => return vec![],
        Format::Pts if is_bare => return format!("{rows}\n").into_bytes(),
        Format::Pts => format!("{rows} # ").into_bytes(),
        Format::Xyz => b"# ".to_vec(),
        _ => vec![],
    };
    for (index, name) in names.iter().enumerate() {
        line.extend((index > 0).then_some(delimiter));
        push_text(&mut line, name.as_bytes());
    }
    line.push(b'\n');
    line
}

/// Writes the values of records that start with the position, as ASCII PLY and PCD have them.
pub(crate) fn write_records(
    file: &mut dyn Write,
    packer: &Packer<'_>,
    rows: usize,
    exec: &dyn Executor,
) -> Result<()> {
    let columns = packer.fields.iter().enumerate().flat_map(|(index, (field, values))| {
        let style = match field.dtype {
            DType::F32 if index >= AXES.len() => Style::Single,
            _ if values.first.dtype.is_float() => Style::Double,
            _ => Style::Integer,
        };
        (0..field.width).map(move |lane| Column {
            values: values.lane(lane),
            style,
            delimiter: b' ',
        })
    });
    write_lines(file, &columns.collect::<Vec<_>>(), rows, exec)
}

fn write_lines(
    file: &mut dyn Write,
    columns: &[Column<'_>],
    rows: usize,
    exec: &dyn Executor,
) -> Result<()> {
    let encode = |rows: std::ops::Range<usize>| {
        let mut text = Vec::with_capacity(rows.len() * columns.len() * 8);
        for row in rows {
            for (index, Column { values: Values { bytes, first }, style, delimiter }) in
                columns.iter().enumerate()
            {
                if index > 0 {
                    text.push(*delimiter);
                }
                let cell = &bytes[row * first.stride..][first.start..first.stride];
                push_cell(&mut text, cell, first.dtype, *style);
            }
            text.push(b'\n');
        }
        Ok(text)
    };
    let block = BLOCK_VALUES.div_ceil(columns.len());
    stream(rows, block, exec, encode, |text| Ok(file.write_all(&text)?))
}

#[inline]
fn push_cell(text: &mut Vec<u8>, cell: &[u8], dtype: DType, style: Style) {
    let value = with_element!(dtype, T => Element::to_f64(bytemuck::pod_read_unaligned::<T>(&cell[..size_of::<T>()])));
    let (mut float, mut integer) = (zmij::Buffer::new(), itoa::Buffer::new());
    let digits = match (style, dtype) {
        (Style::Text, _) => {
            let len = cell.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            return push_text(text, &cell[..len]);
        }
        (Style::Integer, DType::I64) => {
            integer.format(bytemuck::pod_read_unaligned::<i64>(&cell[..8]))
        }
        (Style::Integer, DType::U64) => {
            integer.format(bytemuck::pod_read_unaligned::<u64>(&cell[..8]))
        }
        (Style::Integer, _) => integer.format(value as i64),
        _ if value.is_nan() => "nan",
        (Style::Single, _) => float.format(value as f32),
        (Style::Double, _) => float.format(value),
    };
    text.extend_from_slice(digits.as_bytes());
}

fn push_text(text: &mut Vec<u8>, string: &[u8]) {
    let is_special = |byte: &u8| b"\",;|\t\r\n ".contains(byte);
    if !string.iter().any(is_special) && !string.is_empty() {
        return text.extend_from_slice(string);
    }
    text.push(b'"');
    for &byte in string {
        text.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
    }
    text.push(b'"');
}
