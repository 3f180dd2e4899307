//! A swatch and a name for each class.

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_10X20;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::{DrawTarget, Drawable, Point, Size};
use embedded_graphics::primitives::Rectangle;
use embedded_graphics::text::{Baseline, Text};

use super::canvas::{BACKGROUND, Picture};
use super::palette::Colour;

/// Lengths are in pixels.
const LINE: usize = 28;
const SWATCH: u32 = 20;
const SPACE: i32 = 6;
const INK: Rgb888 = Rgb888::new(40, 40, 40);
const MOST_ENTRIES: usize = 120;
const MOST_LETTERS: usize = 28;

/// Adds as many lines below the picture as the entries fill.
pub(super) fn append<'a>(picture: &mut Picture, entries: impl Iterator<Item = (&'a str, Colour)>) {
    let style = MonoTextStyle::new(&FONT_10X20, INK);
    let width = picture.width as i32;
    let mut corner = Point::new(width, 0);
    for (name, [red, green, blue]) in entries.take(MOST_ENTRIES) {
        let name = String::from_iter(name.chars().take(MOST_LETTERS));
        let letters = name.chars().count() as u32 * FONT_10X20.character_size.width;
        let length = (SWATCH + letters) as i32 + 4 * SPACE;
        if corner.x + length > width {
            corner = Point::new(SPACE, (picture.pixels.len() / picture.width) as i32 + SPACE);
            picture.pixels.resize(picture.pixels.len() + LINE * picture.width, BACKGROUND);
        }
        let swatch = Rectangle::new(corner, Size::new_equal(SWATCH));
        let Ok(()) = picture.fill_solid(&swatch, Rgb888::new(red, green, blue));
        let start = corner + Point::new(SWATCH as i32 + SPACE, 0);
        let Ok(_) = Text::with_baseline(&name, start, style, Baseline::Top).draw(picture);
        corner.x += length;
    }
}
