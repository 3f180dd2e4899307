//! Lines, however they end, and their parallel conversion to records.

use std::borrow::Cow;

use strewn::exec::{Executor, try_map};

use crate::Cloud;
use crate::error::{Cause, Result, malformed};
use crate::records::{self, Layout};

/// Stand for the line feed and the carriage return inside a quoted cell.
pub(super) const HIDDEN_BREAKS: [(char, char); 2] = [('\n', '\x0b'), ('\r', '\x0c')];
const BLOCK_BYTES: usize = 1 << 18;
const BATCH_BYTES: usize = 1 << 15;

/// Nothing, or what is wrong with a line.
pub(crate) type Parsed = std::result::Result<(), String>;

/// UTF-8, or what a byte-order mark announces.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Takes the first line, without its end.
pub(crate) fn take<'a>(text: &mut &'a str) -> Option<&'a str> {
    let end = memchr::memchr2(b'\n', b'\r', text.as_bytes());
    let (line, rest) = text.split_at(end.unwrap_or(text.len()));
    *text = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or(rest);
    (end.is_some() || !line.is_empty()).then_some(line)
}

pub(crate) fn of(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || take(&mut text))
}

/// Where a part of a text starts in it.
pub(crate) fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// The line that a part of a text starts on, counted from 1.
pub(crate) fn number(text: &str, part: &str) -> usize {
    let before = &text[..offset(text, part)];
    let breaks = before.matches(['\n', '\r', HIDDEN_BREAKS[0].1]).count();
    1 + breaks - before.matches("\r\n").count()
}

/// The words of each line of a header, and the byte at which the next line starts.
pub(crate) fn header(head: &[u8]) -> impl Iterator<Item = (Vec<String>, usize)> {
    // Binary data may start with a line feed, which is then no part of a bare carriage return.
    let first = memchr::memchr2(b'\n', b'\r', head).unwrap_or(0);
    let end = if head[first..].starts_with(b"\r") && head.get(first + 1) != Some(&b'\n') {
        b'\r'
    } else {
        b'\n'
    };
    head.split_inclusive(move |&byte| byte == end).scan(0, |next, line| {
        *next += line.len();
        let words = encoding_rs::UTF_8.decode_with_bom_removal(line).0;
        Some((words.split_whitespace().map(str::to_owned).collect(), *next))
    })
}

/// The lines of a part of a file that are points, in blocks.
pub(crate) struct Rows<'a, F> {
    file: &'a str,
    blocks: Vec<&'a str>,
    counts: Vec<usize>,
    is_row: F,
}

impl<'a, F: Fn(&str) -> bool + Sync> Rows<'a, F> {
    pub(crate) fn find(file: &'a str, mut part: &'a str, is_row: F, exec: &dyn Executor) -> Self {
        let mut blocks = Vec::new();
        while !part.is_empty() {
            let later = part.as_bytes().get(BLOCK_BYTES..).unwrap_or_default();
            let end =
                memchr::memchr2(b'\n', b'\r', later).map_or(part.len(), |end| BLOCK_BYTES + end);
            blocks.push(&part[..end]);
            part = &part[end..];
        }
        let count = |block: usize| of(blocks[block]).filter(|line| is_row(line)).count();
        let Ok(counts) =
            try_map(exec, blocks.len(), |block| Ok::<_, std::convert::Infallible>(count(block)));
        Self { file, blocks, counts, is_row }
    }

    pub(crate) fn count(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The cloud whose records `parse` makes from each line, and each block's state at its end.
    pub(crate) fn parse<S: Clone + Send + Sync>(
        &self,
        layout: &Layout,
        state: &S,
        exec: &dyn Executor,
        parse: impl Fn(&mut S, &'a str, &mut [u8]) -> Parsed + Sync,
    ) -> Result<(Cloud<'static>, Vec<S>)> {
        records::decode_blocks(layout, &self.counts, exec, |block, rows| {
            let (mut state, mut batch) = (state.clone(), Vec::new());
            for line in of(self.blocks[block]).filter(|line| (self.is_row)(line)) {
                let start = batch.len();
                batch.resize(start + layout.len, 0);
                parse(&mut state, line, &mut batch[start..])
                    .map_err(|why| fault(self.file, line, &why))?;
                if batch.len() >= BATCH_BYTES {
                    rows.push(&mut batch);
                    batch.clear();
                }
            }
            rows.push(&mut batch);
            Ok(state)
        })
    }
}

/// An error on the line where a part of the file starts.
pub(crate) fn fault(file: &str, part: &str, why: &str) -> Cause {
    malformed!("line {}: {why}", number(file, part))
}
