//! The sets of sites of one run.

use strewn::coords::{self, CoordinateMap, Insertion};
use strewn::exec::{self, Executor};
use strewn::segment::{Keys, gather};
use strewn::{Element, Result, Rows, RowsMut, memory};

/// The rows that one task converts.
const CHUNK: usize = 1 << 13;

/// Where the rows of some features are.
#[expect(clippy::large_enum_variant, reason = "a run has only a few, and most are cells")]
pub(crate) enum Sites {
    Points(Points),
    Cells(CoordinateMap),
}

/// Continuous coordinates, batch first, which may repeat.
pub(crate) struct Points {
    values: Vec<f64>,
    columns: usize,
    /// Each one's row in the input, if some were cropped away.
    pub(crate) kept: Option<Vec<u32>>,
}

impl Points {
    /// `rows` points, whose coordinates `fill(row, point)` writes.
    pub(crate) fn build(
        rows: usize,
        columns: usize,
        exec: &dyn Executor,
        fill: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<Self> {
        let mut values = memory::zero_rows(rows, columns)?;
        exec::for_each_chunk_mut(exec, &mut values, CHUNK * columns, |chunk, part| {
            let points = (chunk * CHUNK..).zip(part.chunks_exact_mut(columns));
            points.for_each(|(row, point)| fill(row, point));
        });
        Ok(Self { values, columns, kept: None })
    }

    pub(crate) fn converted<T: Element>(from: Rows<'_, T>, exec: &dyn Executor) -> Result<Self> {
        Self::build(from.rows(), from.width(), exec, |row, point| {
            point.iter_mut().zip(from.row(row)).for_each(|(to, from)| *to = from.to_f64());
        })
    }

    pub(crate) fn rows(&self) -> Rows<'_, f64> {
        Rows::new(&self.values, self.values.len() / self.columns, self.columns)
            .expect("points are built in whole rows")
    }

    /// Each point's cell; with a stride of zero, its batch's.
    fn cells(&self, stride: &[i32], exec: &dyn Executor) -> Result<Vec<i32>> {
        if stride[0] > 0 {
            return coords::quantize(self.rows(), stride, exec);
        }
        let mut cells = coords::quantize(self.rows(), &vec![1; stride.len()], exec)?;
        cells.chunks_exact_mut(self.columns).for_each(|cell| cell[1..].fill(0));
        Ok(cells)
    }

