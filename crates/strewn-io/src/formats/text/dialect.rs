//! Works out from its first lines how a table was saved.

use super::cells::{self, BLANKS};
use super::lines;
use super::number::{Notation, is_numeric};
use crate::error::{Result, ensure, excerpt, malformed};
use crate::records::{MAX_FIELDS, check_field_count};
use crate::{ReadOptions, names};

/// A file may have one of these inside its numbers or its strings only if it is a later one.
const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', BLANKS];
/// Units, or a rule.
const MAX_LINES_UNDER_HEADER: usize = 2;
const SAMPLE_LINES: usize = 1000;
const SAMPLE_BYTES: usize = 1 << 20;

pub(super) struct Dialect<'a> {
    pub(super) delimiter: u8,
    pub(super) notation: Notation,
    /// The names above the columns.
    pub(super) header: Option<Vec<String>>,
    /// The number of points, if a line above them states it.
    pub(super) count: Option<usize>,
    /// The text from the first point on.
    pub(super) body: &'a str,
    /// The cells of the first points.
    pub(super) sample: Vec<Vec<&'a str>>,
    /// The number of cells that most of those have.
    pub(super) width: usize,
}

/// Whether a line holds nothing but blanks, delimiters and empty quotes.
pub(super) fn is_blank(line: &str) -> bool {
    line.bytes().all(|byte| b" \t,;|\"\x1a".contains(&byte))
}

/// What follows the mark of a comment. An error such as `#N/A`, which a spreadsheet left in the
/// first cell, is none.
pub(super) fn comment(line: &str) -> Option<&str> {
    const ERRORS: [&str; 6] = ["N/A", "VALUE!", "DIV/0!", "REF!", "NUM!", "NAME?"];
    let line = line.trim_ascii_start();
    let rest = line.strip_prefix(['#', '%']).or_else(|| line.strip_prefix("//"))?;
    (!ERRORS.iter().any(|error| rest.starts_with(error))).then_some(rest)
}

/// The number on a line that holds nothing else, but for a comment.
pub(super) fn stated_count(line: &str) -> Option<usize> {
    let line = line.trim_ascii_start().trim_start_matches('"');
    let (digits, rest) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
    (is_blank(rest) || (rest.starts_with(' ') && comment(rest).is_some()))
        .then(|| digits.parse().ok())?
}

/// The text above a spreadsheet's last row of totals, whose numbers would pass for a point.
pub(super) fn without_totals(file: &str) -> &str {
    const LABELS: [&str; 4] = ["total", "totals", "grand total", "sum"];
    let last = file.rsplit(['\n', '\r']).find(|line| !is_blank(line)).unwrap_or(file);
    let is_label = |&delimiter: &u8| {
        let first = cells::split(last, delimiter).next().unwrap_or_default().trim_end_matches(':');
        LABELS.iter().any(|label| label.eq_ignore_ascii_case(first))
    };
    if DELIMITERS[..4].iter().any(is_label) { &file[..lines::offset(file, last)] } else { file }
}

fn split(line: &str, delimiter: u8) -> Vec<&str> {
    cells::split(line, delimiter).take(MAX_FIELDS + 1).collect()
}

fn numbers(cells: &[&str]) -> usize {
    cells.iter().filter(|cell| is_numeric(cell)).count()
}

