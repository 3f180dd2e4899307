//! Writes points as lines, in a format's own layout.

use std::io::Write;
use std::ops::Range;

use strewn::DType;
use strewn::exec::Executor;

use super::cells::{BLANKS, MAX_BYTES};
use super::spelling::{Series, Spelling};
use crate::error::{Result, ensure, excerpt};
use crate::names::{self, AXES, COLOURS};
use crate::records::{Packer, Values, check_field_count};
use crate::stream::stream;
use crate::{Attribute, Cloud, Format};

/// About this many values are written by one task.
const BLOCK_VALUES: usize = 1 << 16;

#[derive(Clone)]
pub(super) struct Column<'a> {
    pub(super) name: String,
    pub(super) series: Series<'a>,
    /// What comes before each of its cells, unless it is the first.
    pub(super) delimiter: u8,
}

pub(super) fn usual_delimiter(format: Format) -> u8 {
    match format {
        Format::Csv => b',',
        Format::Tsv => b'\t',
        _ => BLANKS,
    }
}

/// The columns of a cloud in the format's order, which starts with x, y and z.
pub(super) fn columns<'a>(cloud: &'a Cloud<'a>, format: Format) -> Result<Vec<Column<'a>>> {
    let usual = usual_delimiter(format);
    let axis = |axis: usize| Column {
        name: AXES[axis].to_owned(),
        series: Series::Double(Values::of_axis(cloud.positions(), axis)),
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
        let name = attribute.name();
        let lanes = if attribute.is_text() { 1 } else { attribute.width() };
        check_field_count(columns.len().saturating_add(lanes))?;
        ensure!(!name.contains('\0'), "the name {} cannot be in text", excerpt(name));
        ensure!(
            attribute.width() <= MAX_BYTES
                || attribute.strings().all(|string| string.len() <= MAX_BYTES),
            "the strings of {} are longer than {MAX_BYTES} bytes",
            excerpt(name)
        );
        columns.extend((0..lanes).map(|lane| Column {
            name: names::of_lane(name, lane, lanes),
            series: Series::of(attribute, lane),
            delimiter,
        }));
    }
    Ok(columns)
}

/// The intensity and the colour, in their order, as far as the cloud has them.
fn defined_by_pts<'a>(cloud: &'a Cloud<'a>) -> Vec<&'a Attribute<'a>> {
    let number = |name| cloud.attribute(name).filter(|held| held.width() == 1 && !held.is_text());
    let channel = |name| number(name).filter(|held| !held.dtype().is_float());
    let colour: Option<Vec<_>> = COLOURS.into_iter().map(channel).collect();
    number("intensity").into_iter().chain(colour.unwrap_or_default()).collect()
}

/// Writes XYZ, PTS, CSV or TSV.
pub(super) fn write(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    format: Format,
    exec: &dyn Executor,
) -> Result<()> {
    let columns = columns(cloud, format)?;
    let spelling = Spelling::new(usual_delimiter(format));
    let name = |text: &mut Vec<u8>, index: usize| spelling.push_name(text, &columns[index].name);
    file.write_all(&header(format, columns.len(), cloud.len(), name))?;
    write_lines(file, &columns, &spelling, cloud.len(), exec)
}

/// XYZ and PTS have no header, so their names go where other readers do not look.
pub(super) fn header(
    format: Format,
    columns: usize,
    rows: usize,
    push_name: impl Fn(&mut Vec<u8>, usize),
) -> Vec<u8> {
    let is_bare = columns == AXES.len();
    let mut line = match format {
        Format::Xyz if is_bare && rows > 0 => return vec![],
        Format::Pts if is_bare => return format!("{rows}\n").into_bytes(),
        Format::Pts => format!("{rows} # ").into_bytes(),
        Format::Xyz => b"# ".to_vec(),
        _ => vec![],
    };
    for index in 0..columns {
        line.extend((index > 0).then_some(usual_delimiter(format)));
        push_name(&mut line, index);
    }
    line.push(b'\n');
    line
}

/// Writes the values of records as ASCII PLY and PCD have them.
pub(crate) fn write_records(
    file: &mut dyn Write,
    packer: &Packer<'_>,
    rows: usize,
    exec: &dyn Executor,
) -> Result<()> {
    let columns = packer.fields.iter().flat_map(|(field, values)| {
        let series = match field.dtype {
            DType::F32 if values.first.dtype != DType::F64 => Series::Single,
            dtype if dtype.is_float() && values.first.dtype.is_float() => Series::Double,
            _ => Series::Integer,
        };
        (0..field.width).map(move |lane| Column {
            name: String::new(),
            series: series(values.lane(lane)),
            delimiter: BLANKS,
        })
    });
    write_lines(file, &columns.collect::<Vec<_>>(), &Spelling::new(BLANKS), rows, exec)
}

fn write_lines(
    file: &mut dyn Write,
    columns: &[Column<'_>],
    spelling: &Spelling<'_>,
    rows: usize,
    exec: &dyn Executor,
) -> Result<()> {
    write_blocks(file, columns.len(), rows, exec, |rows, text| {
        for row in rows {
            for (index, column) in columns.iter().enumerate() {
                if index > 0 {
                    text.push(column.delimiter);
                }
                spelling.push(text, column.series, row);
            }
            text.push(b'\n');
        }
    })
}

/// Writes in their order the blocks of rows that `fill` turns into text on several threads.
pub(super) fn write_blocks(
    file: &mut dyn Write,
    columns: usize,
    rows: usize,
    exec: &dyn Executor,
    fill: impl Fn(Range<usize>, &mut Vec<u8>) + Sync,
) -> Result<()> {
    let encode = |rows: Range<usize>| {
        let mut text = Vec::with_capacity(rows.len() * columns * 8);
        fill(rows, &mut text);
        Ok(text)
    };
    stream(rows, BLOCK_VALUES.div_ceil(columns), exec, encode, |text| Ok(file.write_all(&text)?))
}
