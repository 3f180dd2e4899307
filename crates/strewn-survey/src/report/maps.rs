//! A place's three pictures.

use crate::picture::{BACKGROUND, Colour, Picture};
use crate::surface::Maps;

/// From a quarter of the median density to four times that, by factors of two.
pub(super) const DENSITY_COLOURS: [Colour; 5] =
    [[178, 24, 43], [244, 165, 130], [225, 225, 215], [146, 197, 222], [33, 102, 172]];

/// The terrain, lit from the north-west at 45°.
pub(super) fn relief(maps: &Maps) -> Picture {
    let width = maps.width();
    let heights = &maps.terrain;
    let shade = |at: usize| {
        let slope = |before: Option<usize>, after: Option<usize>| {
            let [before, after] = [before, after]
                .map(|other| heights.get(other?).copied().filter(|height| !height.is_nan()));
            let steps = before.iter().chain(&after).count().max(1) as f64;
            (after.unwrap_or(heights[at]) - before.unwrap_or(heights[at])) / (steps * maps.pixel())
        };
        let column = at % width;
        let east = slope((column > 0).then(|| at - 1), (column + 1 < width).then_some(at + 1));
        let south = slope(at.checked_sub(width), Some(at + width));
        let light =
            (0.5 * (east + south) + 0.5f64.sqrt()) / (1.0 + east * east + south * south).sqrt();
        [(20.0 + 220.0 * light.max(0.0)) as u8; 3]
    };
    let pixel = |at: usize| if heights[at].is_nan() { BACKGROUND } else { shade(at) };
    Picture { pixels: (0..heights.len()).map(pixel).collect(), width }
}

pub(super) fn classes(maps: &Maps, colours: &[Colour]) -> Picture {
    Picture::of_tops(&maps.top, maps.width(), maps.pixel(), 1, colours)
}

/// The picture, and the median of the points on a square metre where there are any.
pub(super) fn density(maps: &Maps) -> (Picture, f64) {
    /// Blocks of pixels hold about this many points, since fewer would show only chance.
    const POINTS: f64 = 60.0;
    let width = maps.width();
    let total: f64 = maps.points.iter().map(|&count| f64::from(count)).sum();
    let filled = maps.points.iter().filter(|&&count| count > 0).count() as f64;
    let side = ((POINTS * filled / total).sqrt().ceil() as usize).max(2);
    let columns = width.div_ceil(side);
    // Each block's points and square metres.
    let mut blocks = vec![[0.0; 2]; columns * (maps.points.len() / width).div_ceil(side)];
    for (at, &count) in maps.points.iter().enumerate() {
        let [points, area] = &mut blocks[at / width / side * columns + at % width / side];
        *points += f64::from(count);
        *area += maps.pixel().powi(2);
    }
    let densities = blocks.iter().map(|[points, area]| points / area);
    let mut sorted = Vec::from_iter(densities.clone().filter(|&density| density > 0.0));
    sorted.sort_by(f64::total_cmp);
    let median = sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
    let colour = |density: f64| {
        let place = ((density / median).log2() + 2.0).clamp(0.0, 4.0);
        let lower = (place as usize).min(3);
        let [from, to] = [lower, lower + 1].map(|at| DENSITY_COLOURS[at].map(f64::from));
        [0, 1, 2].map(|at| (from[at] + (to[at] - from[at]) * (place - lower as f64)) as u8)
    };
    let pixels = densities.map(|density| if density > 0.0 { colour(density) } else { BACKGROUND });
    (Picture { pixels: pixels.collect(), width: columns }, median)
}