fn filled(cells: &[&str]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

impl<'a> Dialect<'a> {
    pub(super) fn detect(file: &'a str, options: &ReadOptions) -> Result<Self> {
        let top = top_lines(file, options.skip);
        let delimiter = match options.delimiter {
            None => choose_delimiter(&top),
            Some(mark @ (' ' | '\t')) => mark as u8,
            Some(mark) if mark.is_ascii_punctuation() && !"\".+-".contains(mark) => mark as u8,
            Some(mark) => return Err(malformed!("{mark:?} cannot be the `delimiter` option")),
        };
        let width = usual_width(&top, delimiter);
        check_field_count(width)?;
        let (header, first) = find_start(&top, delimiter, width);
        let count = top[..first].iter().rev().find_map(|line| stated_count(line));
        let rows = top[first..].iter().filter(|line| comment(line).is_none());
        let sample: Vec<_> = rows.map(|line| split(line, delimiter)).collect();
        let is_hidden = |line: &&str| {
            numbers(&split(line, delimiter)) >= 3 && split(line, delimiter).len() >= width
        };
        ensure!(
            !sample.is_empty()
                || ((header.is_some() || count.is_some()) && !top.iter().any(is_hidden)),
            "no line holds three numbers outside a comment: if it is a table of points, set the `delimiter` option"
        );
        let notation = match options.decimal {
            None => choose_notation(file, &sample)?,
            Some(mark @ ('.' | ',')) => Notation { decimal: mark as u8, groups: true },
            Some(mark) => {
                return Err(malformed!("the `decimal` option is {mark:?}, not '.' or ','"));
            }
        };
        let body = &file[top.get(first).map_or(file.len(), |line| lines::offset(file, line))..];
        Ok(Self { delimiter, notation, header, count, body, sample, width })
    }
}

/// The first lines that are not blank. Comments use up little of the sample.
fn top_lines(file: &str, skip: usize) -> Vec<&str> {
    let (mut top, mut bytes) = (Vec::new(), 0);
    for line in lines::of(file).skip(skip).filter(|line| !is_blank(line)) {
        top.push(line);
        bytes +=
            if comment(line).is_some() { 64 } else { line.len().max(SAMPLE_BYTES / SAMPLE_LINES) };
        if bytes > SAMPLE_BYTES {
            break;
        }
    }
    top
}

/// The delimiter that makes points of the most lines, or failing that, finds a header.
fn choose_delimiter(top: &[&str]) -> u8 {
    let score = |delimiter: u8| {
        let rows = top.iter().filter(|line| comment(line).is_none());
        let rows = rows.map(|line| split(line, delimiter)).filter(|cells| numbers(cells) >= 3);
        let rows: Vec<_> = rows.collect();
        // Tabs that only align columns come in any number, and may alternate with spaces.
        let is_several = |cell: &&str| {
            !is_numeric(cell) && cell.contains(' ') && cell.split_whitespace().all(is_numeric)
        };
        let is_aligned = |cells: &Vec<&str>| {
            cells.len() != rows[rows.len() / 2].len() || cells.iter().any(is_several)
        };
        let points = rows.iter().filter(|cells| delimiter != b'\t' || !is_aligned(cells)).count();
        let has_header = top.iter().take(100).any(|line| named_columns(line, delimiter).is_some());
        // A header outweighs a few odd rows, which then get a message of their own.
        points + if has_header { 1 + points / 2 } else { 0 }
    };
    DELIMITERS.into_iter().rev().max_by_key(|&delimiter| score(delimiter)).unwrap_or(BLANKS)
}

/// The median number of cells in the lines that hold points.
fn usual_width(top: &[&str], delimiter: u8) -> usize {
    let rows = top.iter().filter(|line| comment(line).is_none()).map(|line| split(line, delimiter));
    let mut widths: Vec<_> =
        rows.filter(|cells| numbers(cells) >= 3).map(|cells| cells.len()).collect();
    widths.sort_unstable();
    widths.get(widths.len() / 2).copied().unwrap_or(0)
}

/// The cells of a line as names, with each unit such as `[m]` joined to the name before it.
fn as_names(line: &str, delimiter: u8) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for cell in split(line, delimiter) {
        match names.last_mut() {
            Some(name) if delimiter == BLANKS && cell.starts_with(['(', '[']) => {
                *name += &format!(" {cell}")
            }
            _ => names.push(cells::unescape(cell).trim().trim_matches('\'').to_owned()),
        }
    }
    names
}

/// The names on a line, if x, y and z are among them. They may be in a comment, or follow a count.
fn named_columns(line: &str, delimiter: u8) -> Option<Vec<String>> {
    let after_count = line.trim_start().trim_start_matches(|letter: char| letter.is_ascii_digit());
    let names =
        as_names(comment(after_count).map_or(line, |rest| rest.trim_start_matches('#')), delimiter);
    let is_whole = delimiter != BLANKS || !names.iter().any(|name| name.ends_with([',', ';']));
    (is_whole && names::find_axes(&names).iter().all(Option::is_some)).then_some(names)
}

