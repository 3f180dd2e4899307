//! A swatch and a name for each class, in letters of three by five dots.

use super::{BACKGROUND, Canvas, Colour};

/// The side of a dot, in pixels. Every other length here is in dots.
const DOT: usize = 3;
const ADVANCE: usize = 4;
const LINE: usize = 9;
const INK: Colour = [40; 3];
const MOST_ENTRIES: usize = 120;
const MOST_LETTERS: usize = 28;

/// One octal digit for each row of dots, from the top.
const LETTERS: [u16; 26] = [
    0o25755, 0o65656, 0o34443, 0o65556, 0o74647, 0o74644, 0o34553, 0o55755, 0o72227, 0o11152,
    0o55655, 0o44447, 0o57755, 0o65555, 0o25552, 0o65644, 0o25573, 0o65655, 0o34216, 0o72222,
    0o55557, 0o55552, 0o55775, 0o55255, 0o55222, 0o71247,
];
const DIGITS: [u16; 10] =
    [0o75557, 0o26227, 0o61247, 0o61216, 0o55711, 0o74616, 0o34757, 0o71222, 0o75757, 0o75716];
const SWATCH: u16 = 0o77777;

fn glyph(letter: char) -> u16 {
    match letter.to_ascii_uppercase() {
        letter @ 'A'..='Z' => LETTERS[letter as usize - 'A' as usize],
        digit @ '0'..='9' => DIGITS[digit as usize - '0' as usize],
        ' ' | '_' => 0,
        '-' => 0o00700,
        _ => 0o00002,
    }
}

/// Adds as many lines below the canvas as the entries fill.
pub(super) fn append<'a>(canvas: &mut Canvas, entries: impl Iterator<Item = (&'a str, Colour)>) {
    let (columns, mut left, mut top) = (canvas.width / DOT, usize::MAX / 2, 0);
    for (name, colour) in entries.take(MOST_ENTRIES) {
        let glyphs: Vec<_> = name.chars().take(MOST_LETTERS).map(glyph).collect();
        let length = (glyphs.len() + 3) * ADVANCE;
        if left + length > columns {
            (left, top) = (2, canvas.pixels.len() / canvas.width + 2 * DOT);
            canvas.pixels.resize(canvas.pixels.len() + LINE * DOT * canvas.width, BACKGROUND);
        }
        let swatch = [(0, SWATCH, colour), (2, SWATCH, colour)];
        let text = (2..).zip(glyphs).map(|(place, glyph)| (place * ADVANCE, glyph, INK));
        for (offset, glyph, colour) in swatch.into_iter().chain(text) {
            for dot in (0..15).filter(|dot| glyph >> (14 - dot) & 1 == 1) {
                let corner = (top + dot / 3 * DOT) * canvas.width + (left + offset + dot % 3) * DOT;
                (0..DOT).for_each(|row| {
                    canvas.pixels[corner + row * canvas.width..][..DOT].fill(colour)
                });
            }
        }
        left += length;
    }
}
