//! The cells of a line.

use std::borrow::Cow;

use super::lines;
use super::number::is_numeric;
use crate::records::MAX_FIELDS;

/// The delimiter that stands for any run of spaces and tabs.
pub(super) const BLANKS: u8 = b' ';
/// A file may have one of these inside its numbers or its strings only if it is a later one.
pub(super) const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', BLANKS];
/// A string may have this many bytes.
pub(super) const MAX_BYTES: usize = 1024;

/// Each cell as it was typed, with its quotes but without the blanks around it.
#[derive(Clone)]
pub(super) struct Cells<'a> {
    rest: Option<&'a [u8]>,
    delimiter: u8,
}

#[inline]
pub(super) fn split(line: &[u8], delimiter: u8) -> Cells<'_> {
    Cells { rest: Some(lines::without_bom(line)), delimiter }
}

impl<'a> Iterator for Cells<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let line = self.rest.take()?;
        let delimiter = self.delimiter;
        let is_spaced = delimiter == BLANKS;
        let is_content = |&byte: &u8| byte != b' ' && (byte != b'\t' || delimiter == b'\t');
        let Some(start) = line.iter().position(is_content) else {
            return (!is_spaced).then_some(&line[line.len()..]);
        };
        let closing = if line[start] == b'"' { closing_quote(line, start) } else { None };
        let from = closing.unwrap_or(start);
        let second = if is_spaced { b'\t' } else { delimiter };
        let end = line[from..].iter().position(|&byte| byte == delimiter || byte == second);
        self.rest = end.map(|end| &line[from + end + 1..]);
        Some(line[start..end.map_or(line.len(), |end| from + end)].trim_ascii_end())
    }
}

/// The next quote that is not doubled.
pub(super) fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr::memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// What is between a cell's quotes, if it has them. Inner quotes stay doubled.
#[inline]
pub(super) fn quoted(cell: &[u8]) -> Option<&[u8]> {
    let inner = cell.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    (closing_quote(cell, 0) == Some(cell.len() - 1)).then_some(inner)
}

/// The part of a cell that may be a number.
#[inline]
pub(super) fn content(cell: &[u8]) -> &[u8] {
    quoted(cell).map_or(cell, <[u8]>::trim_ascii)
}

/// The content of each cell, up to one more than a table may have.
pub(super) fn contents(line: &[u8], delimiter: u8) -> Vec<&[u8]> {
    split(line, delimiter).take(MAX_FIELDS + 1).map(content).collect()
}

pub(super) fn count_numbers(contents: &[&[u8]]) -> usize {
    contents.iter().filter(|cell| is_numeric(cell)).count()
}

/// Whether a line has enough numbers for a position.
pub(super) fn could_be_point(line: &[u8], delimiter: u8) -> bool {
    count_numbers(&contents(line, delimiter)) >= 3
}

/// The string that a cell stands for.
pub(super) fn string(cell: &[u8]) -> Cow<'_, [u8]> {
    let Some(inner) = quoted(cell) else { return cell.into() };
    if !inner.contains(&b'"') {
        return inner.into();
    }
    // Of each pair of quotes, the second is a piece by itself.
    inner.split_inclusive(|&byte| byte == b'"').step_by(2).flatten().copied().collect()
}

/// Whether a spreadsheet would compute this string, and not show it.
pub(super) fn is_formula(string: &[u8]) -> bool {
    let is_signed =
        || str::from_utf8(string).is_ok_and(|text| text.parse().is_ok_and(f64::is_finite));
    matches!(string, [b'\t' | b'\r', ..])
        || match string.trim_ascii_start() {
            [b'=' | b'@', ..] => true,
            [b'+' | b'-', _, ..] => !is_signed(),
            _ => false,
        }
}

/// Bytes as a name or in a message. Those that are not UTF-8 are spelled like `\xe9`.
pub(super) fn legible(bytes: &[u8]) -> String {
    let spell = |chunk: std::str::Utf8Chunk<'_>| {
        format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())
    };
    bytes.utf8_chunks().map(spell).collect()
}

pub(super) fn excerpt(bytes: &[u8]) -> String {
    crate::error::excerpt(&legible(&bytes[..bytes.len().min(MAX_BYTES)]))
}
