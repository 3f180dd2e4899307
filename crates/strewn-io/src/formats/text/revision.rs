//! A cloud beside the table that it was read from.

use std::collections::HashMap;
use std::io::Write;

use strewn::exec::Executor;
use strewn::memory;

use super::cells::{self, is_formula};
use super::row_matching::{Pair, RowMatching};
use super::spelling::{Series, Spelling, Value, push_cell};
use super::table::Table;
use super::write::{self, Column};
use super::{columns, lines};
use crate::error::Result;
use crate::report::Report;
use crate::{Cloud, Format};

/// A column of the cloud.
pub(super) struct Revised<'a> {
    pub(super) column: Column<'a>,
    /// Its place in the table and the values that it had, unless it is new.
    pub(super) source: Option<(usize, Pair<'a>)>,
}

pub(super) struct Revision<'a> {
    pub(super) table: &'a Table<'a>,
    /// The line of each of the table's points.
    pub(super) lines: Vec<&'a [u8]>,
    pub(super) points: usize,
    pub(super) matching: RowMatching,
    /// In the order that the format has.
    pub(super) columns: Vec<Revised<'a>>,
    /// The columns that were read.
    read: Vec<Column<'a>>,
}

impl<'a> Revision<'a> {
    pub(super) fn new(
        table: &'a Table<'a>,
        read: &'a Cloud<'a>,
        cloud: &'a Cloud<'a>,
        format: Format,
    ) -> Result<Self> {
        let mut lines = Vec::new();
        memory::reserve(&mut lines, read.len())?;
        lines.extend(lines::of(table.body).filter(|line| table.is_row(line)));
        let read = write::columns(read, Format::Csv)?;
        let values: HashMap<_, _> =
            read.iter().map(|was| (was.name.as_str(), was.series)).collect();
        let places = table.columns.iter().enumerate();
        let places: HashMap<_, _> =
            places.filter_map(|(place, was)| Some((was.attribute.as_deref()?, place))).collect();
        let revise = |column: Column<'a>| {
            let found = places.get(column.name.as_str()).zip(values.get(column.name.as_str()));
            Revised {
                source: found.map(|(&place, &was)| (place, Pair { now: column.series, was })),
                column,
            }
        };
        let columns: Vec<_> = write::columns(cloud, format)?.into_iter().map(revise).collect();
        let pairs: Vec<_> = columns.iter().filter_map(|column| Some(column.source?.1)).collect();
        let matching = RowMatching::of(&pairs, cloud.len(), &lines);
        Ok(Self { table, lines, points: cloud.len(), matching, columns, read })
    }

    pub(super) fn spelling(&self, delimiter: u8) -> Spelling<'a> {
        let texts = self.read.iter().filter(|column| matches!(column.series, Series::Text(_)));
        let values =
            texts.flat_map(|column| (0..self.lines.len()).map(|row| column.series.get(row)));
        let exempt = values.filter_map(|value| match value {
            Value::Text(string) if is_formula(string) => Some(string),
            _ => None,
        });
        Spelling { exempt: exempt.collect(), ..Spelling::new(delimiter) }
    }

    /// Whether the table has a header, and the `columns` option gave its columns other meanings.
    pub(super) fn is_renamed(&self) -> bool {
        let Table { sheet, dialect, columns, .. } = self.table;
        let meaning = |column: &columns::Column| column.name.as_deref().map(columns::meaning);
        let agrees = |own: Vec<columns::Column>| {
            let is_alike =
                |(own, given)| meaning(given).is_none() || meaning(own) == meaning(given);
            own.len() == columns.len() && own.iter().zip(columns).all(is_alike)
        };
        dialect.header.is_some() && !columns::describe(sheet, dialect, None).is_ok_and(agrees)
    }

    /// Writes the layout of another format, with the cells that were not changed. CSV and TSV also
    /// take the header's own names and order.
    pub(super) fn transcribe(
        mut self,
        file: &mut dyn Write,
        format: Format,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        let Table { sheet, dialect, .. } = self.table;
        if self.table.has_non_data() {
            report.omit(super::non_data::DESCRIPTION);
        }
        let has_header = matches!(format, Format::Csv | Format::Tsv);
        let own = dialect.header.as_ref().filter(|_| has_header && !self.is_renamed());
        if own.is_some() {
            self.columns.sort_by_key(|column| column.source.map_or(usize::MAX, |source| source.0));
        }
        let spelling = self.spelling(write::usual_delimiter(format));
        let name = |text: &mut Vec<u8>, index: usize| {
            let Revised { column, source } = &self.columns[index];
            match own.zip(*source).and_then(|(header, (place, _))| header.cells.get(place)) {
                Some(cell) => {
                    let name = cells::string(sheet.typed(cell));
                    push_cell(text, &name, spelling.needs_quotes(&name));
                }
                None => spelling.push_name(text, &column.name),
            }
        };
        file.write_all(&write::header(format, self.columns.len(), self.points, name))?;
        write::write_blocks(file, self.columns.len(), self.points, exec, |points, text| {
            let mut typed = Vec::new();
            for point in points {
                let row = self.matching.row(point);
                typed.clear();
                typed.extend(
                    row.into_iter().flat_map(|row| cells::split(self.lines[row], sheet.delimiter)),
                );
                for (index, Revised { column, source }) in self.columns.iter().enumerate() {
                    text.extend((index > 0).then_some(column.delimiter));
                    let digits = source.zip(row).and_then(|((place, pair), row)| {
                        let is_number = !matches!(pair.was, Series::Text(_));
                        let cell = typed
                            .get(place)
                            .filter(|_| is_number && pair.is_unchanged(point, row))?;
                        dialect.notation.portable(cells::content(cell))
                    });
                    match digits {
                        Some(digits) => text.extend_from_slice(&digits),
                        None => spelling.push(text, column.series, point),
                    }
                }
                text.push(b'\n');
            }
        })
    }
}
