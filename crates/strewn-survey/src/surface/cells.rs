//! Rectangles of a raster's cells, and the heights in them.

use std::ops::Range;

use strewn::exec::{Executor, try_map};

use super::samples::{Samples, keep_highest};
use super::tin::{Position, Tin};
use crate::error::Result;
use crate::points::{Area, floor};

/// The points, or the cells, that one task aims to take at most.
const WINDOW_POINTS: f64 = 250_000.0;

/// Cells of the one grid that has a corner at the origin. Rows count southwards.
#[derive(Debug, Clone)]
pub(super) struct Cells {
    pub(super) columns: Range<i64>,
    pub(super) rows: Range<i64>,
    /// The side of a cell in metres.
    pub(super) side: f64,
}

impl Cells {
    /// The fewest that cover an area.
    pub(super) fn covering([low, high]: Area, side: f64) -> Self {
        // A bound on an edge between cells may be computed to lie a little beyond it.
        let span = |from: f64, to: f64| {
            let first = floor(from / side + 1e-6);
            first..floor(to / side - 1e-6).max(first).saturating_add(1)
        };
        Self { columns: span(low[0], high[0]), rows: span(-high[1], -low[1]), side }
    }

    /// The column and the row of a position. A cell holds its western and northern edges.
    pub(super) fn cell_of(position: &Position, side: f64) -> [i64; 2] {
        [position[0], -position[1]].map(|length| floor(length / side + 1e-6))
    }

    pub(super) fn centre([column, row]: [i64; 2], side: f64) -> [f64; 2] {
        [(column as f64 + 0.5) * side, -(row as f64 + 0.5) * side]
    }

    pub(super) fn width(&self) -> usize {
        self.columns.end.abs_diff(self.columns.start) as usize
    }

    pub(super) fn height(&self) -> usize {
        self.rows.end.abs_diff(self.rows.start) as usize
    }

    pub(super) fn len(&self) -> usize {
        self.width().saturating_mul(self.height())
    }

    pub(super) fn area(&self) -> Area {
        let Self { columns, rows, side } = self;
        [[columns.start, -rows.end], [columns.end, -rows.start]]
            .map(|at| at.map(|n| n as f64 * side))
    }

    /// A cell's place among these, row after row.
    pub(super) fn index(&self, [column, row]: [i64; 2]) -> Option<usize> {
        (self.columns.contains(&column) && self.rows.contains(&row)).then(|| {
            (row - self.rows.start) as usize * self.width() + (column - self.columns.start) as usize
        })
    }

    /// Halves it again and again, until no piece `is_large`. Nearby pieces follow each other.
    pub(super) fn split(&self, is_large: &impl Fn(&Self) -> bool) -> Vec<Self> {
        if self.len() == 1 || !is_large(self) {
            return vec![self.clone()];
        }
        let mut halves = [self.clone(), self.clone()];
        let is_wide = self.width() >= self.height();
        let [first, second] =
            halves.each_mut().map(|half| if is_wide { &mut half.columns } else { &mut half.rows });
        first.end = first.start.midpoint(first.end);
        second.start = first.end;
        halves.iter().flat_map(|half| half.split(is_large)).collect()
    }

    /// Copies the values of a piece of these cells among the values of all.
    pub(super) fn paste<T: Copy>(&self, all: &mut [T], piece: &Self, values: &[T]) {
        for (row, line) in piece.rows.clone().zip(values.chunks(piece.width())) {
            if let Some(start) = self.index([piece.columns.start, row]) {
                all[start..][..line.len()].copy_from_slice(line);
            }
        }
    }

    /// The height at each centre, or NaN. Where the samples are the tops of cells, a cell that has
    /// one takes it.
    pub(super) fn interpolate(
        &self,
        samples: &[&Samples],
        is_top: bool,
        gap: f64,
        exec: &dyn Executor,
    ) -> Result<Vec<f64>> {
        samples.iter().try_for_each(|own| own.prepare(self.area(), gap, exec))?;
        let windows = self.split(&|window| {
            let points: f64 = samples.iter().map(|own| own.count(window.area())).sum();
            points.max(window.len() as f64) > WINDOW_POINTS
        });
        let pieces = try_map(exec, windows.len(), |number| {
            let mut corners = Vec::new();
            let area = windows[number].area();
            samples.iter().try_for_each(|own| own.add_corners(area, gap, &mut corners))?;
            Result::<_>::Ok(windows[number].between(corners, is_top, gap))
        })?;
        let mut heights = vec![f64::NAN; self.len()];
        windows.iter().zip(pieces).for_each(|(window, own)| self.paste(&mut heights, window, &own));
        Ok(heights)
    }

    fn between(&self, mut corners: Vec<Position>, is_top: bool, gap: f64) -> Vec<f64> {
        let mut heights = vec![f64::NAN; self.len()];
        if is_top {
            keep_highest(&mut corners);
            for top in &corners {
                self.index(Self::cell_of(top, self.side)).inspect(|&index| heights[index] = top[2]);
            }
        }
        let mut tin = None;
        for (row, line) in self.rows.clone().zip(heights.chunks_mut(self.width())) {
            for step in 0..line.len() {
                // Back and forth, so that each search starts beside its goal.
                let offset = if row % 2 == 0 { step } else { line.len() - 1 - step };
                if line[offset].is_nan() {
                    let centre = Self::centre([self.columns.start + offset as i64, row], self.side);
                    let tin = tin.get_or_insert_with(|| Tin::new(&corners));
                    line[offset] = tin.height_at(centre, gap).unwrap_or(f64::NAN);
                }
            }
        }
        heights
    }
}
