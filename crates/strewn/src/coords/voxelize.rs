//! Hard voxelization: the first points of each voxel of a box, as detectors take them.

use std::hash::{BuildHasher, RandomState};

use super::tables::{build_rows, take_rows};
use super::{MAX_DIMENSION, check_dimension, with_width};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::simd::prefetch;
use crate::{Rows, memory};

/// How many rows early a slot of the table is fetched.
const AHEAD: usize = 16;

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
        let cells = build_rows(
            exec,
            rows,
            axes,
            #[inline(always)]
            |row, cell| {
                let mut is_inside = true;
                let position = &points.row(row)[..cell.len()];
                for (axis, (cell, value)) in cell.iter_mut().zip(position).enumerate() {
                    let along = (value - origin[axis]) / size[axis];
                    *cell = along as i32;
                    is_inside &= (along >= 0.0) & (*cell < extent[axis]);
                }
                cell[0] = if is_inside { cell[0] } else { -1 };
                Ok(())
            },
        )?;
        let mut table = Table::new(rows.min(max_voxels), exec)?;
        let mut voxels = table.homes(&cells, axes, exec)?;
        // The place of each point among those of its voxel.
        let mut ranks = exec::zeros::<u32>(exec, rows)?;
        let mut counts = memory::zeros::<u32>(table.most)?;
        with_width(
            axes,
            #[inline(always)]
            |axes| {
                for row in 0..rows {
                    if let Some(&later) = voxels.get(row + AHEAD) {
                        prefetch(table.slots.as_ptr().wrapping_add(later as u32 as usize));
                    }
                    if cells[row * axes] < 0 {
                        voxels[row] = -1;
                        continue;
                    }
                    voxels[row] = table.number(&cells, axes, row, voxels[row] as u32 as usize);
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
        let cells = take_rows(Rows::new(&cells, rows, axes)?, count, |at| table.firsts[at], exec)?;
        Ok(Voxels { points: kept, cells, counts, voxels })
    }
}

/// Numbers cells as they come. Nothing searches them afterwards, so sorting would be wasted.
struct Table {
    /// One more than a voxel's number, or zero. At most a quarter are taken, up to 2³² slots.
    slots: Vec<u32>,
    /// Each voxel's first row.
    firsts: Vec<u32>,
    most: usize,
}

impl Table {
    fn new(most: usize, exec: &dyn Executor) -> Result<Self> {
        let mut firsts = Vec::new();
        memory::reserve(&mut firsts, most)?;
        let len = (4 * most as u64 + 2).next_power_of_two().min(1 << 32);
        Ok(Self { slots: exec::zeros(exec, len as usize)?, firsts, most })
    }

    /// The bits of the slot at which the search for each cell starts.
    fn homes(&self, cells: &[i32], axes: usize, exec: &dyn Executor) -> Result<Vec<i32>> {
        // Random, so that no input makes many cells collide. No result depends on them.
        let random = RandomState::new();
        let factors: [u64; MAX_DIMENSION] = std::array::from_fn(|axis| random.hash_one(axis));
        let shift = 64 - self.slots.len().ilog2();
        exec::fill_with(exec, cells.len() / axes, move |row| {
            let terms = cells[row * axes..][..axes].iter().zip(&factors);
            let sum = terms.map(|(&at, by)| by.wrapping_mul(at as u64)).fold(0, u64::wrapping_add);
            // A linear hash alone would lay some rows of cells in long runs of slots.
            ((sum ^ (sum >> 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> shift) as i32
        })
    }

    /// The number of a row's cell, or -1 if it is new and the table is full.
    #[inline(always)]
    fn number(&mut self, cells: &[i32], axes: usize, row: usize, mut slot: usize) -> i32 {
        let cell = &cells[row * axes..][..axes];
        while let Some(voxel) = self.slots[slot].checked_sub(1) {
            let known = &cells[self.firsts[voxel as usize] as usize * axes..][..axes];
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
