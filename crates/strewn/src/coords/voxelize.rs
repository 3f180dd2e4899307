//! Hard voxelization: the first points of each voxel of a box, as detectors take them.

use std::hash::{BuildHasher, RandomState};

use super::tables::build_rows;
use super::{MAX_DIMENSION, check_dimension};
use crate::error::{Result, ensure};
use crate::exec::Executor;
use crate::rows::check_row_count;
use crate::{Rows, memory};

/// A box cut into voxels, with limits on the voxels and on the points in each.
#[derive(Debug, Clone, Copy)]
pub struct VoxelGenerator<'a> {
    /// The box's lowest corner.
    pub origin: &'a [f32],
    /// A voxel's size along each axis.
    pub size: &'a [f32],
    /// The voxels along each axis.
    pub extent: &'a [i32],
    /// Once there are this many voxels, the points of further ones are dropped.
    pub max_voxels: usize,
    /// A voxel keeps this many of its first points.
    pub capacity: usize,
}

/// Voxels in order of their first point.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Voxels {
    /// For each voxel, `capacity` rows: its points, and then zeros.
    pub points: Vec<f32>,
    /// Each voxel's number along each axis.
    pub cells: Vec<i32>,
    /// The points that each voxel has kept.
    pub counts: Vec<u32>,
    /// Each point's voxel, even if that was full, or -1.
    pub voxels: Vec<i32>,
}

impl VoxelGenerator<'_> {
    /// Groups points whose first columns are their position. A point's voxel is
    /// `floor((position - origin) / size)` in `f32`; one outside the box or with a NaN has none.
    ///
    /// # Errors
    /// If the axes disagree, a size is not positive and finite, or memory runs out.
    pub fn voxelize(&self, points: Rows<'_, f32>, exec: &dyn Executor) -> Result<Voxels> {
        let Self { origin, size, extent, max_voxels, capacity } = *self;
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
        let rows = points.rows();
        let cells = build_rows(exec, rows, axes, |row, cell| {
            let mut is_inside = true;
            for (axis, (cell, value)) in cell.iter_mut().zip(points.row(row)).enumerate() {
                let along = (value - origin[axis]) / size[axis];
                *cell = along as i32;
                is_inside &= (along >= 0.0) & (*cell < extent[axis]);
            }
            cell[0] = if is_inside { cell[0] } else { -1 };
            Ok(())
        })?;
        let (mut table, mut voxels) = (Table::new(rows.min(max_voxels))?, memory::zeros(rows)?);
        for (row, voxel) in voxels.iter_mut().enumerate() {
            *voxel = if cells[row * axes] < 0 { -1 } else { table.number(&cells, axes, row) };
        }

        let count = table.firsts.len();
        let mut result = Voxels {
            points: memory::zero_rows(count.saturating_mul(capacity), width)?,
            cells: build_rows(exec, count, axes, |voxel, cell| {
                let first = &cells[table.firsts[voxel] as usize * axes..];
                cell.iter_mut().zip(first).for_each(|(to, from)| *to = *from);
                Ok(())
            })?,
            counts: memory::zeros(count)?,
            voxels,
        };
        for (row, &voxel) in result.voxels.iter().enumerate() {
            let Some(held) = result.counts.get_mut(voxel as usize) else { continue };
            if (*held as usize) < capacity {
                let first = (voxel as usize * capacity + *held as usize) * width;
                result.points[first..][..width].copy_from_slice(points.row(row));
                *held += 1;
            }
        }
        Ok(result)
    }
}

/// Numbers cells as they come. Nothing searches them afterwards, so sorting would be wasted.
struct Table {
    /// One more than a voxel's number, or zero. At most a quarter are taken.
    slots: Vec<u32>,
    /// Random, so that no input makes many cells collide. No result depends on them.
    factors: [u64; MAX_DIMENSION],
    /// Each voxel's first row.
    firsts: Vec<u32>,
    most: usize,
}

impl Table {
    fn new(most: usize) -> Result<Self> {
        let (random, mut firsts) = (RandomState::new(), Vec::new());
        memory::reserve(&mut firsts, most)?;
        let slots = memory::zeros((4 * most + 2).next_power_of_two())?;
        Ok(Self { slots, factors: std::array::from_fn(|axis| random.hash_one(axis)), firsts, most })
    }

    /// The number of a row's cell, or -1 if it is new and the table is full.
    #[inline]
    fn number(&mut self, cells: &[i32], axes: usize, row: usize) -> i32 {
        let cell = &cells[row * axes..][..axes];
        let terms = cell.iter().zip(self.factors).map(|(&at, by)| by.wrapping_mul(at as u64));
        let sum = terms.fold(0, u64::wrapping_add);
        // A linear hash alone would lay some rows of cells in long runs of slots.
        let mixed = (sum ^ (sum >> 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut slot = (mixed >> (64 - self.slots.len().ilog2())) as usize;
        while let Some(voxel) = self.slots[slot].checked_sub(1) {
            let known = &cells[self.firsts[voxel as usize] as usize * axes..];
            if cell.iter().zip(known).fold(true, |all, (a, b)| all & (a == b)) {
                return voxel as i32;
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        if self.firsts.len() == self.most {
            return -1;
        }
        self.firsts.push(row as u32);
        self.slots[slot] = self.firsts.len() as u32;
        self.firsts.len() as i32 - 1
    }
}
