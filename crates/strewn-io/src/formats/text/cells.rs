//! The cells of a line.

use std::borrow::Cow;

use super::lines::{self, HIDDEN_BREAKS};

/// The delimiter that stands for any run of spaces and tabs.
pub(super) const BLANKS: u8 = b' ';
/// A cell may have this many bytes.
pub(super) const MAX_BYTES: usize = 1024;

/// Each cell, without the blanks and the quotes around it. Inner quotes stay doubled.
#[derive(Clone)]
pub(super) struct Cells<'a> {
    rest: Option<&'a str>,
    delimiter: u8,
}

pub(super) fn split(line: &str, delimiter: u8) -> Cells<'_> {
    Cells { rest: Some(line), delimiter }
}

impl<'a> Iterator for Cells<'a> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        let (line, delimiter) = (self.rest.take()?, self.delimiter);
        let (bytes, is_spaced) = (line.as_bytes(), delimiter == BLANKS);
        let is_content = |&byte: &u8| byte != b' ' && (byte != b'\t' || delimiter == b'\t');
        let Some(start) = bytes.iter().position(is_content) else {
            return (!is_spaced).then_some("");
        };
        let closing = if bytes[start] == b'"' { closing_quote(bytes, start) } else { None };
        let from = closing.unwrap_or(start);
        let second = if is_spaced { b'\t' } else { delimiter };
        let end = bytes[from..].iter().position(|&byte| byte == delimiter || byte == second);
        self.rest = end.map(|end| &line[from + end + 1..]);
        let cell = line[start..end.map_or(line.len(), |end| from + end)].trim_ascii_end();
        let is_quoted = closing.is_some_and(|closing| closing + 1 == start + cell.len());
        Some(if is_quoted { cell[1..cell.len() - 1].trim_matches(' ') } else { cell })
    }
}

/// The next quote that is not doubled.
fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr::memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The string that a cell stands for.
pub(super) fn unescape(cell: &str) -> Cow<'_, str> {
    if !cell.contains(['"', HIDDEN_BREAKS[0].1, HIDDEN_BREAKS[1].1]) {
        return cell.into();
    }
    let show =
        |letter| HIDDEN_BREAKS.iter().find(|pair| pair.1 == letter).map_or(letter, |pair| pair.0);
    cell.replace("\"\"", "\"").chars().map(show).collect()
}

/// Hides the line breaks inside quoted cells, so that every line is a row.
pub(super) fn hide_quoted_breaks(text: &str) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    let is_edge = |at: usize| bytes.get(at).is_none_or(|byte| b",;|\t \r\n".contains(byte));
    let (mut hidden, mut copied, mut next) = (String::new(), 0, 0);
    while let Some(found) = memchr::memchr(b'"', &bytes[next..]) {
        let opening = next + found;
        let closing = closing_quote(&bytes[..bytes.len().min(opening + MAX_BYTES)], opening);
        let closing =
            closing.filter(|&closing| is_edge(opening.wrapping_sub(1)) && is_edge(closing + 1));
        next = closing.unwrap_or(opening) + 1;
        let cell = &text[opening..next];
        if lines::of(cell).nth(1).is_some() {
            let hide = |letter| {
                HIDDEN_BREAKS.iter().find(|pair| pair.0 == letter).map_or(letter, |pair| pair.1)
            };
            hidden.push_str(&text[copied..opening]);
            hidden.extend(cell.chars().map(hide));
            copied = next;
        }
    }
    if copied == 0 { text.into() } else { (hidden + &text[copied..]).into() }
}
