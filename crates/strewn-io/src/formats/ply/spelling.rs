//! Names as words of a header, which is ASCII: plyfile and others refuse any other byte there.

use crate::names;

/// Blanks become `_`, and the bytes of letters beyond ASCII `%C3%B6` and so on.
pub(super) fn encode(name: &str) -> String {
    // Some readers take any line with this word for the header's last.
    let word = names::as_word(name).replace("end_header", "end-header");
    let spell =
        |byte: u8| if byte.is_ascii() { char::from(byte).into() } else { format!("%{byte:02X}") };
    word.bytes().map(spell).collect()
}

/// The name that [`encode`] spells as `word`, which most often is that word.
pub(super) fn decode(word: &str) -> String {
    let mut pieces = word.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte @ 0x80..) => bytes.extend([&[byte], &piece.as_bytes()[2..]].concat()),
            _ => bytes.extend([b"%", piece.as_bytes()].concat()),
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| word.to_owned())
}
