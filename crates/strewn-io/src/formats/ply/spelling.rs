//! Names as words of a header, which is ASCII: plyfile and others refuse any other byte there.

use crate::names;

/// Blanks become `_`, and the bytes of letters beyond ASCII `%C3%B6` and so on.
pub(super) fn encode(name: &str) -> String {
    // Some readers take any line with this word for the header's last.
    let word = names::as_word(name).replace("end_header", "end-header");
    names::percent_encode(&word, |byte| !byte.is_ascii())
}

/// The name that [`encode`] spells as `word`, which most often is that word.
pub(super) fn decode(word: &str) -> String {
    names::percent_decode(word, 0x80)
}
