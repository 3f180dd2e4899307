//! Reads XYZ, PTS and CSV: tells the points from the other lines.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use strewn::exec::Executor;

use super::cells::{self, BLANKS};
use super::columns::{self, Column};
use super::dialect::Dialect;
use super::lines::{self, Rows};
use super::non_data::{comment, could_start_name, is_blank, labelled_total, stated_count};
use super::number::is_numeric;
use super::parse::parse;
use super::sheet::Sheet;
use crate::error::{Result, ensure, excerpt};
use crate::{Cloud, ReadOptions, notes};

pub(super) struct Table<'a> {
    pub(super) sheet: &'a Sheet<'a>,
    pub(super) dialect: Dialect<'a>,
    pub(super) columns: Vec<Column>,
    /// The text from the first point up to the totals.
    pub(super) body: &'a [u8],
    pub(super) totals: Option<&'a [u8]>,
    /// The text above the body, but for the lines that the `skip` option passes over.
    pub(super) top: &'a [u8],
    /// Whether the body has comments.
    has_comments: AtomicBool,
    /// Where the first comment that has the numbers of a point starts.
    first_point_like: AtomicUsize,
}

impl<'a> Table<'a> {
    /// A table and its points, with a report of what else it holds.
    pub(super) fn read(
        sheet: &'a Sheet<'a>,
        options: &ReadOptions,
        exec: &dyn Executor,
    ) -> Result<(Self, Cloud<'static>)> {
        let file = sheet.text();
        let totals = labelled_total(file, sheet.delimiter);
        let end = totals.map_or(file.len(), |line| lines::offset(file, line));
        let dialect = Dialect::detect(&file[..end], sheet.delimiter, options)?;
        let columns = columns::describe(sheet, &dialect, options.columns.as_deref())?;
        let has_comments = false.into();
        let first_point_like = usize::MAX.into();
        let mut table = Self {
            sheet,
            dialect,
            columns,
            body: file,
            totals,
            top: file,
            has_comments,
            first_point_like,
        };

        let named = table.dialect.lead.iter().find(|line| table.is_named_point(line));
        let start = named.map_or(table.dialect.start, |line| lines::offset(file, *line));
        table.top = &file[..start];
        let skipped = std::iter::from_fn(|| lines::take(&mut table.top)).take(options.skip);
        let skipped = skipped.filter(|line| !is_blank(line)).count();
        table.body = &file[start..end];
        let mut cloud = table.parse(exec)?;
        if totals.is_some_and(|line| table.is_point_named_total(line, &cloud)) {
            (table.body, table.totals) = (&file[start..], None);
            cloud = table.parse(exec)?;
        }
        table.check_count(cloud.len())?;
        if skipped > 0 {
            cloud.omit(format_args!("{skipped} of the first lines, by the `skip` option"));
        }
        table.report(&mut cloud);
        Ok((table, cloud))
    }

