//! Reads XYZ, PTS and CSV.

use strewn::exec::Executor;

use super::cells::{self, MAX_BYTES};
use super::columns::{self, Column, Kind};
use super::dialect::{Dialect, comment, is_blank, stated_count, without_totals};
use super::lines::{self, Parsed, Rows};
use super::number::{Notation, is_numeric};
use crate::error::{Result, ensure, excerpt};
use crate::records::{Field, IS_NATIVE_BIG, Layout, join_lanes};
use crate::source::Source;
use crate::{Cloud, ReadOptions, names};

pub(crate) fn read(
    source: &Source,
    options: &ReadOptions,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    let is_text = !lines::decode(&source.head(256)?).contains('\0');
    ensure!(is_text, "it is not text: it is corrupt, or needs the `format` option");
    let bytes = source.read(0..source.len())?;
    let decoded = lines::decode(&bytes);
    let file = cells::hide_quoted_breaks(without_totals(&decoded));
    let dialect = Dialect::detect(&file, options)?;
    let mut columns = columns::describe(&dialect, options.columns.as_deref())?;

    // A PTS file may hold several scans, each under its own count.
    let is_count = |line: &str| dialect.count.is_some() && stated_count(line).is_some();
    let is_row = |line: &str| !is_blank(line) && comment(line).is_none() && !is_count(line);
    let rows = Rows::find(&file, dialect.body, is_row, exec);
    if let Some(first) = dialect.count.filter(|&count| count != rows.count()) {
        let stated =
            lines::of(dialect.body).filter_map(stated_count).fold(first, usize::saturating_add);
        ensure!(
            stated == rows.count(),
            "it claims {stated} points, but has {}: it is truncated, or else pass over the count with the `skip` option",
            rows.count()
        );
    }

    // Types come from the first rows. If a later cell needs a wider one, the file is parsed again.
    loop {
        let (layout, starts) = arrange(&columns)?;
        let parser = Parser { columns: &columns, starts, dialect: &dialect };
        let kinds: Vec<_> = columns.iter().map(|column| column.kind).collect();
        let (cloud, needs) = rows.parse(&layout, &kinds, exec, |needs, line, record| {
            parser.parse(line, record, needs)
        })?;
        if needs.iter().all(|needs| *needs == kinds) {
            return finish(cloud, &columns);
        }
        for (index, column) in columns.iter_mut().enumerate() {
            column.kind = needs.iter().map(|needs| needs[index]).fold(column.kind, Kind::max);
        }
    }
}

/// The record that a row is parsed into, and where each column starts in it.
fn arrange(columns: &[Column]) -> Result<(Layout, Vec<usize>)> {
    let (mut fields, mut starts, mut len) = (Vec::new(), Vec::new(), 0);
    for column in columns {
        starts.push(len);
        if let Some(name) = &column.name {
            let (dtype, width) = column.kind.storage();
            ensure!(
                width <= MAX_BYTES,
                "a cell of {} has {width} bytes, but the limit is {MAX_BYTES}: name its column _ in the `columns` option",
                excerpt(name)
            );
            fields.push(Field::new(name, dtype, width, len));
            len += width * dtype.size();
        }
    }
    Ok((Layout::of_named(fields, len, IS_NATIVE_BIG)?, starts))
}

/// Marks the strings, and drops the columns that turned out to hold nothing.
fn finish(mut cloud: Cloud<'static>, columns: &[Column]) -> Result<Cloud<'static>> {
    let mut axes = names::AXES.to_vec();
    let mut is_axis =
        |name: &str| axes.iter().position(|axis| *axis == name).map(|at| axes.remove(at)).is_some();
    let described =
        columns.iter().filter(|column| column.name.as_deref().is_some_and(|name| !is_axis(name)));
    let kept = cloud.attributes.into_iter().zip(described).filter_map(|(attribute, column)| {
        let is_empty =
            || attribute.values::<f64>().is_some_and(|all| all.iter().all(|value| value.is_nan()));
        match column.kind {
            Kind::Text(_) => Some(attribute.into_text()),
            _ => (!(column.is_spare && is_empty())).then_some(attribute),
        }
    });
    cloud.attributes = join_lanes(kept.collect())?;
    Ok(cloud)
}

struct Parser<'a> {
    columns: &'a [Column],
    starts: Vec<usize>,
    dialect: &'a Dialect<'a>,
}

impl Parser<'_> {
    /// Fills a record, or widens `needs` to the kinds that could hold the line.
    fn parse(&self, line: &str, record: &mut [u8], needs: &mut [Kind]) -> Parsed {
        let notation = self.dialect.notation;
        let mut cells = cells::split(line, self.dialect.delimiter);
        for ((column, &start), need) in self.columns.iter().zip(&self.starts).zip(needs) {
            let is_optional = || column.is_spare || matches!(column.kind, Kind::Text(_));
            let cell = cells
                .next()
                .or_else(|| is_optional().then_some(""))
                .ok_or_else(|| self.ragged(line))?;
            let Some(name) = &column.name else { continue };
            if store(cell, column.kind, notation, &mut record[start..]).is_some() {
                continue;
            }
            let wider = match (column.kind, Kind::of(cell, notation)) {
                (_, Kind::Text(_))
                    if column.is_numeric
                        || is_numeric(cell) && !matches!(column.kind, Kind::Text(_)) =>
                {
                    return Err(not_a_number(cell, name));
                }
                (Kind::Text(_), _) => Kind::Text(cell.len()),
                (Kind::Unsigned, Kind::Signed) => Kind::Float,
                (_, kind) => kind,
            };
            *need = wider.max(*need);
        }
        if cells.all(str::is_empty) { Ok(()) } else { Err(self.ragged(line)) }
    }

    fn ragged(&self, line: &str) -> String {
        let (found, wanted) =
            (cells::split(line, self.dialect.delimiter).count(), self.columns.len());
        let advice = if lines::offset(self.dialect.body, line) == 0 {
            "set the `skip`, `columns` or `delimiter` option"
        } else {
            "it is truncated or corrupt, or needs the `delimiter` option"
        };
        format!("{} has {found} values, but there are {wanted} columns: {advice}", excerpt(line))
    }
}

fn not_a_number(cell: &str, column: &str) -> String {
    let (cell_text, column) = (excerpt(cell), excerpt(column));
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

/// Stores a cell at the start of `slot`, if it is of this kind.
#[inline]
fn store(cell: &str, kind: Kind, notation: Notation, slot: &mut [u8]) -> Option<()> {
    let mut put = |bytes: &[u8]| slot[..bytes.len()].copy_from_slice(bytes);
    match kind {
        Kind::Byte => put(&[u8::try_from(notation.integer(cell)?).ok()?]),
        Kind::Signed => put(&i64::try_from(notation.integer(cell)?).ok()?.to_ne_bytes()),
        Kind::Unsigned => put(&u64::try_from(notation.integer(cell)?).ok()?.to_ne_bytes()),
        Kind::Float => put(&notation.float(cell)?.to_ne_bytes()),
        Kind::Text(width) => {
            put(cells::unescape((cell.len() <= width).then_some(cell)?).as_bytes())
        }
    }
    Some(())
}
