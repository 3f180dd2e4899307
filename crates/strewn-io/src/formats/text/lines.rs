//! Lines, however they end, and their parallel conversion to records.

use std::borrow::Cow;
use std::ops::{Index, Range};

use strewn::exec::{Executor, try_map};

use crate::Cloud;
use crate::error::{Cause, Result, malformed};
use crate::records::{self, Layout};

/// Stand for the line feed and the carriage return inside a quoted cell.
pub(super) const HIDDEN_BREAKS: [(u8, u8); 2] = [(b'\n', b'\x0b'), (b'\r', b'\x0c')];
pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();
const BLOCK_BYTES: usize = 1 << 18;
const BATCH_BYTES: usize = 1 << 15;

/// Nothing, or what is wrong with a line.
pub(crate) type Parsed = std::result::Result<(), String>;

/// UTF-8, or what a byte-order mark announces.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// A string, or bytes in an encoding that is not known.
pub(crate) trait Text: AsRef<[u8]> + Index<Range<usize>, Output = Self> + Sync {
    #[inline]
    fn cut(&self, at: usize) -> (&Self, &Self) {
        (&self[0..at], &self[at..self.as_ref().len()])
    }
}

impl Text for str {}
impl Text for [u8] {}

/// A line without the byte-order mark that it has where files were joined.
#[inline]
pub(super) fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line)
}

/// Takes the first line, without its end.
#[inline]
pub(crate) fn take<'a, T: Text + ?Sized>(text: &mut &'a T) -> Option<&'a T> {
    let bytes = (**text).as_ref();
    let len = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
    let end = match bytes[len..] {
        [] if len == 0 => return None,
        [] => 0,
        [b'\r', b'\n', ..] => 2,
        _ => 1,
    };
    let (line, rest) = text.cut(len);
    *text = rest.cut(end).1;
    Some(line)
}

pub(crate) fn of<T: Text + ?Sized>(mut text: &T) -> impl Iterator<Item = &T> {
    std::iter::from_fn(move || take(&mut text))
}

/// Each line, and what ends it.
pub(super) fn with_ends(mut text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let all = text;
        take(&mut text).map(|line| (line, &all[line.len()..all.len() - text.len()]))
    })
}

/// Where a part of a text starts in it.
pub(crate) fn offset<T: Text + ?Sized>(text: &T, part: &T) -> usize {
    part.as_ref().as_ptr().addr() - text.as_ref().as_ptr().addr()
}

/// The line that a part of a text starts on, counted from 1.
pub(crate) fn number<T: Text + ?Sized>(text: &T, part: &T) -> usize {
    let before = &text.as_ref()[..offset(text, part)];
    let breaks = memchr::memchr3_iter(b'\n', b'\r', HIDDEN_BREAKS[0].1, before).count();
    1 + breaks - memchr::memmem::find_iter(before, b"\r\n").count()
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
pub(crate) struct Rows<'a, T: ?Sized, F> {
    file: &'a T,
    blocks: Vec<&'a T>,
    counts: Vec<usize>,
    is_row: F,
}

impl<'a, T: Text + ?Sized, F: Fn(&T) -> bool + Sync> Rows<'a, T, F> {
    pub(crate) fn find(file: &'a T, mut part: &'a T, is_row: F, exec: &dyn Executor) -> Self {
        let mut blocks = Vec::new();
        while let bytes @ [_, ..] = part.as_ref() {
            let later = bytes.get(BLOCK_BYTES..).unwrap_or_default();
            let end =
                memchr::memchr2(b'\n', b'\r', later).map_or(bytes.len(), |end| BLOCK_BYTES + end);
            let (block, rest) = part.cut(end);
            blocks.push(block);
            part = rest;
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
        parse: impl Fn(&mut S, &'a T, &mut [u8]) -> Parsed + Sync,
    ) -> Result<(Cloud<'static>, Vec<S>)> {
        records::decode_blocks(layout, &self.counts, exec, |block, rows| {
            let mut state = state.clone();
            let mut batch = Vec::new();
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
pub(crate) fn fault(file: impl AsRef<[u8]>, part: impl AsRef<[u8]>, why: &str) -> Cause {
    malformed!("line {}: {why}", number(file.as_ref(), part.as_ref()))
}