    fn parse(&mut self, exec: &dyn Executor) -> Result<Cloud<'static>> {
        let rows = Rows::find(self.sheet.text(), self.body, |line| self.is_row(line), exec);
        let (cloud, columns) =
            parse(self.sheet, self.dialect.notation, self.body, self.columns.clone(), &rows, exec)?;
        self.columns = columns;
        Ok(cloud)
    }

    /// Whether a line of the body is a point.
    #[inline]
    pub(super) fn is_row(&self, line: &[u8]) -> bool {
        // A PTS file may hold several scans, each under its own count.
        let is_count = self.dialect.count.is_some() && stated_count(line).is_some();
        !is_count && (matches!(line, [b'-' | b'0'..=b'9', ..]) || self.is_other_row(line))
    }

    fn is_other_row(&self, line: &[u8]) -> bool {
        if is_blank(line) || self.is_header(line) {
            return false;
        }
        if comment(line).is_none() || self.is_named_point(line) {
            return true;
        }
        self.has_comments.store(true, Relaxed);
        if self.is_like_point(line) {
            self.first_point_like.fetch_min(lines::offset(self.sheet.text(), line), Relaxed);
        }
        false
    }

    /// Whether a line is a comment with the numbers of a point, of which the first may be an error
    /// that a spreadsheet wrote in its own language, such as `#NV`.
    fn is_like_point(&self, line: &[u8]) -> bool {
        let Some(rest) = comment(line).filter(|_| !self.is_named_point(line)) else { return false };
        let cells = cells::contents(rest, self.sheet.delimiter);
        let is_full =
            cells.len() == self.columns.len() && could_start_name(line, self.sheet.delimiter);
        cells::count_numbers(&cells) + usize::from(is_full) >= 3
    }

    /// Whether a line is the header, or repeats it where a byte-order mark starts another file.
    pub(super) fn is_header(&self, line: &[u8]) -> bool {
        self.dialect.header.as_ref().is_some_and(|header| {
            std::ptr::eq(line, header.line) || line.strip_prefix(lines::BOM) == Some(header.line)
        })
    }

    /// The contents of a line's x, y and z, if it has them all and they come after a name.
    fn axes_after_name<'b>(&self, line: &'b [u8]) -> Option<[&'b [u8]; 3]> {
        let cells = cells::contents(line, self.sheet.delimiter);
        let is_long = self.sheet.delimiter == BLANKS && cells.len() > self.columns.len();
        if self.columns[0].is_numeric || is_long {
            return None;
        }
        let cell = |axis| {
            cells.get(self.columns.iter().position(|column| column.axis == Some(axis))?).copied()
        };
        Some([cell(0)?, cell(1)?, cell(2)?])
    }

    /// Whether what could pass for a comment or a title is a point: one that is named like `#12`,
    /// or has a name and no position.
    fn is_named_point(&self, line: &[u8]) -> bool {
        self.axes_after_name(line).is_some_and(|axes| match comment(line) {
            Some(_) => {
                could_start_name(line, self.sheet.delimiter)
                    && axes.iter().any(|cell| is_numeric(cell))
                    && axes.iter().all(|cell| self.dialect.notation.float(cell).is_some())
            }
            None => {
                self.dialect.header.is_some()
                    && stated_count(line).is_none()
                    && axes.iter().all(|cell| cell.is_empty())
            }
        })
    }

    /// Whether a line has a position, whose x and y are not the sums of those of `above`.
    fn is_point_named_total(&self, line: &[u8], above: &Cloud<'_>) -> bool {
        let number = |cell| self.dialect.notation.float(cell).filter(|value| value.is_finite());
        let Some([Some(x), Some(y), Some(_)]) =
            self.axes_after_name(line).map(|axes| axes.map(number))
        else {
            return false;
        };
        let is_sum = |axis: usize, total: f64| {
            let values = above.positions().iter().map(|position| position[axis]);
            let sum: f64 = values.filter(|value| value.is_finite()).sum();
            // The spreadsheet may have summed more digits than it showed.
            (sum - total).abs() <= 1e-3 * total.abs() + 0.005 * above.len() as f64
        };
        !(is_sum(0, x) && is_sum(1, y))
    }

    fn check_count(&self, rows: usize) -> Result<()> {
        let first = self.dialect.count.and_then(stated_count);
        let Some(first) = first.filter(|&count| count != rows) else { return Ok(()) };
        let stated =
            lines::of(self.body).filter_map(stated_count).fold(first, usize::saturating_add);
        ensure!(
            stated == rows,
            "it claims {stated} points, but has {rows}: it is truncated, or else pass over the count with the `skip` option"
        );
        Ok(())
    }

    fn report(&self, cloud: &mut Cloud<'_>) {
        let file = self.sheet.text();
        self.sheet.warnings.iter().for_each(|warning| cloud.omit(warning));
        let ignored = (1..).zip(&self.columns).filter(|(_, column)| column.name.is_none());
        let ignored: Vec<_> = ignored.map(|(number, _): (usize, _)| number.to_string()).collect();
        if !ignored.is_empty() {
            cloud.omit(format_args!(
                "the columns numbered {}, by the `columns` option",
                excerpt(&ignored.join(", "))
            ));
        }
        let mut lead = self.dialect.lead.iter().copied().filter(|_| self.dialect.header.is_some());
        let disabled = lead.find(|line| self.is_like_point(line));
        if let Some(line) = disabled.or(file.get(self.first_point_like.load(Relaxed)..)) {
            let number = lines::number(file, line);
            cloud
                .remark(format_args!("line {number} has the numbers of a point, but is a comment"));
        }
        if let Some(line) = self.totals.filter(|_| !self.columns[0].is_numeric) {
            cloud.remark(format_args!(
                "line {} is taken for totals, not a point",
                lines::number(file, line)
            ));
        }
    }

    /// Whether it has titles, units, comments or totals.
    pub(super) fn has_non_data(&self) -> bool {
        let is_non_data = |line: &[u8]| {
            !(is_blank(line)
                || self.is_header(line)
                || stated_count(line).is_some()
                || line.starts_with(b"sep=")
                || notes::in_comment(line).is_some())
        };
        self.has_comments.load(Relaxed)
            || self.totals.is_some()
            || lines::of(self.top).any(is_non_data)
    }
}
