//! The ground that points cover, which gives their density.

use std::collections::HashMap;

use crate::points::{Area, Bounds, enclose, floor};

/// The side of a cell in metres. A patch is eight cells wide, and is one word.
const CELL: f64 = 2.0;
/// With fewer points than this in each, many cells that lie within a scan would count as empty.
const ENOUGH: f64 = 4.0;

/// Counts points and the cells that hold one, so that water and a survey's ragged edge do not
/// lower its density. It takes about 100 kB for a square kilometre.
#[derive(Debug, Clone, Default)]
pub(crate) struct Coverage {
    patches: HashMap<[i64; 2], u64>,
    points: u64,
    bounds: Option<Bounds>,
}

impl Coverage {
    /// The side of a patch in metres.
    pub(crate) const PATCH: f64 = 8.0 * CELL;

    /// Adds finite positions, in metres.
    pub(crate) fn add(&mut self, positions: impl IntoIterator<Item = [f64; 3]>) {
        // Neighbours in a file are mostly in one patch, which then needs no look-up.
        let mut open = ([0; 2], 0u64);
        let mut close = |(patch, cells)| {
            if cells != 0 {
                *self.patches.entry(patch).or_default() |= cells;
            }
        };
        for position in positions {
            let [x, y] = [0, 1].map(|axis| floor(position[axis] / CELL));
            if [x >> 3, y >> 3] != open.0 {
                close(std::mem::replace(&mut open, ([x >> 3, y >> 3], 0)));
            }
            open.1 |= 1 << ((x & 7) * 8 + (y & 7));
            let [low, high] = self.bounds.get_or_insert([position; 2]);
            for (axis, value) in position.into_iter().enumerate() {
                low[axis] = if value < low[axis] { value } else { low[axis] };
                high[axis] = if value > high[axis] { value } else { high[axis] };
            }
            self.points += 1;
        }
        close(open);
    }

    /// Adds the points of another.
    pub(crate) fn merge(&mut self, other: &Self) {
        for (patch, cells) in &other.patches {
            *self.patches.entry(*patch).or_default() |= cells;
        }
        self.points += other.points;
        self.bounds = [self.bounds, other.bounds].into_iter().flatten().reduce(enclose);
    }

    /// The number of points.
    pub(crate) fn points(&self) -> u64 {
        self.points
    }

    /// The lowest and the highest corner of the box around them.
    pub(crate) fn bounds(&self) -> Option<Bounds> {
        self.bounds
    }

    /// The place of each patch that holds a point.
    pub(crate) fn patches(&self) -> impl Iterator<Item = [i64; 2]> {
        self.patches.keys().copied()
    }

    /// Whether such a patch meets a box.
    pub(crate) fn meets(&self, area: Area) -> bool {
        let [low, high] = area.map(|corner| corner.map(|at| floor(at / Self::PATCH)));
        self.patches().any(|at| (0..2).all(|axis| (low[axis]..=high[axis]).contains(&at[axis])))
    }

    /// The share of the smaller one's ground that both cover.
    pub(crate) fn overlap(&self, other: &Self) -> f64 {
        let shared =
            self.patches.iter().filter_map(|(at, cells)| Some(cells & other.patches.get(at)?));
        let is_dense = |each: &Self| each.points as f64 >= ENOUGH / 2.0 * each.cells();
        if is_dense(self) && is_dense(other) {
            let cells: f64 = shared.map(|cells| f64::from(cells.count_ones())).sum();
            return cells / self.cells().min(other.cells());
        }
        shared.count() as f64 / self.patches.len().min(other.patches.len()) as f64
    }

    fn cells(&self) -> f64 {
        self.patches.values().map(|cells| f64::from(cells.count_ones())).sum()
    }

    /// The square metres that they cover.
    pub(crate) fn area(&self) -> f64 {
        let cells = self.cells();
        let whole = self.bounds.map_or(0.0, |[low, high]| (high[0] - low[0]) * (high[1] - low[1]));
        [(cells, CELL), (self.patches.len() as f64, Self::PATCH)]
            .into_iter()
            .find(|(count, _)| self.points as f64 >= ENOUGH * count)
            .map_or(whole, |(count, side)| whole.min(count * side * side))
    }

    /// Points per square metre, unless they cover no area.
    pub(crate) fn density(&self) -> Option<f64> {
        Some(self.points as f64 / self.area()).filter(|density| density.is_finite())
    }
}
