//! Heights above the local ground, the usual input feature for LiDAR.

use super::{CoordinateMap, KernelMap, Region, voxel_indices};
use crate::error::ensure;
use crate::exec::{self, Executor};
use crate::segment::{self, Keys, Output, Reduction, Segments};
use crate::{Result, Rows, RowsMut, memory};

/// The distance, in columns.
const REACH: i32 = 4;

/// Each point's z less the lowest z within `distance` of it horizontally.
///
/// Distance is measured between the centres of square columns a quarter as wide, on a grid through
/// the origin. So a point's height does not depend on anything far away, such as a file's extent.
///
/// # Errors
/// If `positions` is not three wide, x or y is not finite, or `distance` is not positive.
pub fn height_above_lowest(
    positions: Rows<'_, f64>,
    distance: f64,
    exec: &dyn Executor,
) -> Result<Vec<f64>> {
    let count = positions.rows();
    positions.expect_shape("the positions", count, 3)?;
    ensure!(
        distance > 0.0 && distance.is_finite(),
        Argument,
        "the distance is {distance}, but must be positive and finite"
    );
    let column =
        |row, axis: usize| (positions.row(row)[axis] * f64::from(REACH) / distance).floor();
    // Counting columns from the first point's keeps survey coordinates inside `i32`.
    let cells = exec::fill_with(exec, 3 * count, |at| match at % 3 {
        0 => 0.0,
        axis => column(at / 3, axis - 1) - column(0, axis - 1),
    })?;
    let cells = voxel_indices(Rows::new(&cells, count, 3)?, &[1.0; 3], exec)?;
    let columns = CoordinateMap::insert(Rows::new(&cells, count, 3)?, &[1, 1], exec)?;
    let (map, len) = (&columns.map, columns.map.len());
    let keys = |index: &[u32]| Keys::new(index, len, exec);

    let z = exec::fill_with(exec, count, |row| positions.row(row)[2])?;
    let (mut own, mut near) = (memory::zeros(len)?, memory::zeros(len)?);
    let out = Output::new(RowsMut::new(&mut own, len, 1)?);
    segment::scatter(
        Rows::new(&z, count, 1)?,
        &keys(&columns.inverse)?,
        Reduction::Min,
        out,
        exec,
    )?;

    let square = (-REACH..=REACH).flat_map(|x| (-REACH..=REACH).map(move |y| [x, y]));
    let disc: Vec<_> = square.filter(|[x, y]| x * x + y * y <= REACH * REACH).collect();
    let disc = Region::explicit(Rows::new(disc.as_flattened(), disc.len(), 2)?, &[1, 1])?;
    let pairs = KernelMap::between(map, map, &disc, exec)?.pairs(exec)?;
    let around = Segments::from_edges(&keys(&pairs.sources)?, &keys(&pairs.targets)?, None, exec)?;
    let out = Output::new(RowsMut::new(&mut near, len, 1)?);
    segment::reduce(Rows::new(&own, len, 1)?, &around, Reduction::Min, out, exec)?;
    exec::fill_with(exec, count, |row| z[row] - near[columns.inverse[row] as usize])
}
