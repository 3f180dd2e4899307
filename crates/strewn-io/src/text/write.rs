//! Writes points as lines, each number with the fewest digits that read back exactly.

use std::io::Write;

use strewn::exec::Executor;
use strewn::{DType, Element, with_element};

use super::cells::MAX_BYTES;
use crate::error::{Result, ensure, excerpt};
use crate::names::{self, AXES};
use crate::records::{Packer, Values, check_field_count};
use crate::{Cloud, Format, output};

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

/// Writes XYZ, PTS, CSV or TSV.
pub(crate) fn write(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    format: Format,
    exec: &dyn Executor,
) -> Result<()> {
    let delimiter = match format {
        Format::Csv => b',',
        Format::Tsv => b'\t',
        _ => b' ',
    };
    let mut names = AXES.map(str::to_owned).to_vec();
    let mut columns =
        [0, 1, 2].map(|axis| (Values::of_axis(cloud.positions(), axis), Style::Double)).to_vec();
    for attribute in cloud.attributes() {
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
        columns.extend((0..lanes).map(|lane| (Values::of(attribute, lane), style)));
    }

    // XYZ and PTS have no header, so the names go where other readers do not look.
    let mut header = match format {
        Format::Xyz if columns.len() == 3 && !cloud.is_empty() => {
            return write_lines(file, &columns, cloud.len(), delimiter, exec);
        }
        Format::Pts if columns.len() == 3 => {
            names.clear();
            format!("{} ", cloud.len()).into_bytes()
        }
        Format::Pts => format!("{} # ", cloud.len()).into_bytes(),
        Format::Xyz => b"# ".to_vec(),
        _ => vec![],
    };
    for name in &names {
        push_text(&mut header, name.as_bytes(), delimiter);
        header.push(delimiter);
    }
    end_line(&mut header);
    file.write_all(&header)?;
    write_lines(file, &columns, cloud.len(), delimiter, exec)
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
        (0..field.width).map(move |lane| (values.lane(lane), style))
    });
    write_lines(file, &columns.collect::<Vec<_>>(), rows, b' ', exec)
}

fn write_lines(
    file: &mut dyn Write,
    columns: &[(Values<'_>, Style)],
    rows: usize,
    delimiter: u8,
    exec: &dyn Executor,
) -> Result<()> {
    let encode = |rows: std::ops::Range<usize>| {
        let mut text = Vec::with_capacity(rows.len() * columns.len() * 8);
        for row in rows {
            for (Values { bytes, first }, style) in columns {
                let cell = &bytes[row * first.stride..][first.start..first.stride];
                push_cell(&mut text, cell, first.dtype, *style, delimiter);
                text.push(delimiter);
            }
            end_line(&mut text);
        }
        Ok(text)
    };
    let block = BLOCK_VALUES.div_ceil(columns.len());
    output::stream(rows, block, exec, encode, |text| Ok(file.write_all(&text)?))
}

/// Turns the last delimiter into the end of its line.
fn end_line(text: &mut Vec<u8>) {
    text.pop();
    text.push(b'\n');
}

#[inline]
fn push_cell(text: &mut Vec<u8>, cell: &[u8], dtype: DType, style: Style, delimiter: u8) {
    let value = with_element!(dtype, T => Element::to_f64(bytemuck::pod_read_unaligned::<T>(&cell[..size_of::<T>()])));
    let (mut float, mut integer) = (zmij::Buffer::new(), itoa::Buffer::new());
    let digits = match (style, dtype) {
        (Style::Text, _) => {
            let len = cell.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            return push_text(text, &cell[..len], delimiter);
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

fn push_text(text: &mut Vec<u8>, string: &[u8], delimiter: u8) {
    let is_special = |byte: &u8| b"\",;|\t\r\n ".contains(byte);
    if !string.iter().any(is_special) && (!string.is_empty() || delimiter != b' ') {
        return text.extend_from_slice(string);
    }
    text.push(b'"');
    for &byte in string {
        text.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
    }
    text.push(b'"');
}
