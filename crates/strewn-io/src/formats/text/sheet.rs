//! The bytes of a table, ready to be cut into lines and cells.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use strewn::memory;

use super::cells::{self, BLANKS, MAX_BYTES};
use super::dialect;
use super::lines::{self, HIDDEN_BREAKS};
use super::non_data::comment;
use crate::ReadOptions;
use crate::error::{Result, ensure};

pub(super) struct Sheet<'a> {
    /// What a byte-order mark announced. UTF-16 is held as UTF-8, and all else as it is.
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) delimiter: u8,
    /// What a reader cannot be sure to have taken.
    pub(super) warnings: Vec<String>,
    typed: Cow<'a, [u8]>,
    /// The same bytes without the line breaks inside cells, if there are any.
    flat: Option<Vec<u8>>,
}

impl<'a> Sheet<'a> {
    /// Refuses a file whose first bytes are not text.
    pub(super) fn check(head: &[u8]) -> Result<()> {
        let is_text = !lines::decode(head).contains('\0');
        ensure!(is_text, "it is not text: it is corrupt, or needs the `format` option");
        Ok(())
    }

    pub(super) fn new(file: &'a [u8], options: &ReadOptions) -> Result<Self> {
        let (encoding, mark_len) = Encoding::for_bom(file).unzip();
        let mut typed = Cow::from(&file[mark_len.unwrap_or(0)..]);
        let mut warnings = Vec::new();
        if let Some(wide) = encoding.filter(|&encoding| encoding != UTF_8) {
            let (text, is_damaged) = wide.decode_with_bom_removal(file);
            warnings.extend(is_damaged.then(|| "bytes that are not UTF-16".to_owned()));
            typed = text.into_owned().into_bytes().into();
        }
        let delimiter = dialect::find_delimiter(&typed, options)?;
        let mut sheet = Self { encoding, delimiter, warnings, typed, flat: None };
        sheet.hide_quoted_breaks()?;
        Ok(sheet)
    }

    /// The text, in which every row is one line.
    pub(super) fn text(&self) -> &[u8] {
        self.flat.as_deref().unwrap_or(&self.typed)
    }

    /// A part of [`Self::text`] as it was typed.
    pub(super) fn typed(&self, part: &[u8]) -> &[u8] {
        &self.typed[lines::offset(self.text(), part)..][..part.len()]
    }

    /// Text in the encoding that the file had.
    pub(super) fn encode(&self, text: Vec<u8>) -> Vec<u8> {
        let Some(wide) = self.encoding.filter(|&encoding| encoding != UTF_8) else { return text };
        let order = if wide == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        String::from_utf8_lossy(&text).encode_utf16().flat_map(order).collect()
    }

    fn hide_quoted_breaks(&mut self) -> Result<()> {
        let text = &*self.typed;
        let delimiter = self.delimiter;
        let is_break = |byte: &u8| b"\r\n".contains(byte);
        let is_padding =
            |&byte: &u8| delimiter != BLANKS && byte != delimiter && b" \t".contains(&byte);
        let is_edge = |beyond: &mut dyn Iterator<Item = &u8>| {
            let mut marks = beyond.skip_while(|byte| is_padding(byte));
            marks.next().is_none_or(|byte| *byte == delimiter || b"\t\r\n".contains(byte))
        };
        let mut next = 0;
        let mut is_sure = true;
        while let Some(found) = memchr::memchr(b'"', &text[next..]) {
            let opening = next + found;
            next = opening + 1;
            let reach = &text[..text.len().min(opening + 2 * MAX_BYTES + 2)];
            let Some(closing) = cells::closing_quote(reach, opening) else { continue };
            if !is_edge(&mut text[..opening].iter().rev())
                || !is_edge(&mut text[closing + 1..].iter())
            {
                continue;
            }
            let inner = &text[opening + 1..closing];
            if !inner.iter().any(is_break) {
                next = closing + 1;
                continue;
            }
            if holds_a_row(inner, delimiter) {
                let before = &text[opening.saturating_sub(MAX_BYTES)..opening];
                let is_in_comment = before.rsplit(is_break).next().and_then(comment).is_some();
                // A quote that is all of its cell is a ditto mark.
                if is_in_comment || is_edge(&mut inner.iter()) {
                    continue;
                }
                if std::mem::take(&mut is_sure) {
                    let [first, last] =
                        [opening, closing].map(|at| lines::number(text, &text[at..]));
                    self.warnings.push(format!(
                        "what look like points inside the quotes that run from line {first} to line {last}"
                    ));
                }
            }
            next = closing + 1;
            let flat = match &mut self.flat {
                Some(flat) => flat,
                None => self.flat.insert(memory::copied(text)?),
            };
            for byte in &mut flat[opening..closing] {
                *byte =
                    HIDDEN_BREAKS.iter().find(|pair| pair.0 == *byte).map_or(*byte, |pair| pair.1);
            }
        }
        Ok(())
    }
}

/// Whether the lines between two quotes have the numbers of a point, as they do if those are stray.
fn holds_a_row(inner: &[u8], delimiter: u8) -> bool {
    let rows = lines::of(inner).map(|line| cells::contents(line, delimiter));
    rows.filter(|cells| cells.len() > 1).map(|cells| cells::count_numbers(&cells)).sum::<usize>()
        >= 3
}
