//! What a run returns.

use strewn::exec::{self, Executor};
use strewn::{Error, Result, Rows, memory};

use crate::format::Dense;

/// One result of a network.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    pub(super) features: Vec<f32>,
    pub(super) shape: Vec<usize>,
    pub(super) coordinates: Option<Vec<i32>>,
    pub(super) columns: usize,
    /// The input row of each row, if these are the points of a tile's core.
    pub(crate) kept: Option<Vec<u32>>,
}

impl Output {
    /// One row for each input row, voxel or batch. Of a dense output, its last axis is the row.
    pub fn features(&self) -> Rows<'_, f32> {
        whole_rows(&self.features, self.shape[self.shape.len() - 1])
    }

    /// The rows and the channels. A dense output has the batches, the channels and the grid's axes,
    /// or else the channels last.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Each row's batch number and voxel, or `None` if the rows are the input's own or it is dense.
    pub fn coordinates(&self) -> Option<Rows<'_, i32>> {
        self.coordinates.as_deref().map(|values| whole_rows(values, self.columns))
    }

    /// The features and the coordinates, each row after row.
    pub fn into_parts(self) -> (Vec<f32>, Option<Vec<i32>>) {
        (self.features, self.coordinates)
    }

    /// Lays the rows, which lie on voxels of this stride, out on a grid of zeros.
    pub(crate) fn into_dense(
        self,
        Dense { extent, channels_last }: &Dense,
        batches: usize,
        stride: &[i32],
        exec: &dyn Executor,
    ) -> Result<Self> {
        let rows = self.features();
        let width = self.features().width();
        let volume = extent.iter().fold(1, |volume: usize, &side| volume.saturating_mul(side));
        let mut grid = memory::zero_rows(batches.saturating_mul(volume), width)?;
        let mut places = memory::zeros::<[usize; 2]>(rows.rows())?;
        let voxels = self.coordinates.iter().flat_map(|all| all.chunks_exact(self.columns));
        for (place, voxel) in places.iter_mut().zip(voxels) {
            let within = |at: i32, side: usize| usize::try_from(at).ok().filter(|&at| at < side);
            let mut axes = voxel[1..].iter().zip(stride).zip(extent);
            let cell = axes.try_fold(0, |cell, ((at, &size), &side)| {
                Some(cell * side + within(at.div_euclid(size), side)?)
            });
            *place = within(voxel[0], batches).zip(cell).map(Into::into).ok_or_else(|| {
                Error::Argument(format!(
                    "the voxel {voxel:?} is outside the dense grid of {extent:?}"
                ))
            })?;
        }
        let mut shape = [&[batches][..], extent].concat();
        if *channels_last {
            shape.push(width);
            for (row, [batch, cell]) in places.into_iter().enumerate() {
                grid[(batch * volume + cell) * width..][..width].copy_from_slice(rows.row(row));
            }
        } else {
            shape.insert(1, width);
            let mut order = Vec::from_iter(0..places.len());
            order.sort_by_key(|&row| places[row][0]);
            exec::for_each_chunk_mut(exec, &mut grid, volume, |plane, values| {
                let [first, end] = [0, 1].map(|next| {
                    order.partition_point(|&row| places[row][0] < plane / width + next)
                });
                order[first..end]
                    .iter()
                    .for_each(|&row| values[places[row][1]] = rows.row(row)[plane % width]);
            });
        }
        Ok(Self { features: grid, shape, coordinates: None, ..self })
    }
}

pub(super) fn whole_rows<T>(values: &[T], width: usize) -> Rows<'_, T> {
    Rows::new(values, values.len() / width, width).expect("a matrix is allocated in whole rows")
}
