//! The voxels that a cloud's positions fall in.

use strewn::exec::Executor;

use crate::error::{Result, ensure};
use crate::tiling::map_runs;

#[inline]
pub(super) fn is_finite(position: &[f64; 3]) -> bool {
    position[0].is_finite() & position[1].is_finite() & position[2].is_finite()
}

/// The least and the greatest of each axis, over the positions that are finite; `None` if none is.
fn bounds(positions: impl Iterator<Item = [f64; 3]>) -> Option<[[f64; 3]; 2]> {
    let boxes = positions.filter(is_finite).map(|at| [at, at]);
    boxes.reduce(|[low, high], [at, _]| {
        let axes = [0, 1, 2];
        [axes.map(|axis| low[axis].min(at[axis])), axes.map(|axis| high[axis].max(at[axis]))]
    })
}

/// Voxels, counted from an origin near a cloud: survey coordinates in small voxels overflow `i32`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct VoxelGrid {
    size: f64,
    origin: [f64; 3],
}

impl VoxelGrid {
    /// In voxels. A multiple of the usual strides, so that a network's coarser grids do not move.
    const ALIGNMENT: f64 = 1024.0;
    /// Leaves room for kernel offsets.
    const MAX_SPAN: f64 = (1 << 30) as f64;

    /// The grid of voxels of this size whose origin is just below the finite `positions`.
    ///
    /// # Errors
    /// If the size is not positive and finite, or the positions span more than 2³⁰ voxels.
    pub fn new(positions: &[[f64; 3]], size: f64) -> Result<Self> {
        ensure!(
            size > 0.0 && size.is_finite(),
            Input,
            "the voxel size is {size}, but must be positive and finite"
        );
        let [low, high] = bounds(positions.iter().copied()).unwrap_or_default();
        let origin = low.map(|low| (low / size / Self::ALIGNMENT).floor() * Self::ALIGNMENT);
        Self { size, origin }.holding([low, high])
    }

    /// A grid that is the same, bit for bit, for any part of a cloud, but for a shift by whole
    /// periods. Its origin lies between zero and the positions, so subtracting it never rounds.
    pub(crate) fn aligned(
        positions: &[[f64; 3]],
        rows: &[u32],
        size: f64,
        period: [i64; 3],
        exec: &dyn Executor,
    ) -> Result<Self> {
        let boxes =
            map_runs(rows, exec, |rows| bounds(rows.iter().map(|&row| positions[row as usize])));
        let [low, high] = bounds(boxes.into_iter().flatten().flatten()).unwrap_or_default();
        let origin = [0, 1, 2].map(|axis| {
            let nearest = 0f64.clamp(low[axis], high[axis]) / size;
            nearest - nearest % period[axis] as f64
        });
        Self { size, origin }.holding([low, high])
    }

    fn holding(self, [low, high]: [[f64; 3]; 2]) -> Result<Self> {
        let size = self.size;
        for (axis, (first, last)) in self.place(low).into_iter().zip(self.place(high)).enumerate() {
            ensure!(
                last.max(0.0) - first.min(0.0) < Self::MAX_SPAN && last.is_finite(),
                Input,
                "{} runs from {:?} to {:?}, which is more than {} voxels of size {size:?}",
                ["x", "y", "z"][axis],
                low[axis],
                high[axis],
                Self::MAX_SPAN
            );
        }
        Ok(self)
    }

    /// The voxel that holds one of the grid's finite positions.
    #[inline]
    pub fn voxel(&self, position: [f64; 3]) -> [i32; 3] {
        [0, 1, 2].map(|axis| ((position[axis] / self.size).floor() - self.origin[axis]) as i32)
    }

    /// A position in voxels.
    #[inline]
    pub fn place(&self, position: [f64; 3]) -> [f64; 3] {
        let along = |axis: usize| position[axis] / self.size - self.origin[axis];
        [along(0), along(1), along(2)]
    }
}
