//! Writes a table again in its own layout, changing only what was changed.

use std::io::Write;

use strewn::exec::Executor;

use super::cells::{self, BLANKS};
use super::lines::{self, BOM};
use super::non_data::{comment, count_digits, is_blank, stated_count};
use super::number::is_numeric;
use super::revision::{Revised, Revision};
use super::row_matching::RowMatching;
use super::spelling::{Series, Spelling};
use super::table::Table;
use super::write::write_blocks;
use crate::Format;
use crate::error::Result;
use crate::report::Report;

/// What becomes of one of the table's columns. New ones follow those.
#[derive(Clone, Copy)]
enum Slot<'a> {
    Removed,
    /// It has no name and no values.
    Spare,
    Filled(&'a Revised<'a>),
}

pub(super) struct Rewriter<'a> {
    revision: &'a Revision<'a>,
    table: &'a Table<'a>,
    format: Format,
    slots: Vec<Slot<'a>>,
    /// How many of the slots the table had.
    width: usize,
    spelling: Spelling<'a>,
    line_end: &'a [u8],
    /// Whether the header gets the names of the cloud.
    renames: bool,
    /// Whether a stray quote gets quoted, since new strings or another order could close it.
    fixes_quotes: bool,
}

impl<'a> Rewriter<'a> {
    /// A header that the `columns` option overruled is kept only `in_place`, where that option is
    /// known to be needed.
    pub(super) fn new(revision: &'a Revision<'a>, format: Format, in_place: bool) -> Self {
        let table = revision.table;
        let is_spare =
            |column: &super::columns::Column| column.name.is_some() && column.attribute.is_none();
        let width =
            table.columns.iter().rposition(|column| !is_spare(column)).map_or(0, |last| last + 1);
        let unused = |column| if is_spare(column) { Slot::Spare } else { Slot::Removed };
        let mut slots: Vec<_> = table.columns[..width].iter().map(unused).collect();
        for column in &revision.columns {
            match column.source {
                Some((place, _)) => slots[place] = Slot::Filled(column),
                None => slots.push(Slot::Filled(column)),
            }
        }
        let mut spelling = revision.spelling(table.sheet.delimiter);
        spelling.decimal = table.dialect.notation.decimal;
        spelling.escapes |= matches!(format, Format::Csv | Format::Tsv);
        let first = lines::with_ends(table.sheet.text()).next().map(|(_, end)| end);
        let line_end = first.filter(|end| !end.is_empty()).unwrap_or(b"\n");
        let renames = !in_place && revision.is_renamed();
        let is_new_text = |new: &Revised<'_>| {
            new.source.is_none() && matches!(new.column.series, Series::Text(_))
        };
        let fixes_quotes = revision.columns.iter().any(is_new_text)
            || !matches!(revision.matching, RowMatching::InOrder);
        Self { revision, table, format, slots, width, spelling, line_end, renames, fixes_quotes }
    }

    pub(super) fn write(
        &self,
        file: &mut dyn Write,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        let Revision { lines, points, matching, .. } = self.revision;
        let sheet = self.table.sheet;
        let body = self.table.body;
        let is_in_order = matches!(matching, RowMatching::InOrder);
        // The body's text before a row, or after the last.
        let gap = |row: usize| {
            let before = row.checked_sub(1).map(|last| lines[last]);
            let start = before.map_or(0, |line| lines::offset(body, line) + line.len());
            &body[start..lines.get(row).map_or(body.len(), |line| lines::offset(body, *line))]
        };
        if self.renames {
            report.omit("the header's own names, for which the `columns` option gave others");
        }
        let is_comment = |line: &[u8]| comment(line).is_some() && !self.table.is_header(line);
        if !is_in_order && (0..lines.len()).any(|row| lines::of(gap(row)).any(is_comment)) {
            report.omit("the comments between rows, which were selected or reordered");
        }

        file.write_all(&sheet.encode(self.top()))?;
        write_blocks(file, self.slots.len(), *points, exec, |points, text| {
            for point in points {
                if is_in_order {
                    self.push_non_data(text, gap(point));
                } else if point > 0 {
                    text.extend_from_slice(self.line_end);
                }
                self.push_point(text, point);
            }
            *text = sheet.encode(std::mem::take(text));
        })?;

        let mut text = Vec::new();
        let mut last = gap(lines.len());
        if !is_in_order {
            lines::take(&mut last);
            text.extend_from_slice(if *points > 0 { self.line_end } else { &[] });
        }
        self.push_non_data(&mut text, last);
        if let Some(totals) = self.table.totals {
            if is_in_order && self.still_holds(totals) {
                self.push_across(&mut text, totals);
                text.extend_from_slice(
                    &sheet.text()[lines::offset(sheet.text(), totals) + totals.len()..],
                );
            } else {
                report.omit("the row of totals, which no longer holds");
            }
        }
        Ok(file.write_all(&sheet.encode(text))?)
    }

    /// All that is above the points. A table that had no header gets one.
    fn top(&self) -> Vec<u8> {
        let Table { sheet, dialect, top, .. } = self.table;
        let mut text = sheet.encoding.map_or(Vec::new(), |_| BOM.to_vec());
        let is_bare = self.slots.len() == 3
            && self.slots.iter().zip(&self.revision.columns).all(
                |(slot, axis)| matches!(slot, Slot::Filled(column) if std::ptr::eq(*column, axis)),
            );
        let is_commented = matches!(self.format, Format::Xyz | Format::Pts);
        let mut lacks_header =
            dialect.header.is_none() && !(is_commented && is_bare && self.revision.points > 0);
        for (line, end) in lines::with_ends(top) {
            let start = text.len();
            let is_count = dialect.count.is_some_and(|count| std::ptr::eq(count, line));
            let is_under_header =
                dialect.header.as_ref().is_some_and(|header| header.line.as_ptr() < line.as_ptr());
            if self.table.is_header(line) {
                self.push_header(&mut text);
            } else if is_under_header && !is_count && !is_blank(line) && comment(line).is_none() {
                self.push_across(&mut text, line);
            } else {
                text.extend_from_slice(sheet.typed(line));
            }
            if let Some(digits) = count_digits(line).filter(|_| is_count) {
                if !matches!(self.revision.matching, RowMatching::InOrder) {
                    let at = start + lines::offset(line, digits);
                    text.splice(
                        at..at + digits.len(),
                        self.revision.points.to_string().into_bytes(),
                    );
                }
                if self.format == Format::Pts
                    && line.trim_ascii() == digits
                    && std::mem::take(&mut lacks_header)
                {
                    text.extend_from_slice(b" # ");
                    self.push_header(&mut text);
                }
            }
            text.extend_from_slice(if end.is_empty() { self.line_end } else { end });
        }
        if lacks_header {
            text.extend_from_slice(if is_commented { b"# " } else { b"" });
            self.push_header(&mut text);
            text.extend_from_slice(self.line_end);
        }
        text
    }

    /// Copies a line with these cells, and has `push` write the cell of each slot that is left.
    #[inline]
    fn splice(
        &self,
        text: &mut Vec<u8>,
        line: &'a [u8],
        mut cells: impl Iterator<Item = &'a [u8]>,
        delimiter: impl Fn(Slot<'_>) -> u8,
        mut push: impl FnMut(&mut Vec<u8>, Slot<'_>, Option<&[u8]>),
    ) {
        let typed = if line.is_empty() { line } else { self.table.sheet.typed(line) };
        let mut done = 0;
        let mut is_first = true;
        for (place, &slot) in self.slots.iter().enumerate() {
            let span = if place < self.width { cells.next() } else { None }.map(|cell| {
                let start = lines::offset(line, cell);
                let gap = &typed[std::mem::replace(&mut done, start + cell.len())..start];
                (gap, &typed[start..done])
            });
            let (gap, cell) = span.unzip();
            if place == 0 {
                text.extend_from_slice(gap.unwrap_or_default());
            }
            if !matches!(slot, Slot::Removed) {
                if !std::mem::take(&mut is_first) {
                    text.extend_from_slice(gap.unwrap_or(&[delimiter(slot)]));
                }
                push(text, slot, cell);
            }
        }
        text.extend_from_slice(&typed[done..]);
    }

    fn push_header(&self, text: &mut Vec<u8>) {
        let header = self.table.dialect.header.as_ref();
        let delimiter = header.map_or(self.spelling.delimiter, |header| header.delimiter);
        let (line, cells) =
            header.map(|header| (header.line, &header.cells[..])).unwrap_or_default();
        self.splice(
            text,
            line,
            cells.iter().copied(),
            |_| delimiter,
            |text, slot, cell| match (slot, cell) {
                (Slot::Filled(new), _) if self.renames || cell.is_none() => {
                    self.spelling.push_name(text, &new.column.name)
                }
                _ => text.extend_from_slice(cell.unwrap_or_default()),
            },
        );
    }

    /// Units or totals, which stay with their columns.
    fn push_across(&self, text: &mut Vec<u8>, line: &'a [u8]) {
        let delimiter = self.spelling.delimiter;
        let copy = |text: &mut Vec<u8>, _: Slot<'_>, cell: Option<&[u8]>| {
            text.extend_from_slice(cell.unwrap_or_default())
        };
        let cells = cells::split(line, delimiter);
        if cells.clone().count() < self.width {
            return text.extend_from_slice(self.table.sheet.typed(line));
        }
        self.splice(text, line, cells, |_| delimiter, copy);
    }

    /// Whether the label is left, and every column with a total is as it was.
    fn still_holds(&self, totals: &[u8]) -> bool {
        let is_as_it_was = |slot: &Slot<'_>| match slot {
            Slot::Filled(Revised { source: Some((_, pair)), .. }) => {
                (0..self.revision.points).all(|row| pair.is_unchanged(row, row))
            }
            _ => true,
        };
        let mut columns = self.slots.iter().zip(cells::contents(totals, self.spelling.delimiter));
        !matches!(self.slots[0], Slot::Removed)
            && columns.all(|(slot, cell)| !is_numeric(cell) || is_as_it_was(slot))
    }

    /// Lines that lie between points or after them.
    fn push_non_data(&self, text: &mut Vec<u8>, part: &[u8]) {
        if part == self.line_end {
            return text.extend_from_slice(part);
        }
        let is_in_order = matches!(self.revision.matching, RowMatching::InOrder);
        for (line, end) in lines::with_ends(part) {
            if self.table.is_header(line) {
                text.extend_from_slice(BOM);
                self.push_header(text);
            } else if is_in_order || stated_count(line).is_none() {
                text.extend_from_slice(self.table.sheet.typed(line));
            }
            text.extend_from_slice(end);
        }
    }

    fn push_point(&self, text: &mut Vec<u8>, point: usize) {
        let row = self.revision.matching.row(point);
        let usual = self.spelling.delimiter;
        let line = row.map_or(&[][..], |row| self.revision.lines[row]);
        let cells = cells::split(line, usual).filter(|_| row.is_some());
        let delimiter = |slot: Slot<'_>| match slot {
            Slot::Filled(new) if usual == BLANKS && self.format == Format::Pts => {
                new.column.delimiter
            }
            _ => usual,
        };
        self.splice(text, line, cells, delimiter, |text, slot, cell| {
            let Slot::Filled(Revised { column, source }) = slot else {
                return text.extend_from_slice(cell.unwrap_or(if usual == BLANKS {
                    b"\"\""
                } else {
                    b""
                }));
            };
            let is_unchanged =
                source.zip(row).is_some_and(|((_, pair), row)| pair.is_unchanged(point, row));
            let is_open = |cell: &[u8]| {
                self.fixes_quotes && cell.starts_with(b"\"") && cells::quoted(cell).is_none()
            };
            match cell {
                Some(cell) if is_unchanged && !is_open(cell) => text.extend_from_slice(cell),
                None if is_unchanged && usual != BLANKS => {}
                _ => self.spelling.push(text, column.series, point),
            }
        });
    }
}
