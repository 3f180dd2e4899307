//! All that the terrain needs of the points in one cell.

use bytemuck::{Pod, Zeroable};

use crate::points::{Area, floor};

/// The side of a cell in metres. Most cells have a point from 0.2 points a square metre up, and
/// under a forest the lowest is often ground.
pub const CELL: f64 = 2.0;
/// The outermost cells also hold whatever lies beyond them, so no sum of indices overflows.
const OUTERMOST: i64 = 1 << 52;

/// What a point's return says about what lies below it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Returns {
    /// Its pulse had no other return, or the file does not say.
    #[default]
    Only,
    /// The last of several.
    Last,
    /// Its pulse went on.
    Earlier,
}

impl Returns {
    /// The attributes that [`Returns::new`] takes.
    pub const ATTRIBUTES: [&str; 2] = ["return_number", "number_of_returns"];

    /// From a return's number and its pulse's count of returns.
    #[inline]
    pub fn new(number: f64, count: f64) -> Self {
        if number >= 1.0 && number < count {
            Self::Earlier
        } else if number > 1.0 {
            Self::Last
        } else {
            Self::Only
        }
    }
}

/// The lowest points of a cell, and its highest. A zeroed one is empty.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Cell {
    /// Its lowest point, with x and y from its centre.
    pub(super) lowest: [f32; 3],
    /// The next two heights, or infinity.
    pub(super) next: [f32; 2],
    pub(super) top: f32,
    /// Its points, up to four.
    pub(super) count: u32,
    /// The lowest point's [`Returns`].
    pub(super) returns: u32,
}

impl Cell {
    /// The column and row of a finite position, and a cell that holds only that point.
    #[inline]
    pub fn of(position: [f64; 3], returns: Returns) -> ([i64; 2], Self) {
        let (index, lowest) = locate(position);
        let next = [f32::INFINITY; 2];
        (index, Self { lowest, next, top: lowest[2], count: 1, returns: returns as u32 })
    }

    /// Adds another cell's points. Ties are settled by value, so their order changes nothing.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
            return;
        }
        for z in [self.lowest[2].max(other.lowest[2]), other.next[0], other.next[1]] {
            self.next = [self.next[0].min(z), self.next[1].min(self.next[0].max(z))];
        }
        if other.rank() < self.rank() {
            self.lowest = other.lowest;
            self.returns = other.returns;
        }
        self.top = self.top.max(other.top);
        self.count = (self.count + other.count).min(4);
    }

    #[inline]
    fn rank(&self) -> (f32, f32, f32, u32) {
        let [x, y, z] = self.lowest;
        (z, x, y, self.returns)
    }
}

/// A cell's column and row on the grid through the origin, and a point's place in that cell.
#[inline]
pub(super) fn locate([x, y, z]: [f64; 3]) -> ([i64; 2], [f32; 3]) {
    // Far past any real height, and low enough that no square of one overflows.
    const HIGHEST: f64 = 1e9;
    let index = [index_of(x), index_of(y)];
    let within = |along: f64, index: i64| (along - (index as f64 + 0.5) * CELL).clamp(-CELL, CELL);
    // Adding zero turns -0 into 0, which would otherwise tie with it and have other bits.
    let point = [within(x, index[0]), within(y, index[1]), z.clamp(-HIGHEST, HIGHEST) + 0.0];
    (index, [point[0] as f32, point[1] as f32, point[2] as f32])
}

#[inline]
fn index_of(along: f64) -> i64 {
    floor(along / CELL).clamp(-OUTERMOST, OUTERMOST)
}

/// A box of cells, with its lowest and its highest column and row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Window {
    pub(crate) low: [i64; 2],
    pub(crate) high: [i64; 2],
}

impl Window {
    pub(crate) fn of(index: [i64; 2]) -> Self {
        Self { low: index, high: index }
    }

    /// The cells that an area touches.
    pub(crate) fn around([low, high]: Area) -> Self {
        Self { low: low.map(index_of), high: high.map(index_of) }
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            low: [0, 1].map(|axis| self.low[axis].min(other.low[axis])),
            high: [0, 1].map(|axis| self.high[axis].max(other.high[axis])),
        }
    }

    pub(crate) fn intersection(self, other: Self) -> Option<Self> {
        let low = [0, 1].map(|axis| self.low[axis].max(other.low[axis]));
        let high = [0, 1].map(|axis| self.high[axis].min(other.high[axis]));
        (low[0] <= high[0] && low[1] <= high[1]).then_some(Self { low, high })
    }

    pub(crate) fn grown(self, cells: i64) -> Self {
        Self { low: self.low.map(|at| at - cells), high: self.high.map(|at| at + cells) }
    }

    #[inline]
    pub(crate) fn contains(&self, index: [i64; 2]) -> bool {
        (0..2).all(|axis| (self.low[axis]..=self.high[axis]).contains(&index[axis]))
    }

    /// The place of one of its cells, counted row by row.
    #[inline]
    pub(crate) fn offset(&self, [x, y]: [i64; 2]) -> usize {
        ((y - self.low[1]) * self.size()[0] + x - self.low[0]) as usize
    }

    /// Its columns and rows.
    pub(crate) fn size(&self) -> [i64; 2] {
        [0, 1].map(|axis| self.high[axis] - self.low[axis] + 1)
    }
}
