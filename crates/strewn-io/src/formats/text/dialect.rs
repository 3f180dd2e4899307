//! Works out from its first lines how a table was saved.

use super::cells::{BLANKS, DELIMITERS, contents, could_be_point, count_numbers, excerpt};
use super::header::Header;
use super::lines;
use super::non_data::{comment, could_start_name, is_blank, stated_count};
use super::number::{Notation, is_numeric};
use crate::ReadOptions;
use crate::error::{Result, ensure, malformed};
use crate::records::check_field_count;

/// Units, or a rule.
const MAX_LINES_UNDER_HEADER: usize = 2;
const SAMPLE_LINES: usize = 1000;
const SAMPLE_BYTES: usize = 1 << 20;

pub(super) struct Dialect<'a> {
    pub(super) notation: Notation,
    pub(super) header: Option<Header<'a>>,
    /// The line above the points that states their number.
    pub(super) count: Option<&'a [u8]>,
    /// The lines between the header and `start` that are not blank.
    pub(super) lead: Vec<&'a [u8]>,
    /// Where the first line that must be a point starts.
    pub(super) start: usize,
    /// The contents of the cells of the first points.
    pub(super) sample: Vec<Vec<&'a [u8]>>,
    /// The number of cells that most of those have.
    pub(super) width: usize,
}

impl<'a> Dialect<'a> {
    pub(super) fn detect(file: &'a [u8], delimiter: u8, options: &ReadOptions) -> Result<Self> {
        let top = top_lines(file, options.skip);
        let width = usual_width(&top, delimiter);
        check_field_count(width)?;
        let is_remark = remark_test(&top, delimiter);
        let known = Header::find(&top, delimiter, width);
        let first = find_start(&top, known.as_ref().map(|found| found.1), delimiter, width);
        let (header, index) =
            known.or_else(|| Header::unfamiliar(&top[..first], delimiter, width)).unzip();
        let count = top[..first].iter().copied().rfind(|line| stated_count(line).is_some());
        let rows = top[first..].iter().filter(|line| !is_remark(line));
        let sample: Vec<_> = rows.map(|line| contents(line, delimiter)).collect();
        let after = index.map_or(0, |index| index + 1);
        let is_hidden = |line: &&[u8]| could_be_point(line, delimiter);
        ensure!(
            !sample.is_empty()
                || ((header.is_some() || count.is_some()) && !top[after..].iter().any(is_hidden)),
            "no line holds three numbers outside a comment: if it is a table of points, set the `delimiter` option"
        );
        let notation = match options.decimal {
            None => choose_notation(file, &sample)?,
            Some(mark @ ('.' | ',')) => Notation { decimal: mark as u8, groups: true },
            Some(mark) => {
                return Err(malformed!("the `decimal` option is {mark:?}, not '.' or ','"));
            }
        };
        let start = top.get(first).map_or(file.len(), |line| lines::offset(file, line));
        let lead = top[after..first].to_vec();
        Ok(Self { notation, header, count, lead, start, sample, width })
    }

    /// The cells that the first rows have in a column.
    pub(super) fn sampled(&self, column: usize) -> impl Iterator<Item = &'a [u8]> {
        self.sample
            .iter()
            .filter_map(move |cells| cells.get(column).copied().filter(|_| cells.len() > 1))
    }
}

/// The first lines that are not blank. Comments use up little of the sample.
fn top_lines(file: &[u8], skip: usize) -> Vec<&[u8]> {
    let mut top = Vec::new();
    let mut bytes = 0;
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

/// Tells the comments, while the columns are not known. Names such as `#12` pass for comments too,
/// unless no other line is a point.
fn remark_test(top: &[&[u8]], delimiter: u8) -> impl Fn(&[u8]) -> bool + use<> {
    let has_plain =
        top.iter().any(|line| comment(line).is_none() && could_be_point(line, delimiter));
    move |line| {
        comment(line).is_some()
            && (has_plain || !could_start_name(line, delimiter) || !could_be_point(line, delimiter))
    }
}

/// The contents of the lines that have three numbers.
fn points<'a>(top: &[&'a [u8]], delimiter: u8) -> Vec<Vec<&'a [u8]>> {
    let is_remark = remark_test(top, delimiter);
    let rows = top.iter().filter(|line| !is_remark(line)).map(|line| contents(line, delimiter));
    rows.filter(|cells| count_numbers(cells) >= 3).collect()
}

