//! What PLY and PCD note of a file besides its points.

use std::ops::Range;

use crate::cloud::Cloud;
use crate::error::{Result, excerpt};
use crate::source::Source;

pub(super) const UNSOUND_NAMES: &str = "the bytes of names in the header that are not UTF-8";
const POSITIONS: &str = "source.positions";
/// PCL pads its files with zeros to a page, and no page is larger.
const MAX_PADDING: usize = 1 << 16;

/// Pickled clouds hold this, so it cannot be the standard library's hash, which may change.
fn fingerprint(cloud: &Cloud<'_>) -> [u8; 8] {
    let mix = |hash: u64, value: &f64| {
        (hash ^ value.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31)
    };
    cloud.positions().as_flattened().iter().fold(cloud.len() as u64 + 1, mix).to_le_bytes()
}

pub(super) fn remember_positions(cloud: &mut Cloud<'_>) {
    cloud.metadata.insert(POSITIONS.into(), fingerprint(cloud).into());
}

/// Whether it has the positions that were remembered, in the same rows.
pub(super) fn has_same_positions(cloud: &Cloud<'_>) -> bool {
    cloud.metadata.get(POSITIONS).is_some_and(|old| *old == fingerprint(cloud))
}

/// Records these bytes at the end of a file as left out, unless they are padding or a line's end.
pub(super) fn omit_tail(cloud: &mut Cloud<'_>, source: &Source, tail: Range<usize>) -> Result<()> {
    let len = tail.len();
    let is_padding = |bytes: Vec<u8>| {
        bytes.iter().all(|&byte| byte == 0) || matches!(&bytes[..], b"\n" | b"\r\n")
    };
    if len > MAX_PADDING || !is_padding(source.read(tail)?) {
        cloud.omit(format_args!("{len} bytes after all that the header counts"));
    }
    Ok(())
}

/// Whether it is white space, padding, or the mark with which DOS ends a file.
pub(super) fn is_blank(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '\0' | '\x1a')
}

/// Records text at the end of a file as left out, unless it is blank.
pub(super) fn omit_text(cloud: &mut Cloud<'_>, text: &str) {
    let text = text.trim_matches(is_blank);
    if !text.is_empty() {
        cloud.omit(format_args!("the text {} after all that the header counts", excerpt(text)));
    }
}
