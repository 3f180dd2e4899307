//! Labelled points from above, shaded by their relief, over a legend.

mod legend;

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use strewn_model::Class;

type Colour = [u8; 3];

/// Of a class that a point kept, and that the model does not list.
const UNLISTED: Colour = [170; 3];
const BACKGROUND: Colour = [255; 3];
/// The longer side of the map, in pixels.
const SIDE: usize = 1200;
/// More points than this would only cover each other.
pub(crate) const MOST_POINTS: usize = 3_000_000;

/// The points of any number of clouds, which are drawn together.
#[derive(Default)]
pub(crate) struct Picture {
    points: Vec<([f64; 3], u16)>,
}

struct Canvas {
    pixels: Vec<Colour>,
    width: usize,
}

impl Picture {
    /// Takes positions with their codes.
    pub(crate) fn add(&mut self, points: &[([f64; 3], u16)]) {
        self.points.extend(points);
    }

    pub(crate) fn save(&self, path: &Path, classes: &[Class]) -> Result<()> {
        let mut colours = vec![UNLISTED; usize::from(u16::MAX) + 1];
        for (number, class) in classes.iter().enumerate().rev() {
            class.codes().for_each(|code| colours[usize::from(code)] = colour_of((number, class)));
        }
        let mut canvas = self.map(&colours);
        let present = HashSet::<u16>::from_iter(self.points.iter().map(|&(_, code)| code));
        let classes =
            classes.iter().filter(|class| class.codes().any(|code| present.contains(&code)));
        legend::append(
            &mut canvas,
            classes.map(|class| (&class.name[..], colours[usize::from(class.code)])),
        );
        Ok(strewn_io::write_atomically(path, |file| canvas.encode(BufWriter::new(file)))?)
    }

    /// The start and the length of an axis, without the few strays that would shrink the rest.
    fn span(&self, axis: usize) -> (f64, f64) {
        let mut values: Vec<f64> = self.points.iter().map(|(at, _)| at[axis]).collect();
        let (strays, Some(last)) = (values.len() / 5000, values.len().checked_sub(1)) else {
            return (0.0, 1.0);
        };
        let [low, high] =
            [strays, last - strays].map(|at| *values.select_nth_unstable_by(at, f64::total_cmp).1);
        (low, high - low)
    }

    fn map(&self, colours: &[Colour]) -> Canvas {
        let [(left, across), (bottom, along)] = [0, 1].map(|axis| self.span(axis));
        let pixel = (across.max(along) / (SIDE - 1) as f64).max(f64::MIN_POSITIVE);
        let [width, height] =
            [across, along].map(|length| ((length / pixel) as usize + 1).clamp(SIDE / 3, SIDE));
        // Dots are as large as it takes to close the gaps between evenly spread points.
        let spacing = ((width * height) as f64 / self.points.len().max(1) as f64).sqrt();
        let radius = (1.2 * spacing).round().min(5.0) as isize;
        let mut top = vec![(f64::NEG_INFINITY, 0); width * height];
        for &([x, y, z], class) in &self.points {
            let column = (x - left - across / 2.0) / pixel + width as f64 / 2.0;
            let row = (bottom + along / 2.0 - y) / pixel + height as f64 / 2.0;
            for (right, down) in
                (-radius..=radius).flat_map(|a| (-radius..=radius).map(move |b| (a, b)))
            {
                let (column, row) = (column + right as f64, row + down as f64);
                let is_inside =
                    (0.0..width as f64).contains(&column) && (0.0..height as f64).contains(&row);
                if is_inside && right * right + down * down <= radius * (radius + 1) {
                    let spot = &mut top[row as usize * width + column as usize];
                    *spot = if z > spot.0 { (z, class) } else { *spot };
                }
            }
        }
        // Light comes from the upper left, so what lies below its neighbour there is in shadow.
        let reach = radius as usize + 2;
        let pixels = top.iter().enumerate().map(|(at, &(z, class))| {
            let lit = at.checked_sub(reach * (width + 1)).map_or(z, |other| top[other].0);
            let slope = if lit.is_finite() { (lit - z) / (reach as f64 * pixel) } else { 0.0 };
            let light = 1.0 - 0.22 * slope.atan();
            let shaded = colours[usize::from(class)].map(|value| (f64::from(value) * light) as u8);
            if z.is_finite() { shaded } else { BACKGROUND }
        });
        Canvas { pixels: pixels.collect(), width }
    }
}

/// The customary colour of a class with a usual name, or else one of well separated hues.
fn colour_of((number, class): (usize, &Class)) -> Colour {
    match class.name.to_lowercase().as_str() {
        "ground" => [200, 182, 142],
        "vegetation" => [63, 143, 74],
        "building" => [209, 73, 91],
        "water" => [61, 126, 196],
        _ => {
            const GOLDEN_ANGLE: f64 = 2.399_963;
            let (hue, level) =
                (4.0 + number as f64 * GOLDEN_ANGLE, [150.0, 110.0, 175.0][number / 3 % 3]);
            [0.0, 1.0, 2.0].map(|phase| {
                (level + 80.0 * (hue - phase * std::f64::consts::TAU / 3.0).cos()) as u8
            })
        }
    }
}

impl Canvas {
    fn encode(&self, mut file: impl Write) -> io::Result<()> {
        let height = self.pixels.len() / self.width;
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        writer.finish()?;
        file.flush()
    }
}