/// The last line above the points that names x, y and z, and its index.
fn find_header(top: &[&str], delimiter: u8, width: usize) -> Option<(Vec<String>, usize)> {
    let points = top.iter().enumerate().filter_map(|(index, line)| {
        let cells = split(line, delimiter);
        let is_point = comment(line).is_none() && cells.len() == width && numbers(&cells) >= 3;
        is_point.then(|| (index, is_numeric(cells[0])))
    });
    let points: Vec<_> = points.collect();
    // A line such as `Origin,0,0,0` is a point only where points start with their names.
    let are_named = points.last().is_some_and(|&(_, starts_with_number)| !starts_with_number);
    let first = points.iter().find(|&&(_, starts_with_number)| starts_with_number || are_named);
    let above = &top[..first.map_or(top.len(), |point| point.0)];
    above.iter().enumerate().rev().find_map(|(index, line)| {
        // Prose may mention x, y and z too.
        let is_prose = |names: &Vec<String>| match comment(line) {
            _ if width == 0 || names.len() == width => false,
            Some(_) => true,
            None => {
                delimiter == BLANKS && names.len() > width && names::find_axes(names)[0] != Some(0)
            }
        };
        let other =
            |&delimiter: &u8| named_columns(line, delimiter).filter(|names| names.len() == width);
        let own = named_columns(line, delimiter).filter(|names| !is_prose(names));
        Some((own.or_else(|| DELIMITERS.iter().find_map(other))?, index))
    })
}

/// The header, and the index of the first line that must be a point.
///
/// A line that is mostly numbers is never passed over as a title: if it is a damaged point, the
/// reader should say so.
fn find_start(top: &[&str], delimiter: u8, width: usize) -> (Option<Vec<String>>, usize) {
    let (header, index) = find_header(top, delimiter, width).unzip();
    let after = index.map_or(0, |index| index + 1);
    let rest = (after..top.len())
        .filter(|&at| comment(top[at]).is_none() && stated_count(top[at]).is_none());
    let must_be_point = |&(passed, at): &(usize, usize)| {
        let cells = split(top[at], delimiter);
        let (numbers, filled) = (numbers(&cells), filled(&cells));
        if header.is_some() {
            let is_figure =
                |cell: &&str| cell.trim_start_matches('-').starts_with(char::is_numeric);
            return numbers > 0 || cells.iter().any(is_figure) || passed == MAX_LINES_UNDER_HEADER;
        }
        numbers == filled || (cells.len() == width && (numbers >= 3 || 2 * numbers > filled))
    };
    let first = rest.enumerate().find(must_be_point).map_or(top.len(), |(_, at)| at);

    // A header that lacks an axis must not pass for a title, or its columns would be guessed.
    let last =
        top[..first].iter().rfind(|line| comment(line).is_none() && stated_count(line).is_none());
    let unknown = last.map(|line| as_names(line, delimiter)).filter(|names| {
        let is_familiar = names::find_axes(names).iter().flatten().count() >= 2;
        let is_full = names.iter().filter(|name| !name.is_empty()).count() >= 3;
        names.len() == width && (is_familiar || (delimiter != BLANKS && is_full))
    });
    (header.or(unknown), first)
}

/// The decimal mark that more cells need. A mark before three digits could also group thousands.
fn choose_notation(file: &str, sample: &[Vec<&str>]) -> Result<Notation> {
    let cells = || sample.iter().flatten().filter(|cell| cell.contains(['.', ',']));
    let reads = |decimal, cell: &str| Notation { decimal, groups: true }.float(cell).is_some();
    let needs =
        |mark, other| cells().filter(|cell| reads(mark, cell) && !reads(other, cell)).count();
    let (points, commas) = (needs(b'.', b','), needs(b',', b'.'));
    if points + commas == 0
        && let Some(cell) = cells().find(|cell| cell.contains(',') && is_numeric(cell))
    {
        let why = format!(
            "the comma in {} could be a decimal mark or group thousands: set the `decimal` option",
            excerpt(cell)
        );
        return Err(lines::fault(file, cell, &why));
    }
    let (notation, other) =
        if commas > points { (Notation::COMMA, '.') } else { (Notation::POINT, ',') };
    let groups = cells().any(|cell| cell.contains(other) && notation.float(cell).is_some());
    Ok(Notation { groups, ..notation })
}
