//! The line that names a table's columns.

use super::cells::{self, BLANKS, DELIMITERS, contents, count_numbers};
use super::lines;
use super::non_data::{comment, stated_count};
use super::number::is_numeric;
use crate::names::{self, AXES};
use crate::records::MAX_FIELDS;

pub(super) struct Header<'a> {
    pub(super) line: &'a [u8],
    /// It may differ from that of the points.
    pub(super) delimiter: u8,
    /// Between blanks, a unit such as `[m]` is part of the cell before it.
    pub(super) cells: Vec<&'a [u8]>,
}

/// The name in a cell. An apostrophe that keeps it from being a formula is no part of it.
pub(super) fn name(cell: &[u8]) -> String {
    let string = cells::string(cell);
    if cells::quoted(cell).is_none() {
        return cells::legible(&string).trim().trim_matches('\'').to_owned();
    }
    cells::legible(
        string.strip_prefix(b"'").filter(|rest| cells::is_formula(rest)).unwrap_or(&string),
    )
}

impl<'a> Header<'a> {
    /// The cells of a line, which may be a comment, or follow a count.
    fn of(line: &'a [u8], delimiter: u8) -> Self {
        let text = line.trim_ascii_start();
        let after_count = &text[text.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
        let text = comment(after_count)
            .map_or(line, |rest| &rest[rest.iter().take_while(|&&byte| byte == b'#').count()..]);
        let mut cells: Vec<&[u8]> = Vec::new();
        for cell in cells::split(text, delimiter).take(2 * MAX_FIELDS + 2) {
            match cells.last_mut() {
                Some(last) if delimiter == BLANKS && matches!(cell, [b'(' | b'[', ..]) => {
                    *last =
                        &line[lines::offset(line, last)..lines::offset(line, cell) + cell.len()];
                }
                _ => cells.push(cell),
            }
        }
        Self { line, delimiter, cells }
    }

    fn names(&self) -> Vec<String> {
        self.cells.iter().map(|cell| name(cell)).collect()
    }

    /// A line's cells and the columns of x, y and z, if it names all three.
    pub(super) fn with_axes(line: &'a [u8], delimiter: u8) -> Option<(Self, [usize; 3])> {
        let header = Self::of(line, delimiter);
        let is_cut = |cell: &&[u8]| delimiter == BLANKS && matches!(cell, [.., b',' | b';']);
        let [x, y, z] = names::find_axes(&header.names());
        let axes = [x?, y?, z?];
        (!header.cells.iter().any(is_cut)).then_some((header, axes))
    }

    /// The last line above the points that names x, y and z, and its index.
    pub(super) fn find(top: &[&'a [u8]], delimiter: u8, width: usize) -> Option<(Self, usize)> {
        let points = top.iter().enumerate().filter_map(|(index, line)| {
            let cells = contents(line, delimiter);
            let is_point =
                comment(line).is_none() && cells.len() == width && count_numbers(&cells) >= 3;
            is_point.then_some((index, cells))
        });
        let points: Vec<_> = points.collect();
        let last = points.last().map_or(&[][..], |point| &point.1);
        // A line such as `Origin,0,0,0` is a point only where points start with their names.
        let are_named = last.first().is_some_and(|first| !is_numeric(first));
        // Other columns may be named by numbers, such as their wavelengths.
        let is_header = |index: usize| {
            Self::with_axes(top[index], delimiter).is_some_and(|(_, axes)| {
                points.len() == 1
                    || axes.iter().all(|&axis| last.get(axis).is_some_and(|cell| is_numeric(cell)))
            })
        };
        let first = points
            .iter()
            .find(|(index, cells)| (are_named || is_numeric(cells[0])) && !is_header(*index));
        let above = &top[..first.map_or(top.len(), |point| point.0)];
        above.iter().enumerate().rev().find_map(|(index, line)| {
            // Prose may mention x, y and z too.
            let is_prose = |(header, axes): &(Self, [usize; 3])| match comment(line) {
                _ if width == 0 || header.cells.len() == width => false,
                Some(_) => true,
                None => delimiter == BLANKS && header.cells.len() > width && axes[0] != 0,
            };
            let other = |&delimiter: &u8| {
                Self::with_axes(line, delimiter).filter(|found| found.0.cells.len() == width)
            };
            let own = Self::with_axes(line, delimiter).filter(|found| !is_prose(found));
            Some((own.or_else(|| DELIMITERS.iter().find_map(other))?.0, index))
        })
    }

    /// A line of `above` with an unfamiliar name for each column, and its index. If it passed for
    /// a title, the columns would be guessed.
    pub(super) fn unfamiliar(
        above: &[&'a [u8]],
        delimiter: u8,
        width: usize,
    ) -> Option<(Self, usize)> {
        const JOINERS: [&str; 10] =
            ["of", "the", "and", "for", "from", "with", "in", "on", "at", "by"];
        let fits = |header: &Self| {
            let names = header.names();
            let is_prose = |name: &String| {
                JOINERS.contains(&name.as_str())
                    || name.ends_with([':', '.', ','])
                    || is_numeric(name.as_bytes())
            };
            let hint = |axis: &str| {
                let mut names = names.iter().map(|name| name.to_lowercase());
                names.position(|name| name.starts_with(axis) || name.ends_with(axis))
            };
            let has_hints =
                matches!(AXES.map(hint), [Some(x), Some(y), Some(z)] if x != y && y != z && x != z);
            let is_word = |name: &String| name.chars().all(char::is_lowercase);
            let is_sentence = names.iter().any(is_prose)
                || matches!(&names[..], [first, rest @ ..] if first.starts_with(char::is_uppercase) && rest.iter().all(is_word));
            let is_comment = comment(header.line).is_some() || stated_count(header.line).is_some();
            let is_likely = match header.delimiter {
                mark if mark != delimiter => false,
                _ if is_comment => width > AXES.len() && !is_sentence,
                BLANKS => !is_sentence,
                _ => true,
            };
            names.len() == width
                && names.iter().filter(|name| !name.is_empty()).count() >= 3
                && count_numbers(&header.cells) < 3
                && (is_likely
                    || has_hints
                    || names::find_axes(&names).iter().flatten().count() >= 2)
        };
        let nearest = above.iter().enumerate().rev().take(3);
        let candidates = nearest.filter_map(|(index, line)| {
            let mut readings =
                [delimiter].into_iter().chain(DELIMITERS).map(|mark| Self::of(line, mark));
            Some((readings.find(fits)?, index))
        });
        // The names are above the units.
        candidates.min_by_key(|candidate| candidate.1)
    }
}
