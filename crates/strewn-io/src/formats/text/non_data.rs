//! The lines of a table that are not points.

use super::{cells, lines};

pub(super) const DESCRIPTION: &str = "the table's titles, units, comments or totals";

/// Whether a line holds nothing but blanks, delimiters and empty quotes.
pub(super) fn is_blank(line: &[u8]) -> bool {
    lines::without_bom(line).iter().all(|byte| b" \t,;|\"\x1a".contains(byte))
}

/// What follows the mark of a comment. An error such as `#N/A` or `#REF!`, which a spreadsheet left
/// in the first cell, is none.
pub(super) fn comment(line: &[u8]) -> Option<&[u8]> {
    let rest = match lines::without_bom(line).trim_ascii_start() {
        [b'#' | b'%', rest @ ..] | [b'/', b'/', rest @ ..] => rest,
        _ => return None,
    };
    let word = rest.split(|byte| b" \t,;|".contains(byte)).next().unwrap_or_default();
    let is_error = matches!(word, b"N/A" | [b'A'..=b'Z', .., b'!' | b'?'])
        && !word.iter().any(u8::is_ascii_lowercase)
        && word.len() < rest.len();
    (!is_error).then_some(rest)
}

/// Whether the mark that starts a line could be part of a point's name, as in `#12`.
pub(super) fn could_start_name(line: &[u8], delimiter: u8) -> bool {
    let first = comment(line).and_then(<[u8]>::first);
    first.is_some_and(|&byte| byte != b' ' && (byte != b'\t' || delimiter == b'\t'))
}

/// The digits on a line that holds nothing else, but for a comment.
pub(super) fn count_digits(line: &[u8]) -> Option<&[u8]> {
    let line = lines::without_bom(line).trim_ascii_start();
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (digits, rest) =
        line.split_at(line.iter().take_while(|byte| byte.is_ascii_digit()).count());
    (is_blank(rest) || (rest.starts_with(b" ") && comment(rest).is_some())).then_some(digits)
}

/// The number of points, if that is what a line states.
pub(super) fn stated_count(line: &[u8]) -> Option<usize> {
    str::from_utf8(count_digits(line)?).ok()?.parse().ok()
}

/// The last line, if it has the label of a spreadsheet's totals.
pub(super) fn labelled_total(text: &[u8], delimiter: u8) -> Option<&[u8]> {
    const LABELS: [&str; 4] = ["total", "totals", "grand total", "sum"];
    let last = text.rsplit(|byte| b"\n\r".contains(byte)).find(|line| !is_blank(line))?;
    let first = cells::content(cells::split(last, delimiter).next()?);
    let first = first.strip_suffix(b":").unwrap_or(first);
    LABELS.iter().any(|label| label.as_bytes().eq_ignore_ascii_case(first)).then_some(last)
}