    fn with_cells<R>(
        &self,
        stride: &[i32],
        exec: &dyn Executor,
        work: impl FnOnce(Rows<'_, i32>) -> Result<R>,
    ) -> Result<R> {
        work(Rows::new(&self.cells(stride, exec)?, self.rows().rows(), self.columns)?)
    }
}

impl Sites {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Points(points) => points.rows().rows(),
            Self::Cells(map) => map.len(),
        }
    }

    pub(crate) fn map(&self) -> &CoordinateMap {
        let Self::Cells(map) = self else { unreachable!("checked when the model was opened") };
        map
    }

    pub(crate) fn points(&self) -> Rows<'_, f64> {
        let Self::Points(points) = self else { unreachable!("checked when the model was opened") };
        points.rows()
    }

    /// The cells of the grid `stride` that hold a row.
    pub(crate) fn voxels(&self, stride: &[i32], exec: &dyn Executor) -> Result<Insertion> {
        match self {
            Self::Points(points) => {
                points.with_cells(stride, exec, |cells| CoordinateMap::insert(cells, stride, exec))
            }
            Self::Cells(map) => {
                let factors = stride.iter().zip(map.tensor_stride()).map(|(to, from)| to / from);
                map.stride(&factors.collect::<Vec<_>>(), exec)
            }
        }
    }

    /// One row for each batch. `zeros` is that map's stride.
    pub(crate) fn batches(&self, zeros: &[i32], exec: &dyn Executor) -> Result<Insertion> {
        match self {
            Self::Points(points) => {
                points.with_cells(zeros, exec, |cells| CoordinateMap::origin(cells, exec))
            }
            Self::Cells(map) => CoordinateMap::origin(map.coordinates(), exec),
        }
    }

    /// The row of `coarse` whose cell holds each row, or -1.
    pub(crate) fn parents(&self, coarse: &CoordinateMap, exec: &dyn Executor) -> Result<Vec<i32>> {
        match self {
            Self::Points(points) => {
                points.with_cells(coarse.tensor_stride(), exec, |cells| coarse.find(cells, exec))
            }
            Self::Cells(map) => map.stride_map(coarse, exec),
        }
    }

    /// For each row, whether every axis is in its half-open range.
    pub(crate) fn inside(&self, ranges: [[i64; 2]; 3], exec: &dyn Executor) -> Result<Vec<u8>> {
        match self {
            Self::Points(points) => inside(points.rows(), ranges, exec),
            Self::Cells(map) => inside(map.coordinates(), ranges, exec),
        }
    }

    /// The rows where `keep` is not zero, and the number that each had.
    pub(crate) fn pruned(&self, keep: &[u8], exec: &dyn Executor) -> Result<(Self, Vec<u32>)> {
        match self {
            Self::Cells(map) => map.prune(keep, exec).map(|(map, kept)| (Self::Cells(map), kept)),
            Self::Points(points) => {
                let mut kept = Vec::new();
                memory::reserve(&mut kept, keep.iter().filter(|&&keep| keep != 0).count())?;
                kept.extend((0..).zip(keep).filter_map(|(row, &keep)| (keep != 0).then_some(row)));
                let all = points.rows();
                let copy = |row, point: &mut [f64]| point.copy_from_slice(all.row(kept[row] as _));
                let mut points = Points::build(kept.len(), points.columns, exec, copy)?;
                points.kept = Some(memory::copied(&kept)?);
                Ok((Self::Points(points), kept))
            }
        }
    }
}

/// The same voxels in order of coordinate, and the new number of each.
pub(crate) fn sorted(mut voxels: Insertion, exec: &dyn Executor) -> Result<(Insertion, Vec<u32>)> {
    let (map, numbers) = voxels.map.sorted(exec)?;
    let mut unique = memory::zeros(numbers.len())?;
    numbers.iter().zip(&voxels.unique).for_each(|(&number, &row)| unique[number as usize] = row);
    exec::for_each_chunk_mut(exec, &mut voxels.inverse, CHUNK, |_, rows| {
        rows.iter_mut().for_each(|row| *row = numbers[*row as usize]);
    });
    let voxels = Insertion { map, unique, inverse: voxels.inverse };
    Ok((voxels, numbers))
}

/// A copy of these rows.
pub(crate) fn take<T: Element>(
    from: Rows<'_, T>,
    rows: &[u32],
    exec: &dyn Executor,
) -> Result<Vec<T>> {
    let mut taken = memory::zero_rows(rows.len(), from.width())?;
    let out = RowsMut::new(&mut taken, rows.len(), from.width())?;
    gather(from, &Keys::new(rows, from.rows(), exec)?, out, exec)?;
    Ok(taken)
}

fn inside<T: Element>(
    coordinates: Rows<'_, T>,
    ranges: [[i64; 2]; 3],
    exec: &dyn Executor,
) -> Result<Vec<u8>> {
    let ranges = ranges.map(|[start, end]| start as f64..end as f64);
    let mut mask = memory::zeros(coordinates.rows())?;
    exec::for_each_chunk_mut(exec, &mut mask, CHUNK, |chunk, part| {
        for (row, is_inside) in (chunk * CHUNK..).zip(part) {
            let mut axes = ranges.iter().zip(&coordinates.row(row)[1..]);
            *is_inside = u8::from(axes.all(|(range, value)| range.contains(&value.to_f64())));
        }
    });
    Ok(mask)
}
