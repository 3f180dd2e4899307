//! What LAS says about its numbers, kept in the comments of formats that have no place for it.
//!
//! Each line is `strewn:KEY=VALUE` with no blank. A long value goes on in lines with the same key.

use std::fmt::Write;

use crate::cloud::Metadata;
use crate::names::{percent_decode, percent_encode};
use crate::system::CoordinateSystem;

/// The key of the metadata that holds a file's notes, a line each.
pub(crate) const NOTES: &str = "source.notes";
const MARK: &str = "strewn:";
/// The readers of Open3D and CloudCompare take no longer word.
const PIECE_BYTES: usize = 200;

#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) system: Option<CoordinateSystem>,
    /// The bits of LAS's global encoding that say what times and returns mean.
    pub(crate) las_flags: usize,
    /// The value that means "no data", for each attribute that has one.
    pub(crate) no_data: Vec<(String, f64)>,
}

/// The note in a comment, if it is one.
pub(crate) fn in_comment(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_prefix(b"comment").or(line.strip_prefix(b"#"))?.trim_ascii();
    line.starts_with(MARK.as_bytes()).then_some(line)
}

/// Keeps the notes that are among the comments at the top of a file.
pub(crate) fn keep(head: &[u8], metadata: &mut Metadata) {
    let lines: Vec<_> = head.split(|byte| b"\r\n".contains(byte)).filter_map(in_comment).collect();
    if !lines.is_empty() {
        metadata.insert(NOTES.into(), lines.join(&b'\n'));
    }
}

impl Notes {
    pub(crate) fn kept_in(metadata: &Metadata) -> Self {
        let text = String::from_utf8_lossy(metadata.get(NOTES).map_or(&[], Vec::as_slice));
        let entries = text.lines().filter_map(|line| line.strip_prefix(MARK)?.split_once('='));
        let value = |key: &str| -> String {
            entries.clone().filter(|entry| entry.0 == key).map(|entry| entry.1).collect()
        };
        let no_data = entries.clone().filter_map(|(key, value)| {
            Some((percent_decode(key.strip_prefix("no_data:")?, 0), value.parse().ok()?))
        });
        Self {
            system: CoordinateSystem::from_text(&percent_decode(&value("crs"), 0)),
            las_flags: value("las_flags").parse().unwrap_or(0),
            no_data: no_data.collect(),
        }
    }

    /// Its lines, each of which starts with `comment`.
    pub(crate) fn as_comments(&self, comment: &str) -> String {
        // Text is split at some of these, and some readers of PLY stop at any `end_header`.
        let encode = |text: &str| {
            percent_encode(text, |byte| !byte.is_ascii_graphic() || b"%\",;|=".contains(&byte))
                .replace("end_header", "end%5Fheader")
        };
        let mut lines = String::new();
        let mut add = |key: &str, value: &str| _ = writeln!(lines, "{comment} {MARK}{key}={value}");
        let system = self.system.iter().map(|system| encode(&system.to_text())).collect::<String>();
        for start in (0..system.len()).step_by(PIECE_BYTES) {
            add("crs", &system[start..system.len().min(start + PIECE_BYTES)]);
        }
        if self.las_flags != 0 {
            add("las_flags", &self.las_flags.to_string());
        }
        for (name, value) in &self.no_data {
            add(&format!("no_data:{}", encode(name)), &format!("{value:?}"));
        }
        lines
    }
}
