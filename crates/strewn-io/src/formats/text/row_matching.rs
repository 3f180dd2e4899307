//! Which row of a table each point came from, after points were changed, selected or reordered.
//!
//! Arrays do not remember that, so it is found from their values. A wrong match can never give a
//! wrong value, since a cell is used again only if it reads as the value that the point has now.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::spelling::Series;

/// A column as it is now, and as it was read.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) now: Series<'a>,
    pub(super) was: Series<'a>,
}

impl Pair<'_> {
    #[inline]
    pub(super) fn is_unchanged(&self, point: usize, row: usize) -> bool {
        self.now.get(point) == self.was.get(row)
    }
}

pub(super) enum RowMatching {
    /// Every row is there, in its place.
    InOrder,
    /// The row of each point, where that is clear.
    Moved(Vec<Option<usize>>),
}

/// The row that has each set of values in some columns, or none if lines that differ share it.
struct Index<'a> {
    pairs: &'a [Pair<'a>],
    rows: HashMap<u64, Option<usize>>,
}

fn key<'a>(columns: impl Iterator<Item = Series<'a>>, row: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    columns.for_each(|series| series.get(row).hash(&mut hasher));
    hasher.finish()
}

impl<'a> Index<'a> {
    fn new(pairs: &'a [Pair<'a>], lines: &[&[u8]]) -> Self {
        let mut rows = HashMap::new();
        for (row, line) in lines.iter().enumerate().filter(|_| !pairs.is_empty()) {
            let held = rows.entry(key(pairs.iter().map(|pair| pair.was), row)).or_insert(Some(row));
            *held = held.filter(|&first| lines[first] == *line);
        }
        Self { pairs, rows }
    }

    fn find(&self, point: usize) -> Option<Option<usize>> {
        self.rows.get(&key(self.pairs.iter().map(|pair| pair.now), point)).copied()
    }
}

impl RowMatching {
    /// The first three `pairs` are the position.
    pub(super) fn of(pairs: &[Pair<'_>], points: usize, lines: &[&[u8]]) -> Self {
        let (axes, attributes) = pairs.split_at(3);
        let is_complete = points == lines.len();
        let is_in_place = |row| axes.iter().all(|axis| axis.is_unchanged(row, row));
        if is_complete && (0..points).all(is_in_place) {
            return Self::InOrder;
        }
        let [by_position, by_attributes, by_all] =
            [axes, attributes, pairs].map(|pairs| LazyCell::new(move || Index::new(pairs, lines)));
        let likeness =
            |point, row| pairs.iter().filter(|pair| pair.is_unchanged(point, row)).count();
        let find = |point: usize| {
            let placed =
                by_position.find(point).and_then(|row| row.or_else(|| by_all.find(point)?));
            if placed.is_some_and(|row| likeness(point, row) == pairs.len()) {
                return placed;
            }
            let found = [by_attributes.find(point).flatten(), placed].into_iter().flatten();
            found.max_by_key(|&row| (likeness(point, row), row == point))
        };
        let rows: Vec<_> = (0..points).map(find).collect();
        let has_moved = |(point, row): (usize, &Option<usize>)| {
            row.is_some_and(|row| likeness(point, row) > likeness(point, point))
                || row.is_some_and(|row| {
                    likeness(point, row) == pairs.len() && lines[row] != lines[point]
                })
        };
        if is_complete && !rows.iter().enumerate().any(has_moved) {
            Self::InOrder
        } else {
            Self::Moved(rows)
        }
    }

    pub(super) fn row(&self, point: usize) -> Option<usize> {
        match self {
            Self::InOrder => Some(point),
            Self::Moved(rows) => rows[point],
        }
    }
}
