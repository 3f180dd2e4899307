//! Boxes that are turned about the vertical: their overlaps, suppression, and the points in them.
//!
//! A box is a row of seven: its centre, its full sizes, and its heading in radians, anticlockwise
//! from x and along its first size. A size of zero or less makes it empty.
//!
//! ```
//! use strewn::boxes::{Boxes, Measure, Space};
//! use strewn::{Rows, RowsMut, exec::Serial};
//!
//! let rows = [0.0, 0.0, 0.0, 4.0, 2.0, 1.0, 0.0, 1.0, 0.0, 0.0, 4.0, 2.0, 1.0, 0.0];
//! let boxes = Boxes::new(Rows::new(&rows, 2, 7)?, Space::Plane)?;
//! let mut iou = [0.0f32; 4];
//! boxes.compare_all(&boxes, Measure::Iou, RowsMut::new(&mut iou, 2, 2)?, &Serial)?;
//! assert_eq!(iou, [1.0, 0.6, 0.6, 1.0]);
//! assert_eq!(boxes.suppress(0.5)?, [0]);
//! # Ok::<(), strewn::Error>(())
//! ```

mod cuboid;
mod sweep;

use self::cuboid::Cuboid;
pub use self::cuboid::Space;
use self::sweep::Sweep;
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor};
use crate::rows::check_row_count;
use crate::{Float, Rows, RowsMut, memory};

/// About the cheap operations that one overlap takes.
const PAIR_COST: usize = 64;

/// What is measured of two boxes. It is NaN if either has a value that is not finite.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// The size of their intersection.
    Overlap,
    /// That over the size of their union, or zero if they do not overlap.
    Iou,
}

impl Measure {
    fn of(self, one: &Cuboid, other: &Cuboid) -> f64 {
        let overlap = one.overlap(other);
        match self {
            Self::Iou if overlap > 0.0 => overlap / (one.volume() + other.volume() - overlap),
            _ => overlap,
        }
    }
}

/// Boxes that are ready to be measured.
#[derive(Debug, Clone)]
pub struct Boxes {
    cuboids: Vec<Cuboid>,
    space: Space,
}

impl Boxes {
    /// Takes one box from each row.
    ///
    /// # Errors
    /// If a row is not seven values, or the rows are too many.
    pub fn new(rows: Rows<'_, f64>, space: Space) -> Result<Self> {
        ensure!(rows.width() == 7, Shape, "a box has {} values, but needs 7", rows.width());
        check_row_count("boxes", rows.rows())?;
        let mut cuboids = Vec::new();
        memory::reserve(&mut cuboids, rows.rows())?;
        cuboids.extend(rows.data().as_chunks().0.iter().map(|row| Cuboid::new(row, space)));
        Ok(Self { cuboids, space })
    }

    fn expect_space_of(&self, others: &Self) -> Result<()> {
        ensure!(self.space == others.space, Argument, "the boxes are in different spaces");
        Ok(())
    }

    /// Measures each of these boxes, in a row of `out`, against each of `others`.
    ///
    /// # Errors
    /// If `out` has another shape, or the boxes are in different spaces.
    pub fn compare_all<T: Float>(
        &self,
        others: &Self,
        measure: Measure,
        out: RowsMut<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.expect_space_of(others)?;
        let width = others.cuboids.len();
        out.as_rows().expect_shape("the output", self.cuboids.len(), width)?;
        let sweep = Sweep::new(&others.cuboids, 0.0)?;
        let mut apart = Vec::new();
        memory::reserve(&mut apart, width)?;
        let none_or_nan = |each: &Cuboid| if each.is_finite { 0.0 } else { f64::NAN };
        apart.extend(others.cuboids.iter().map(|each| T::from_f64(none_or_nan(each))));

        let step = Chunks::by_cost(self.cuboids.len(), width).size();
        exec::for_each_chunk_mut(exec, out.into_data(), step * width, |chunk, rows| {
            for (row, one) in rows.chunks_exact_mut(width).zip(&self.cuboids[chunk * step..]) {
                if !one.is_finite {
                    row.fill(T::from_f64(f64::NAN));
                    continue;
                }
                row.copy_from_slice(&apart);
                for other in sweep.near(one.bounds(0.0)) {
                    row[other] = T::from_f64(measure.of(one, &others.cuboids[other]));
                }
            }
        });
        Ok(())
    }

