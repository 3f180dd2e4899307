//! Hard voxelization: the first points of each voxel of a box, as detectors take them.

use std::hash::{BuildHasher, RandomState};

use super::tables::build_rows;
use super::{MAX_DIMENSION, check_dimension, with_width};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::simd::{prefetch, vectorized};
use crate::{Rows, memory};

/// How many rows early a slot of the table is fetched.
const AHEAD: usize = 16;
/// The rows whose cells one task finds.
const RUN: usize = 1 << 11;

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
        let axes = size.len();
        let width = points.width();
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
        let mut table = Table::new(rows.min(max_voxels), exec)?;
        let mut cells = exec::zeros::<i32>(exec, rows.saturating_mul(axes))?;
        let mut voxels = exec::zeros::<i32>(exec, rows)?;
        let columns = SharedMut::new(&mut cells);
        exec::for_each_chunk_mut(exec, &mut voxels, RUN, |run, homes| {
            let positions = &points.data()[run * RUN * width..];
            // SAFETY: a run of rows has its own part of each column.
            let column = |axis| unsafe { columns.part(axis * rows + run * RUN, homes.len()) };
            let mut columns = Vec::from_iter((0..axes).map(column));
            vectorized(
                #[inline(always)]
                || {
                    for (axis, column) in columns.iter_mut().enumerate() {
                        self.locate(axis, positions[axis..].iter().step_by(width), column);
                    }
                    table.find_homes(&columns, homes);
                },
            );
        });
        // The place of each point among those of its voxel.
        let mut ranks = exec::zeros::<u32>(exec, rows)?;
        let mut counts = memory::zeros::<u32>(table.most)?;
        with_width(
            axes,
            #[inline(always)]
            |axes| {
                for row in 0..rows {
                    if let Some(&later) = voxels.get(row + AHEAD) {
                        prefetch(table.slots.as_ptr().wrapping_add(later as usize));
                    }
                    if voxels[row] < 0 {
                        continue;
                    }
                    voxels[row] = table.number(&cells, [rows, axes], row, voxels[row] as usize);
                    if let Some(held) = counts.get_mut(voxels[row] as usize) {
                        ranks[row] = *held;
                        *held += u32::from((*held as usize) < capacity);
                    }
                }
            },
        );

        let count = table.firsts.len();
        counts.truncate(count);
        let mut kept = exec::zeros(exec, count.saturating_mul(capacity).saturating_mul(width))?;
        let places = SharedMut::new(&mut kept);
        let chunks = Chunks::by_cost(rows, width);
        exec::for_each(exec, chunks.count(), &|chunk| {
            with_width(
                width,
                #[inline(always)]
                |width| {
                    for row in chunks.range(chunk).filter(|&row| voxels[row] >= 0) {
                        let rank = ranks[row] as usize;
                        if rank < capacity {
                            let first = (voxels[row] as usize * capacity + rank) * width;
                            // SAFETY: below the capacity, a voxel gives each rank to one point.
                            unsafe { places.part(first, width) }
                                .copy_from_slice(&points.row(row)[..width]);
                        }
                    }
                },
            );
        });
        let cells = build_rows(
            exec,
            count,
            axes,
            #[inline(always)]
            |voxel, cell| {
                let first = table.firsts[voxel] as usize;
                cell.iter_mut().zip(0..).for_each(|(to, axis)| *to = cells[axis * rows + first]);
                Ok(())
            },
        )?;
        Ok(Voxels { points: kept, cells, counts, voxels })
    }

    /// Writes each value's cell along an axis, or -1 outside the box.
    #[inline(always)]
    fn locate<'v>(&self, axis: usize, values: impl Iterator<Item = &'v f32>, cells: &mut [i32]) {
        let origin = self.origin[axis];
        let size = self.size[axis];
        let extent = self.extent[axis];
        // Side by side, the values are divided in vectors.
        cells.iter_mut().zip(values).for_each(|(to, value)| *to = value.to_bits() as i32);
        for cell in cells {
            let along = (f32::from_bits(*cell as u32) - origin) / size;
            let along = if (along >= 0.0) & (along < i32::MAX as f32) { along } else { -1.0 };
            // SAFETY: it is now finite, and its whole part is an `i32`.
            let whole = unsafe { along.to_int_unchecked::<i32>() };
            *cell = if whole < extent { whole } else { -1 };
        }
    }
}

/// Numbers cells as they come. Nothing searches them afterwards, so sorting would be wasted.
struct Table {
    /// One more than a voxel's number, or zero. At most a quarter are taken, up to 2³¹ slots.
    slots: Vec<u32>,
    /// Each voxel's first row.
    firsts: Vec<u32>,
    most: usize,
    /// Random, so that no input makes many cells collide. No result depends on them.
    factors: [u32; MAX_DIMENSION],
}

impl Table {
    fn new(most: usize, exec: &dyn Executor) -> Result<Self> {
        let mut firsts = Vec::new();
        memory::reserve(&mut firsts, most)?;
        let len = (4 * most as u64 + 2).next_power_of_two().min(1 << 31);
        let random = RandomState::new();
        let factors = std::array::from_fn(|axis| random.hash_one(axis) as u32 | 1);
        Ok(Self { slots: exec::zeros(exec, len as usize)?, firsts, most, factors })
    }

    /// Turns zeros into the slot at which the search for each cell starts, or -1 outside the box.
    #[inline(always)]
    fn find_homes(&self, columns: &[&mut [i32]], homes: &mut [i32]) {
        for (column, &factor) in columns.iter().zip(&self.factors) {
            for (home, &cell) in homes.iter_mut().zip(&**column) {
                *home = ((*home ^ cell) as u32).wrapping_mul(factor).rotate_left(16) as i32;
            }
        }
        let shift = 32 - self.slots.len().ilog2();
        for home in homes.iter_mut() {
            *home = ((*home as u32).wrapping_mul(0x9E37_79B9) >> shift) as i32;
        }
        for column in columns {
            homes.iter_mut().zip(&**column).for_each(|(home, cell)| *home |= cell >> 31);
        }
    }

    /// The number of a row's cell, or -1 if it is new and the table is full. `cells` has a column
    /// for each axis.
    #[inline(always)]
    fn number(
        &mut self,
        cells: &[i32],
        [rows, axes]: [usize; 2],
        row: usize,
        mut slot: usize,
    ) -> i32 {
        while let Some(voxel) = self.slots[slot].checked_sub(1) {
            let first = self.firsts[voxel as usize] as usize;
            let is_same = |axis: usize| cells[axis * rows + row] == cells[axis * rows + first];
            if (0..axes).fold(true, |all, axis| all & is_same(axis)) {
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
