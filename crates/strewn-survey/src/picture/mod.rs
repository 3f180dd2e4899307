//! Points from above, shaded by their relief.

mod canvas;
mod legend;
mod palette;

use std::collections::HashSet;

pub(crate) use canvas::BACKGROUND;
pub use canvas::Picture;
pub use palette::{Colour, class_colour, code_colours};
use strewn_model::Class;

/// A finite position, and its place in a table of colours.
type Dot = ([f64; 3], u16);

impl Picture {
    /// In [`Picture::of_classes`], more points than this would only cover each other.
    pub const MOST_POINTS: usize = 3_000_000;

    /// Points with their codes, over a legend of the classes among them.
    pub fn of_classes(points: &[Dot], classes: &[Class]) -> Self {
        let colours = code_colours(classes);
        let mut picture = Self::of_points(points, &colours, 1200);
        let present = HashSet::<u16>::from_iter(points.iter().map(|point| point.1));
        let is_present = |class: &&Class| class.codes().any(|code| present.contains(&code));
        let shown = classes.iter().filter(is_present);
        let entries = shown.map(|class| (&class.name[..], colours[usize::from(class.code)]));
        legend::append(&mut picture, entries);
        picture
    }

    /// The highest point in each pixel. The longer side has `side` pixels, which is at least 3.
    ///
    /// # Panics
    /// If a point has no colour.
    pub fn of_points(points: &[Dot], colours: &[Colour], side: usize) -> Self {
        let [(left, across), (bottom, along)] = [0, 1].map(|axis| span(points, axis));
        let pixel = (across.max(along) / (side - 1) as f64).max(f64::MIN_POSITIVE);
        let [width, height] =
            [across, along].map(|length| ((length / pixel) as usize + 1).clamp(side / 3, side));
        // Dots are as large as it takes to close the gaps between evenly spread points.
        let spacing = ((width * height) as f64 / points.len().max(1) as f64).sqrt();
        let radius = (1.2 * spacing).round().min(5.0) as i32;
        let square = (-radius..=radius).flat_map(|x| (-radius..=radius).map(move |y| [x, y]));
        let disc = Vec::from_iter(square.filter(|[x, y]| x * x + y * y <= radius * (radius + 1)));

        let mut top = vec![(f64::NEG_INFINITY, 0); width * height];
        for &([x, y, z], colour) in points {
            let centre_column = (x - left - across / 2.0) / pixel + width as f64 / 2.0;
            let centre_row = (bottom + along / 2.0 - y) / pixel + height as f64 / 2.0;
            for &[right, down] in &disc {
                let column = centre_column + f64::from(right);
                let row = centre_row + f64::from(down);
                if (0.0..width as f64).contains(&column) && (0.0..height as f64).contains(&row) {
                    let spot = &mut top[row as usize * width + column as usize];
                    *spot = if z > spot.0 { (z, colour) } else { *spot };
                }
            }
        }
        Self::of_tops(&top, width, pixel, radius as usize + 2, colours)
    }

    /// From each pixel's height, or minus infinity, and its place among the colours. Light comes
    /// from the upper left, so what lies below the pixel `step` away there is in shadow.
    pub(crate) fn of_tops(
        top: &[(f64, u16)],
        width: usize,
        pixel: f64,
        step: usize,
        colours: &[Colour],
    ) -> Self {
        let pixels = top.iter().enumerate().map(|(at, &(z, colour))| {
            if !z.is_finite() {
                return BACKGROUND;
            }
            let other = at.checked_sub(step * (width + 1)).filter(|_| at % width >= step);
            let lit = other.map_or(z, |other| top[other].0);
            let slope = if lit.is_finite() { (lit - z) / (step as f64 * pixel) } else { 0.0 };
            let light = 1.0 - 0.22 * slope.atan();
            colours[usize::from(colour)].map(|value| (f64::from(value) * light) as u8)
        });
        Self { pixels: pixels.collect(), width }
    }
}

/// The start and the length of an axis, without the few outliers that would shrink the rest.
fn span(points: &[Dot], axis: usize) -> (f64, f64) {
    let mut values = Vec::from_iter(points.iter().map(|point| point.0[axis]));
    let Some(last) = values.len().checked_sub(1) else { return (0.0, 1.0) };
    let outliers = values.len() / 5000;
    let [low, high] =
        [outliers, last - outliers].map(|at| *values.select_nth_unstable_by(at, f64::total_cmp).1);
    (low, high - low)
}
