//! From the rows of a table to typed columns.

use strewn::exec::Executor;

use super::cells::{self, MAX_BYTES, excerpt};
use super::columns::{Column, Kind};
use super::lines::{self, Parsed, Rows};
use super::number::{Notation, is_numeric};
use super::sheet::Sheet;
use crate::error::Result;
use crate::records::{Field, IS_NATIVE_BIG, Layout, join_lanes};
use crate::{Attribute, Cloud};

/// A string is first noted as its place in the file, with this many bits for its length.
const LENGTH_BITS: u32 = 16;

/// The points, and the columns with the types that they turned out to have.
pub(super) fn parse(
    sheet: &Sheet<'_>,
    notation: Notation,
    body: &[u8],
    mut columns: Vec<Column>,
    rows: &Rows<'_, [u8], impl Fn(&[u8]) -> bool + Sync>,
    exec: &dyn Executor,
) -> Result<(Cloud<'static>, Vec<Column>)> {
    // Types come from the first rows. If a later cell needs a wider one, the file is parsed again.
    loop {
        let (layout, starts) = arrange(&columns)?;
        let parser = Parser { sheet, notation, body, columns: &columns, starts };
        let kinds: Vec<_> = columns.iter().map(|column| column.kind).collect();
        let (cloud, needs) = rows.parse(&layout, &kinds, exec, |needs, line, record| {
            parser.parse(line, record, needs)
        })?;
        if needs.iter().all(|needs| *needs == kinds) {
            return Ok((finish(sheet, cloud, &mut columns)?, columns));
        }
        for (index, column) in columns.iter_mut().enumerate() {
            column.kind = needs.iter().map(|needs| needs[index]).fold(column.kind, Kind::max);
        }
    }
}

/// The record that a row is parsed into, and where each column starts in it.
fn arrange(columns: &[Column]) -> Result<(Layout, Vec<usize>)> {
    let mut fields = Vec::new();
    let mut starts = Vec::new();
    let mut len = 0;
    for column in columns {
        starts.push(len);
        if let Some(name) = &column.name {
            fields.push(Field::new(name, column.kind.dtype(), 1, len));
            len += column.kind.dtype().size();
        }
    }
    Ok((Layout::of_named(fields, len, IS_NATIVE_BIG)?, starts))
}

/// Gathers the strings, and drops the columns that turned out to hold nothing.
fn finish(
    sheet: &Sheet<'_>,
    mut cloud: Cloud<'static>,
    columns: &mut [Column],
) -> Result<Cloud<'static>> {
    let mut kept = Vec::new();
    let described =
        columns.iter_mut().filter(|column| column.name.is_some() && column.axis.is_none());
    for (attribute, column) in std::mem::take(&mut cloud.attributes).into_iter().zip(described) {
        let is_empty = |all: &[f64]| all.iter().all(|value| value.is_nan());
        if column.is_spare && attribute.values().is_some_and(is_empty) {
            continue;
        }
        column.attribute = Some(attribute.name().to_owned());
        let string = |&place: &u64| {
            let start = place >> LENGTH_BITS;
            let len = place % (1 << LENGTH_BITS);
            cells::string(sheet.typed(&sheet.text()[start as usize..][..len as usize]))
        };
        kept.push(match attribute.values().filter(|_| column.kind == Kind::Text) {
            Some(places) => Attribute::from_strings(attribute.name(), places.iter().map(string))?,
            None => attribute,
        });
    }
    cloud.attributes = join_lanes(kept)?;
    Ok(cloud)
}

struct Parser<'a> {
    sheet: &'a Sheet<'a>,
    notation: Notation,
    body: &'a [u8],
    columns: &'a [Column],
    starts: Vec<usize>,
}

impl Parser<'_> {
    /// Fills a record, or widens `needs` to the kinds that could hold the line.
    fn parse(&self, line: &[u8], record: &mut [u8], needs: &mut [Kind]) -> Parsed {
        let notation = self.notation;
        let mut cells = cells::split(line, self.sheet.delimiter);
        for ((column, &start), need) in self.columns.iter().zip(&self.starts).zip(needs) {
            let is_optional = || column.is_spare || column.kind == Kind::Text;
            let cell = cells
                .next()
                .or_else(|| is_optional().then_some(&line[..0]))
                .ok_or_else(|| self.ragged(line))?;
            let Some(name) = &column.name else { continue };
            if column.kind == Kind::Text {
                record[start..][..8].copy_from_slice(&self.place(cell, name)?.to_ne_bytes());
                continue;
            }
            let cell = cells::content(cell);
            if store(cell, column.kind, notation, &mut record[start..]).is_some() {
                continue;
            }
            let wider = match (column.kind, Kind::of(cell, notation)) {
                (_, Kind::Text) if column.is_numeric || is_numeric(cell) => {
                    return Err(not_a_number(cell, name));
                }
                (Kind::Unsigned, Kind::Signed) => Kind::Float,
                (_, kind) => kind,
            };
            *need = wider.max(*need);
        }
        let is_over = cells.all(|cell| cells::content(cell).is_empty());
        if is_over { Ok(()) } else { Err(self.ragged(line)) }
    }

    fn place(&self, cell: &[u8], name: &str) -> std::result::Result<u64, String> {
        if cell.len() > MAX_BYTES && cells::string(cell).len() > MAX_BYTES {
            let name = excerpt(name.as_bytes());
            let len = cells::string(cell).len();
            return Err(format!(
                "a cell of {name} has {len} bytes, but the limit is {MAX_BYTES}: name its column _ in the `columns` option"
            ));
        }
        Ok((lines::offset(self.sheet.text(), cell) as u64) << LENGTH_BITS | cell.len() as u64)
    }

    fn ragged(&self, line: &[u8]) -> String {
        let found = cells::split(line, self.sheet.delimiter).count();
        let wanted = self.columns.len();
        let advice = if line.contains(&b'"') {
            "a quote may be stray, or it needs the `delimiter` option"
        } else if lines::offset(self.body, line) == 0 {
            "set the `skip`, `columns` or `delimiter` option"
        } else {
            "it is truncated or corrupt, or needs the `delimiter` option"
        };
        format!("{} has {found} values, but there are {wanted} columns: {advice}", excerpt(line))
    }
}

fn not_a_number(cell: &[u8], column: &str) -> String {
    let cell_text = excerpt(cell);
    let column = excerpt(column.as_bytes());
    if is_numeric(cell) {
        format!(
            "{cell_text} in column {column} has another decimal mark than the rest: correct it, or set the `decimal` option"
        )
    } else {
        format!(
            "{cell_text} in column {column} is not a number: correct it, or set the `skip` or `columns` option"
        )
    }
}

/// Stores a number at the start of `slot`, if it is of this kind.
#[inline]
fn store(cell: &[u8], kind: Kind, notation: Notation, slot: &mut [u8]) -> Option<()> {
    let mut put = |bytes: &[u8]| slot[..bytes.len()].copy_from_slice(bytes);
    match kind {
        Kind::Byte => put(&[u8::try_from(notation.integer(cell)?).ok()?]),
        Kind::Signed => put(&i64::try_from(notation.integer(cell)?).ok()?.to_ne_bytes()),
        Kind::Unsigned => put(&u64::try_from(notation.integer(cell)?).ok()?.to_ne_bytes()),
        Kind::Float => put(&notation.float(cell)?.to_ne_bytes()),
        Kind::Text => return None,
    }
    Some(())
}