    /// Measures each of these boxes against the one of `others` in the same row.
    ///
    /// # Errors
    /// If the lengths differ, or the boxes are in different spaces.
    pub fn compare_pairs<T: Float>(
        &self,
        others: &Self,
        measure: Measure,
        out: &mut [T],
        exec: &dyn Executor,
    ) -> Result<()> {
        self.expect_space_of(others)?;
        let lengths = [self.cuboids.len(), others.cuboids.len()];
        ensure!(lengths == [out.len(); 2], Shape, "{lengths:?} boxes are not {} pairs", out.len());
        fill(exec, out, |row| T::from_f64(measure.of(&self.cuboids[row], &others.cuboids[row])));
        Ok(())
    }

    /// Non-maximum suppression of boxes that come best first: the ascending rows of those whose
    /// IoU with no earlier kept box is above `threshold`.
    ///
    /// # Errors
    /// If the threshold is negative or NaN.
    pub fn suppress(&self, threshold: f64) -> Result<Vec<u32>> {
        ensure!(threshold >= 0.0, Argument, "the threshold is {threshold}, but must be 0 or more");
        let sweep = Sweep::new(&self.cuboids, 0.0)?;
        let mut suppressed = memory::zeros::<u8>(self.cuboids.len())?;
        let mut kept = Vec::new();
        memory::reserve(&mut kept, self.cuboids.len())?;
        for (row, one) in self.cuboids.iter().enumerate() {
            if suppressed[row] != 0 {
                continue;
            }
            kept.push(row as u32);
            for later in sweep.near(one.bounds(0.0)).filter(|&other| other > row) {
                let other = &self.cuboids[later];
                let needed = threshold / (1.0 + threshold) * (one.volume() + other.volume());
                if suppressed[later] == 0
                    && one.overlap_bound(other) >= needed
                    && Measure::Iou.of(one, other) > threshold
                {
                    suppressed[later] = 1;
                }
            }
        }
        Ok(kept)
    }

    /// Writes a row for each box, of 1 for each point in it or on it and 0 for the others. `margin`
    /// widens a box on its four sides.
    ///
    /// # Errors
    /// If a point is not three values, `out` has another shape, or the margin is not finite.
    pub fn contain(
        &self,
        points: Rows<'_, f64>,
        margin: f64,
        out: RowsMut<'_, u8>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let points = self.checked_points(points, margin)?;
        out.as_rows().expect_shape("the output", self.cuboids.len(), points.len())?;
        exec::for_each_chunk_mut(exec, out.into_data(), points.len(), |row, inside| {
            let cuboid = self.cuboids[row];
            for (inside, point) in inside.iter_mut().zip(points) {
                *inside = cuboid.contains(point, margin).into();
            }
        });
        Ok(())
    }

    /// Writes the first box that holds each point, as [`contain`](Self::contain) has it, or -1.
    ///
    /// # Errors
    /// As [`contain`](Self::contain).
    pub fn first_containing(
        &self,
        points: Rows<'_, f64>,
        margin: f64,
        out: &mut [i64],
        exec: &dyn Executor,
    ) -> Result<()> {
        let points = self.checked_points(points, margin)?;
        ensure!(out.len() == points.len(), Shape, "the output is not one value for each point");
        let sweep = Sweep::new(&self.cuboids, margin)?;
        fill(exec, out, |row| {
            let point = &points[row];
            let near = sweep.near([[point[0]; 2], [point[1]; 2]]);
            let holders = near.filter(|&each| self.cuboids[each].contains(point, margin));
            holders.min().map_or(-1, |first| first as i64)
        });
        Ok(())
    }

    fn checked_points<'a>(&self, points: Rows<'a, f64>, margin: f64) -> Result<&'a [[f64; 3]]> {
        ensure!(self.space == Space::Volume, Argument, "only boxes with a height hold points");
        ensure!(points.width() == 3, Shape, "a point has {} values, but needs 3", points.width());
        ensure!(margin.is_finite(), Argument, "the margin is {margin}, but must be finite");
        Ok(points.data().as_chunks().0)
    }
}

fn fill<T: Send>(exec: &dyn Executor, out: &mut [T], value: impl Fn(usize) -> T + Sync) {
    let step = Chunks::by_cost(out.len(), PAIR_COST).size();
    exec::for_each_chunk_mut(exec, out, step, |chunk, part| {
        for (slot, row) in part.iter_mut().zip(chunk * step..) {
            *slot = value(row);
        }
    });
}
