//! The maps that a strided or generative layer makes from its input's.

use super::tables::{build_rows, take_rows};
use super::{CoordinateMap, Insertion, Region, check_per_axis};
use crate::Rows;
use crate::error::{Error, Result};
use crate::exec::Executor;
use crate::rows::check_row_count;
use crate::segment::select;

impl CoordinateMap {
    /// The cells of a grid `stride` times as coarse that hold a row of this map. The result's
    /// `inverse` is the stride map: the coarse row of each fine one.
    ///
    /// # Errors
    /// If a stride is not positive, or the new tensor stride or a cell overflows `i32`.
    pub fn stride(&self, stride: &[i32], exec: &dyn Executor) -> Result<Insertion> {
        check_per_axis("stride", stride, self.dimension(), 1)?;
        let coarse = |(&fine, &factor): (&i32, &i32)| {
            fine.checked_mul(factor).ok_or_else(|| {
                Error::Overflow(format!("a tensor stride of {fine} times {factor} overflows int32"))
            })
        };
        let coarse: Vec<i32> =
            self.tensor_stride().iter().zip(stride).map(coarse).collect::<Result<_>>()?;
        let cells = self.cells(&coarse, exec)?;
        Self::insert(Rows::new(&cells, self.len(), self.dimension() + 1)?, &coarse, exec)
    }

    /// The row of `coarse` whose cell holds each row of this map, or -1 where there is none.
    ///
    /// # Errors
    /// If the dimensions differ, or a cell overflows `i32`.
    pub fn stride_map(&self, coarse: &Self, exec: &dyn Executor) -> Result<Vec<i32>> {
        check_per_axis("coarse tensor stride", coarse.tensor_stride(), self.dimension(), 0)?;
        let cells = self.cells(coarse.tensor_stride(), exec)?;
        coarse.find(Rows::new(&cells, self.len(), self.dimension() + 1)?, exec)
    }

    /// Each coordinate rounded down to a multiple of `size`; a size of zero gives zero.
    fn cells(&self, size: &[i32], exec: &dyn Executor) -> Result<Vec<i32>> {
        let fine = self.coordinates();
        build_rows(
            exec,
            self.len(),
            fine.width(),
            #[inline(always)]
            |row, cell| {
                let coordinate = &fine.row(row)[..cell.len()];
                let size = &size[..cell.len() - 1];
                cell[0] = coordinate[0];
                for ((cell, &value), &size) in cell[1..].iter_mut().zip(&coordinate[1..]).zip(size)
                {
                    *cell = if size & (size - 1) == 0 {
                        value & -size
                    } else {
                        let floor = value.checked_sub(value.rem_euclid(size));
                        floor.ok_or_else(|| overflow(coordinate, "rounded down to its cell"))?
                    };
                }
                Ok(())
            },
        )
    }

    /// Every site of the grid `tensor_stride` whose window holds a row of this map: the output of
    /// a convolution that expands its coordinates.
    ///
    /// # Errors
    /// As for [`CoordinateMap::expand_transposed`].
    pub fn expand(
        &self,
        region: &Region,
        tensor_stride: &[i32],
        exec: &dyn Executor,
    ) -> Result<Self> {
        let sites = self.moved_by(&region.mirrored(), tensor_stride, exec)?;
        let sites = Rows::new(&sites, self.len() * region.volume(), self.dimension() + 1)?;
        let on_grid = select(exec, sites.rows(), |row| {
            sites.row(row)[1..].iter().zip(tensor_stride).all(|(value, size)| value % size == 0)
        })?;
        let kept = take_rows(sites, on_grid.len(), |at| on_grid[at], exec)?;
        Ok(Self::insert(Rows::new(&kept, on_grid.len(), sites.width())?, tensor_stride, exec)?.map)
    }

    /// Every row moved by every offset: the output of a generative transposed convolution.
    ///
    /// # Errors
    /// If the dimensions differ, the tensor stride is not positive, a site overflows `i32`, or
    /// rows times offsets are more than [`MAX_ROWS`](crate::MAX_ROWS).
    pub fn expand_transposed(
        &self,
        region: &Region,
        tensor_stride: &[i32],
        exec: &dyn Executor,
    ) -> Result<Self> {
        let sites = self.moved_by(region, tensor_stride, exec)?;
        let sites = Rows::new(&sites, self.len() * region.volume(), self.dimension() + 1)?;
        Ok(Self::insert(sites, tensor_stride, exec)?.map)
    }

    fn moved_by(&self, region: &Region, stride: &[i32], exec: &dyn Executor) -> Result<Vec<i32>> {
        region.expect_dimension(self.dimension())?;
        check_per_axis("tensor stride", stride, self.dimension(), 1)?;
        check_row_count("generated sites", self.len().saturating_mul(region.volume()))?;
        let from = self.coordinates();
        build_rows(exec, self.len(), region.volume() * from.width(), |row, sites| {
            let coordinate = from.row(row);
            for (site, offset) in sites.chunks_exact_mut(from.width()).zip(region.offsets()) {
                site[0] = coordinate[0];
                for ((to, value), &step) in site[1..].iter_mut().zip(&coordinate[1..]).zip(offset) {
                    let moved = value.checked_add(step);
                    *to = moved.ok_or_else(|| overflow(coordinate, "moved by a kernel offset"))?;
                }
            }
            Ok(())
        })
    }
}

#[cold]
fn overflow(coordinate: &[i32], change: &str) -> Error {
    Error::Overflow(format!("the coordinate {coordinate:?} overflows int32 when {change}"))
}
