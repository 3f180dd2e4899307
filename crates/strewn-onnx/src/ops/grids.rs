//! From points to the cells of a grid, and from cells to a dense tensor.

use strewn::coords::{self, VoxelGenerator};
use strewn::exec;
use strewn::points::grid_clusters;

use super::points::check_finite;
use super::prelude::*;

/// The values that one task clears.
const CHUNK: usize = 1 << 16;

pub(super) struct Cells<T>(PhantomData<T>);

impl<T: Float + Value> Operator for Cells<T> {
    const NAME: &CStr = c"Cells";
    const INPUTS: &[Input] = &[required("coordinates", T::TYPE)];
    const OUTPUTS: &[Type] = &[INT32];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self(PhantomData))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let rows = context.rows::<T>("coordinates")?;
        let width = rows.width();
        ensure!((1..=64).contains(&width), "the coordinates have {width} columns, not 1 to 64");
        let cells = coords::voxel_indices(rows, &vec![T::from_f64(1.0); width], context)?;
        context.write(&[rows.rows(), width], &cells)
    }
}

pub(super) struct GridClusters<T>(PhantomData<T>);

impl<T: Float + Value> Operator for GridClusters<T> {
    const NAME: &CStr = c"GridClusters";
    const INPUTS: &[Input] = &[required("points", T::TYPE), required("grid", T::TYPE)];
    const OUTPUTS: &[Type] = &[INT64];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self(PhantomData))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let rows = context.rows::<T>("points")?;
        let grid = context.rows::<T>("grid")?;
        ensure!(
            grid.rows() == 3,
            "the grid has {} rows, not a size, a start and an end",
            grid.rows()
        );
        check_finite("points", rows)?;
        let out = context.output(&[rows.rows()])?;
        // The ends of no points are not finite.
        if out.is_empty() {
            return Ok(());
        }
        grid_clusters(rows, [0, 1, 2].map(|row| grid.row(row)), out, context)
    }
}

pub(super) struct PointsToVoxels {
    origin: Vec<f32>,
    size: Vec<f32>,
    extent: Vec<i32>,
    max_voxels: usize,
    capacity: usize,
}

impl Operator for PointsToVoxels {
    const NAME: &CStr = c"PointsToVoxels";
    const INPUTS: &[Input] = &[required("points", FLOAT)];
    const OUTPUTS: &[Type] = &[FLOAT, INT32, INT64, INT64];

    fn new(node: &Node) -> Result<Self> {
        let extent = node.integers(c"extent")?;
        ensure!(extent.iter().all(|&side| side > 0), "\"extent\" is {extent:?}, not positive");
        Ok(Self {
            origin: node.floats(c"origin")?,
            size: node.floats(c"size")?,
            extent,
            max_voxels: node.count(c"max_voxels", 1)?,
            capacity: node.integer(c"capacity", 1..=1 << 16)? as usize,
        })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let Self { origin, size, extent, max_voxels, capacity } = self;
        let generator =
            VoxelGenerator { origin, size, extent, max_voxels: *max_voxels, capacity: *capacity };
        let rows = context.rows::<f32>("points")?;
        let axes = size.len().min(rows.width());
        for row in 0..rows.rows() {
            let is_nan = rows.row(row)[..axes].iter().any(|value| value.is_nan());
            ensure!(!is_nan, "points[{row}] has a coordinate that is NaN");
        }
        let made = generator.voxelize(rows, context)?;
        let voxels = made.counts.len();
        context.write(&[voxels, *capacity, rows.width()], &made.points)?;
        context.write(&[voxels, size.len()], &made.cells)?;
        context.write_numbers(&made.counts)?;
        context.write_numbers(&made.voxels)
    }
}

pub(super) struct Dense {
    channels_first: bool,
}

impl Operator for Dense {
    const NAME: &CStr = c"Dense";
    const INPUTS: &[Input] =
        &[required("features", FLOAT), required("cells", INT32), required("extent", INT64)];
    const OUTPUTS: &[Type] = &[FLOAT];

    fn new(node: &Node) -> Result<Self> {
        Ok(Self { channels_first: node.flag(c"channels_first")? })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let features = context.rows::<f32>("features")?;
        let cells = context.rows::<i32>("cells")?;
        let extent = context.input("extent")?.counts()?;
        let rows = features.rows();
        let width = features.width();
        ensure!(
            rows == cells.rows(),
            "the features have {rows} rows, but the cells {}",
            cells.rows()
        );
        let columns = cells.width();
        ensure!(
            columns == extent.len() && columns > 0,
            "the cells have {columns} columns, but the extent is {extent:?}"
        );
        let mut shape = extent.clone();
        shape.insert(if self.channels_first { 1 } else { columns }, width);
        let out = context.output::<f32>(&shape)?;
        exec::for_each_chunk_mut(context, out, CHUNK, |_, part| part.fill(0.0));

        // The grid is planes of cells, and each cell has `run` consecutive channels in a plane.
        let area: usize = extent[1..].iter().product();
        let run = if self.channels_first { 1 } else { width };
        let mut places = strewn::memory::zeros::<usize>(rows)?;
        for (row, place) in places.iter_mut().enumerate() {
            let cell = cells.row(row);
            for (&value, &side) in cell.iter().zip(&extent) {
                let is_inside = usize::try_from(value).is_ok_and(|value| value < side);
                ensure!(is_inside, "row {row} is at {cell:?}, outside the dense grid {extent:?}");
                *place = *place * side + value as usize;
            }
        }
        if out.is_empty() {
            return Ok(());
        }
        // A task takes the channels that share a cache line of the features.
        let channels = if width.is_multiple_of(16) && self.channels_first { 16 } else { width };
        exec::for_each_chunk_mut(context, out, channels * area, |task, part| {
            let batch = task / (width / channels);
            let first = task % (width / channels) * channels;
            for (row, &place) in places.iter().enumerate() {
                let Some(cell) = place.checked_sub(batch * area).filter(|&cell| cell < area) else {
                    continue;
                };
                let values = features.row(row)[first..][..channels].chunks_exact(run);
                for (plane, values) in values.enumerate() {
                    let to = &mut part[(plane * area + cell) * run..];
                    if run == 1 { to[0] = values[0] } else { to[..run].copy_from_slice(values) }
                }
            }
        });
        Ok(())
    }
}
