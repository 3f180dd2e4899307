//! Points dealt into the voxels of a box, as detectors take them.

use super::tables::build_rows;
use super::{CoordinateMap, check_dimension};
use crate::error::{Result, ensure};
use crate::exec::{self, Executor};
use crate::rows::check_row_count;
use crate::segment::select;
use crate::{Rows, memory};

/// A box cut into voxels, and how much of a cloud they hold.
#[derive(Debug, Clone, Copy)]
pub struct Lattice<'a> {
    /// The box's lowest corner.
    pub origin: &'a [f32],
    /// A voxel's size along each axis.
    pub size: &'a [f32],
    /// The voxels along each axis.
    pub extent: &'a [i32],
    /// Once there are this many voxels, the points of further ones are dropped.
    pub most_voxels: usize,
    /// A voxel keeps this many of its first points.
    pub capacity: usize,
}

/// Voxels in order of their first point.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Buckets {
    /// For each voxel, `capacity` rows: its points, and then zeros.
    pub points: Vec<f32>,
    /// Each voxel's number along each axis.
    pub cells: Vec<i32>,
    /// The points that each voxel has kept.
    pub counts: Vec<u32>,
    /// Each point's voxel, even if that was full, or -1.
    pub voxels: Vec<i32>,
}

impl Lattice<'_> {
    /// Deals out points whose first columns are their position. A point's voxel is
    /// `floor((position - origin) / size)` in `f32`; one outside the box or with a NaN has none.
    ///
    /// # Errors
    /// If the axes disagree, a size is not positive and finite, or memory runs out.
    pub fn deal(&self, points: Rows<'_, f32>, exec: &dyn Executor) -> Result<Buckets> {
        let Self { origin, size, extent, most_voxels, capacity } = *self;
        let (axes, width) = (size.len(), points.width());
        check_dimension(axes)?;
        check_row_count("points", points.rows())?;
        ensure!(
            origin.len() == axes && extent.len() == axes && width >= axes,
            Shape,
            "the voxels have {axes} axes, but their origin {}, their extent {} and the points {width} columns",
            origin.len(),
            extent.len()
        );
        ensure!(
            size.iter().all(|side| *side > 0.0 && side.is_finite()),
            Argument,
            "the voxel size is {size:?}, but must be positive and finite"
        );
        let along = |row: usize, axis: usize| (points.row(row)[axis] - origin[axis]) / size[axis];
        let inside = exec::fill_with(exec, points.rows(), |row| {
            let holds = |axis| (0.0..f64::from(extent[axis])).contains(&along(row, axis).into());
            u8::from((0..axes).all(holds))
        })?;
        let kept = select(exec, inside.len(), |row| inside[row] != 0)?;
        let cells = build_rows(exec, kept.len(), axes + 1, |at, cell| {
            (0..axes).for_each(|axis| cell[axis + 1] = along(kept[at] as usize, axis) as i32);
            Ok(())
        })?;
        let cells = Rows::new(&cells, kept.len(), axes + 1)?;
        let found = CoordinateMap::insert(cells, &vec![1; axes], exec)?;

        let count = found.map.len().min(most_voxels);
        let mut buckets = Buckets {
            points: memory::zero_rows(count.saturating_mul(capacity), width)?,
            cells: build_rows(exec, count, axes, |voxel, cell| {
                cell.copy_from_slice(&found.map.coordinates().row(voxel)[1..]);
                Ok(())
            })?,
            counts: memory::zeros(count)?,
            voxels: exec::fill_with(exec, points.rows(), |_| -1)?,
        };
        for (&row, &voxel) in kept.iter().zip(&found.inverse) {
            let Some(held) = buckets.counts.get_mut(voxel as usize) else { continue };
            buckets.voxels[row as usize] = voxel as i32;
            if (*held as usize) < capacity {
                let first = (voxel as usize * capacity + *held as usize) * width;
                buckets.points[first..][..width].copy_from_slice(points.row(row as usize));
                *held += 1;
            }
        }
        Ok(buckets)
    }
}