/// The delimiter that is given, or makes points of the most lines, or failing that, finds a header.
pub(super) fn find_delimiter(file: &[u8], options: &ReadOptions) -> Result<u8> {
    match options.delimiter {
        None => {}
        Some(mark @ (' ' | '\t')) => return Ok(mark as u8),
        Some(mark) if mark.is_ascii_punctuation() && !"\".+-".contains(mark) => {
            return Ok(mark as u8);
        }
        Some(mark) => return Err(malformed!("{mark:?} cannot be the `delimiter` option")),
    }
    let top = top_lines(file, options.skip);
    let score = |delimiter: u8| {
        if delimiter != BLANKS && !top.iter().any(|line| line.contains(&delimiter)) {
            return (0, 0);
        }
        let rows = points(&top, delimiter);
        // Tabs that only align columns come in any number, and may alternate with spaces.
        let is_several = |cell: &&[u8]| {
            let mut words = cell.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
            cell.contains(&b' ') && !is_numeric(cell) && words.all(is_numeric)
        };
        let is_aligned = |cells: &Vec<&[u8]>| {
            cells.len() != rows[rows.len() / 2].len() || cells.iter().any(is_several)
        };
        let points = rows.iter().filter(|cells| delimiter != b'\t' || !is_aligned(cells));
        let (marked, plain): (Vec<_>, Vec<_>) =
            points.partition(|cells| comment(cells[0]).is_some());
        let has_header =
            top.iter().take(100).any(|line| Header::with_axes(line, delimiter).is_some());
        // A header outweighs a few odd rows, which then get a message of their own.
        (plain.len() + if has_header { 1 + plain.len() / 2 } else { 0 }, marked.len())
    };
    let best = DELIMITERS.map(|mark| (score(mark), mark)).into_iter().rev().max_by_key(|one| one.0);
    Ok(best.filter(|best| best.0 > (0, 0)).map_or(BLANKS, |best| best.1))
}

/// The median number of cells in the lines that hold points.
fn usual_width(top: &[&[u8]], delimiter: u8) -> usize {
    let mut widths: Vec<_> = points(top, delimiter).iter().map(Vec::len).collect();
    widths.sort_unstable();
    widths.get(widths.len() / 2).copied().unwrap_or(0)
}

/// The index of the first line that must be a point.
///
/// A line that is mostly numbers is never passed over as a title: if it is a damaged point, the
/// reader should say so.
fn find_start(top: &[&[u8]], header: Option<usize>, delimiter: u8, width: usize) -> usize {
    let is_remark = remark_test(top, delimiter);
    let usual =
        top.iter().rev().filter(|line| !is_remark(line)).map(|line| contents(line, delimiter));
    let usual = { usual }.find(|cells| cells.len() == width).unwrap_or_default();
    let rest = (header.map_or(0, |index| index + 1)..top.len())
        .filter(|&at| !is_remark(top[at]) && stated_count(top[at]).is_none());
    let must_be_point = |&(passed, at): &(usize, usize)| {
        let cells = contents(top[at], delimiter);
        let numbers = count_numbers(&cells);
        let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
        if header.is_some() {
            let is_figure =
                |cell: &&[u8]| matches!(cell, [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]);
            return numbers > 0 || cells.iter().any(is_figure) || passed == MAX_LINES_UNDER_HEADER;
        }
        let is_alike =
            cells.iter().zip(&usual).all(|(one, other)| is_numeric(one) == is_numeric(other));
        numbers == filled
            || (numbers >= 3 && is_alike)
            || (cells.len() == width && (numbers >= 3 || 2 * numbers > filled))
    };
    rest.enumerate().find(must_be_point).map_or(top.len(), |(_, at)| at)
}

/// The decimal mark that more cells need. A mark before three digits could also group thousands.
fn choose_notation(file: &[u8], sample: &[Vec<&[u8]>]) -> Result<Notation> {
    let cells =
        || sample.iter().flatten().filter(|cell| cell.contains(&b'.') || cell.contains(&b','));
    let reads = |decimal, cell: &[u8]| Notation { decimal, groups: true }.float(cell).is_some();
    let needs =
        |mark, other| cells().filter(|cell| reads(mark, cell) && !reads(other, cell)).count();
    let points = needs(b'.', b',');
    let commas = needs(b',', b'.');
    if points + commas == 0
        && let Some(cell) = cells().find(|cell| cell.contains(&b',') && is_numeric(cell))
    {
        let why = format!(
            "the comma in {} could be a decimal mark or group thousands: set the `decimal` option",
            excerpt(cell)
        );
        return Err(lines::fault(file, cell, &why));
    }
    let (notation, other) =
        if commas > points { (Notation::COMMA, b'.') } else { (Notation::POINT, b',') };
    let groups = cells().any(|cell| cell.contains(&other) && notation.float(cell).is_some());
    Ok(Notation { groups, ..notation })
}
