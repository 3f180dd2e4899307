//! Cuts a file's bins into blocks that go through the stages one at a time.

use super::bins::{Bin, Bins, Grid};
use crate::inputs::Vicinity;
use crate::points::Area;

/// The points that a block aims to hold, with its buffer. Each takes 100 to 200 bytes.
const BUDGET: f64 = 2.1e6;

/// The bins of a block, without its buffer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Core {
    /// Its lowest bin and its highest.
    corners: [Bin; 2],
    /// The file's points in it.
    pub(crate) own: usize,
    first_page: usize,
}

#[derive(Clone, Copy)]
struct Count {
    bin: Bin,
    points: usize,
    /// None for a neighbouring file's points.
    first_page: Option<usize>,
}

impl Core {
    /// Cores that hold each of `own`'s points once, in about the file's order, so that writing
    /// can follow closely. They are as large as fit, or else about as wide as `tile`. With an
    /// infinite buffer there is one.
    pub(crate) fn plan(
        own: &Bins,
        neighbours: &[&Bins],
        buffer: f64,
        tile: Option<f64>,
    ) -> Vec<Self> {
        let in_bins = |length: f64| own.grid.sides().map(|side| length / side);
        let own =
            own.bins().map(|(bin, points, page)| Count { bin, points, first_page: Some(page) });
        let borrowed = neighbours.iter().flat_map(|bins| bins.bins());
        let borrowed = borrowed.map(|(bin, points, _)| Count { bin, points, first_page: None });
        let everywhere = [[i64::MIN; 2], [i64::MAX; 2]];
        let mut pending = vec![(everywhere, own.chain(borrowed).collect::<Vec<_>>())];
        let mut blocks = Vec::new();
        while let Some((bounds, mut counts)) = pending.pop() {
            let Some(block) = Self::around(&counts, bounds) else { continue };
            counts.retain(|count| block.share_of(count.bin, in_bins(buffer)) > 0.0);
            match block.halves(&counts, in_bins(buffer), tile.map(in_bins)) {
                Some(halves) => pending.extend(halves.map(|half| (half, counts.clone()))),
                None => blocks.push(block),
            }
        }
        blocks.sort_by_key(|block| (block.first_page, block.corners));
        blocks
    }

    /// The tight block around the file's own points within `bounds`.
    fn around(counts: &[Count], bounds: [Bin; 2]) -> Option<Self> {
        let inside = counts.iter().filter(|count| is_inside(count.bin, bounds));
        let blocks = inside.filter_map(|&Count { bin, points, first_page }| {
            Some(Self { corners: [bin; 2], own: points, first_page: first_page? })
        });
        blocks.reduce(|a, b| Self {
            corners: [
                [0, 1].map(|axis| a.corners[0][axis].min(b.corners[0][axis])),
                [0, 1].map(|axis| a.corners[1][axis].max(b.corners[1][axis])),
            ],
            own: a.own + b.own,
            first_page: a.first_page.min(b.first_page),
        })
    }

    /// How much of a bin lies within `buffer` bins of the block.
    fn share_of(&self, bin: Bin, buffer: [f64; 2]) -> f64 {
        let [low, high] = self.corners;
        let along = |axis: usize| {
            let beyond =
                low[axis].saturating_sub(bin[axis]).max(bin[axis].saturating_sub(high[axis]));
            (buffer[axis] + 1.0 - beyond as f64).clamp(0.0, 1.0)
        };
        along(0) * along(1)
    }

    /// Two parts, unless it fits or is no wider than its buffer. They are not always equal: a
    /// block that needs three strips is cut after the first.
    fn halves(
        &self,
        counts: &[Count],
        buffer: [f64; 2],
        tile: Option<[f64; 2]>,
    ) -> Option<[[Bin; 2]; 2]> {
        let [low, high] = self.corners;
        let length = |axis: usize| high[axis].abs_diff(low[axis]) as f64 + 1.0;
        let loaded: f64 =
            counts.iter().map(|c| c.points as f64 * self.share_of(c.bin, buffer)).sum();
        let can_be_cut = |&axis: &usize| {
            let is_large = tile.map_or(loaded > BUDGET, |tile| length(axis) > tile[axis].ceil());
            is_large && length(axis) > buffer[axis].max(1.0)
        };
        let axis = (0..2).filter(can_be_cut).max_by(|&a, &b| length(a).total_cmp(&length(b)))?;
        // The side of a square that would just fit with its buffer, were the points spread evenly.
        let density = self.own as f64 / (length(0) * length(1));
        let fitting = ((BUDGET / density).sqrt() - 2.0 * buffer[axis]).floor();
        let side = tile.map_or(fitting, |tile| tile[axis].ceil()).max(buffer[axis]).max(1.0);
        let strips = (length(axis) / side).ceil().max(2.0);
        let first = (length(axis) * (strips / 2.0).floor() / strips).round().max(1.0);
        let cut = low[axis].saturating_add(first as i64).min(high[axis]);
        let mut halves = [self.corners; 2];
        halves[0][1][axis] = cut - 1;
        halves[1][0][axis] = cut;
        Some(halves)
    }

    #[inline]
    pub(crate) fn holds(&self, bin: Bin) -> bool {
        is_inside(bin, self.corners)
    }

    /// The bins within `buffer` of the file's points in the block, if those leave most of its box
    /// empty, as a slanted flight line does.
    pub(crate) fn vicinity(&self, own: &Bins, buffer: f64) -> Option<Vicinity> {
        let bins = Vec::from_iter(own.bins().map(|(bin, ..)| bin).filter(|&bin| self.holds(bin)));
        let [low, high] = self.corners;
        let whole: f64 = (0..2).map(|axis| high[axis].abs_diff(low[axis]) as f64 + 1.0).product();
        let [across, along] = own.grid.sides();
        (4.0 * (bins.len() as f64) < whole)
            .then(|| Vicinity::new(bins.into_iter(), buffer / across.min(along)))
    }

    pub(crate) fn area(&self, grid: Grid) -> Area {
        let sides = grid.sides();
        [0, 1].map(|corner| {
            let beyond = [f64::NEG_INFINITY, f64::INFINITY][corner];
            [0, 1].map(|axis| {
                let edge = (self.corners[corner][axis] as f64 + corner as f64) * sides[axis];
                // The outermost bins also hold whatever lies beyond them.
                let is_outermost = (edge / grid.cell).abs() > (1u64 << 52) as f64;
                if is_outermost { beyond } else { edge }
            })
        })
    }
}

#[inline]
fn is_inside(bin: Bin, [low, high]: [Bin; 2]) -> bool {
    (0..2).all(|axis| (low[axis]..=high[axis]).contains(&bin[axis]))
}
