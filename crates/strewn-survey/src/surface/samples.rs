//! The points of one file that a surface runs through, in squares on disk.
//!
//! A triangle over a window has its corners close to the window, unless it spans a gap, and then
//! they border that gap. So a window needs all points close by, and from further off only those
//! few. Its triangles are then those of the whole survey, however that is cut up.

use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use strewn::exec::{Executor, try_map};

use super::buckets::{Buckets, Key};
use super::tin::{Position, Tin};
use crate::error::Result;
use crate::points::{Area, contains, floor, grown};

/// The points that a square aims to hold at least.
const SQUARE_POINTS: usize = 16_000;
/// One point in this many tells how large the squares should be.
const SAMPLED: usize = 251;
const LARGEST_SIDE: f64 = 1024.0;

/// Points whose density is not yet known.
pub(super) struct Gathered {
    parts: Buckets<Position>,
    sample: Vec<Position>,
}

impl Gathered {
    pub(super) fn new() -> Self {
        Self { parts: Buckets::new(), sample: Vec::new() }
    }

    pub(super) fn add(&mut self, points: &[Position]) -> Result<()> {
        let key = [self.sample.len() as i64, 0];
        self.sample.extend(points.iter().step_by(SAMPLED));
        self.parts.add(points, |_| key)
    }

    pub(super) fn into_samples(self, is_top: bool) -> Result<Samples> {
        let mut side = 0.125;
        let squares_of =
            |side| HashSet::<Key>::from_iter(self.sample.iter().map(|at| key_of(at, side)));
        while side < LARGEST_SIDE
            && squares_of(side).len() * SQUARE_POINTS > self.sample.len() * SAMPLED
        {
            side *= 2.0;
        }
        let mut squares = Buckets::new();
        for key in self.parts.keys() {
            squares.add(&self.parts.read(key)?, |at| key_of(at, side))?;
        }
        let borders = squares.keys().map(|key| (key, OnceLock::new())).collect();
        Ok(Samples { side, is_top, squares, borders })
    }
}

pub(super) fn key_of(position: &[f64], side: f64) -> Key {
    [floor(position[0] / side), floor(position[1] / side)]
}

pub(super) fn square(key: Key, side: f64) -> Area {
    [0.0, 1.0].map(|corner| key.map(|place| (place as f64 + corner) * side))
}

/// Leaves the highest of the points that share an x and a y.
pub(super) fn keep_highest(points: &mut Vec<Position>) {
    points.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    points.dedup_by(|next, kept| {
        let is_same = next[..2] == kept[..2];
        kept[2] = if is_same { kept[2].max(next[2]) } else { kept[2] };
        is_same
    });
}

pub(super) struct Samples {
    pub(super) side: f64,
    /// Whether they are the highest points of cells, of which only one counts in each.
    is_top: bool,
    squares: Buckets<Position>,
    /// The points of each square that border a gap, once they have been asked for.
    borders: BTreeMap<Key, OnceLock<Vec<Position>>>,
}

impl Samples {
    /// The width from which a hole among the points is a gap: some ten times their spacing.
    pub(super) fn margin(&self) -> f64 {
        self.side / 16.0
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.squares.keys()
    }

    fn keys_in(&self, [low, high]: Area) -> impl Iterator<Item = Key> {
        self.squares.keys_between(key_of(&low, self.side), key_of(&high, self.side))
    }

    /// About how many points lie in an area.
    pub(super) fn count(&self, area: Area) -> f64 {
        let share = |key: Key| {
            let [low, high] = square(key, self.side);
            let along = |axis: usize| high[axis].min(area[1][axis]) - low[axis].max(area[0][axis]);
            along(0) * along(1) / (self.side * self.side)
        };
        self.keys_in(area).map(|key| self.squares.count(key) as f64 * share(key)).sum()
    }

    pub(super) fn within(&self, area: Area) -> Result<Vec<Position>> {
        let mut points = Vec::new();
        for key in self.keys_in(area) {
            let all = self.squares.read(key)?;
            strewn::memory::reserve(&mut points, all.len())?;
            points.extend(all.into_iter().filter(|&position| contains(&area, position)));
        }
        Ok(points)
    }

    /// Shows `look` the triangles of a square and its margin, and notes what borders a gap there.
    pub(super) fn triangulate<T>(
        &self,
        key: Key,
        look: impl FnOnce(&Tin<'_>, &[Position]) -> T,
    ) -> Result<T> {
        let mut points = self.within(grown(square(key, self.side), self.margin()))?;
        if self.is_top {
            keep_highest(&mut points);
        }
        let tin = Tin::new(&points);
        self.borders[&key].get_or_init(|| {
            let flagged = points.iter().zip(tin.borders_gap(self.margin())).filter(|pair| pair.1);
            flagged.map(|pair| *pair.0).filter(|at| key_of(at, self.side) == key).collect()
        });
        Ok(look(&tin, &points))
    }

    /// Finds what borders a gap within `gap` of an area.
    pub(super) fn prepare(&self, area: Area, gap: f64, exec: &dyn Executor) -> Result<()> {
        let is_new = |key: &Key| self.borders[key].get().is_none();
        let keys = Vec::from_iter(self.keys_in(grown(area, gap)).filter(is_new));
        try_map(exec, keys.len(), |number| self.triangulate(keys[number], |_, _| ())).map(drop)
    }

    /// Adds the corners of all triangles over a prepared area that span no more than `gap`.
    pub(super) fn add_corners(
        &self,
        area: Area,
        gap: f64,
        corners: &mut Vec<Position>,
    ) -> Result<()> {
        let close = grown(area, self.margin());
        let far = grown(area, gap);
        corners.append(&mut self.within(close)?);
        let borders = self.keys_in(far).filter_map(|key| self.borders[&key].get()).flatten();
        corners.extend(borders.filter(|&&at| contains(&far, at) && !contains(&close, at)));
        Ok(())
    }
}
