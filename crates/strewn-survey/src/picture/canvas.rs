//! Pixels, and their PNG.

use std::convert::Infallible;

use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::{DrawTarget, OriginDimensions, Pixel, RgbColor, Size};

use super::palette::Colour;

pub(crate) const BACKGROUND: Colour = [255; 3];

/// An image of at least one pixel.
#[derive(Debug, Clone)]
pub struct Picture {
    /// Row after row, from the top.
    pub pixels: Vec<Colour>,
    /// The pixels in a row.
    pub width: usize,
}

impl Picture {
    /// The bytes of a PNG file.
    ///
    /// # Panics
    /// If the pixels are not one or more whole rows.
    pub fn png(&self) -> Vec<u8> {
        let Size { width, height } = self.size();
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, width, height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let written = encoder.write_header().and_then(|mut writer| {
            writer.write_image_data(self.pixels.as_flattened())?;
            writer.finish()
        });
        written.expect("the pixels are whole rows");
        bytes
    }
}

impl OriginDimensions for Picture {
    fn size(&self) -> Size {
        Size::new(self.width as u32, (self.pixels.len() / self.width) as u32)
    }
}

impl DrawTarget for Picture {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let Size { width, height } = self.size();
        for Pixel(at, colour) in pixels {
            if (0..width as i32).contains(&at.x) && (0..height as i32).contains(&at.y) {
                self.pixels[at.y as usize * self.width + at.x as usize] =
                    [colour.r(), colour.g(), colour.b()];
            }
        }
        Ok(())
    }
}
