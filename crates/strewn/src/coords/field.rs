//! Continuous coordinates.

use super::tables::build_rows;
use super::{check_dimension, check_per_axis};
use crate::error::ensure;
use crate::exec::Executor;
use crate::{Error, Float, Result, Rows};

/// The cell of each point on a grid of spacing `tensor_stride`: each axis rounded down to a
/// multiple of its stride, and the batch column to the nearest integer.
///
/// # Errors
/// If the dimension or stride is invalid, or a coordinate is not finite or overflows `i32`.
pub fn quantize<T: Float>(
    points: Rows<'_, T>,
    tensor_stride: &[i32],
    exec: &dyn Executor,
) -> Result<Vec<i32>> {
    let dimension = points.width().saturating_sub(1);
    check_dimension(dimension)?;
    check_per_axis("tensor stride", tensor_stride, dimension, 1)?;
    build_rows(
        exec,
        points.rows(),
        points.width(),
        #[inline(always)]
        |row, cell| {
            let point = &points.row(row)[..cell.len()];
            cell[0] = floor(point[0].to_f64() + 0.5).ok_or_else(|| no_cell(row, 0, point[0]))?;
            for (column, &size) in (1..).zip(&tensor_stride[..cell.len() - 1]) {
                let unit = floor(point[column].to_f64());
                let coarse = |unit: i32| unit.checked_sub(unit.rem_euclid(size));
                let found = if size == 1 { unit } else { unit.and_then(coarse) };
                cell[column] = found.ok_or_else(|| no_cell(row, column, point[column]))?;
            }
            Ok(())
        },
    )
}

/// The index of the voxel that holds each point: `floor(point / size)` in the points' own
/// precision, with one size for each column. There is no batch column.
///
/// # Errors
/// If a size is not positive and finite, or an index is not finite or overflows `i32`.
pub fn voxel_indices<T: Float>(
    points: Rows<'_, T>,
    size: &[T],
    exec: &dyn Executor,
) -> Result<Vec<i32>> {
    ensure!(
        size.len() == points.width(),
        Shape,
        "there are {} voxel sizes, but the points have {} columns",
        size.len(),
        points.width()
    );
    ensure!(
        size.iter().all(|&side| side > T::ZERO && side < T::TOP),
        Argument,
        "the voxel size is {size:?}, but must be positive and finite"
    );
    build_rows(exec, points.rows(), points.width(), |row, cell| {
        for (column, (&value, &side)) in points.row(row).iter().zip(size).enumerate() {
            let index = floor((value / side).to_f64());
            cell[column] = index.ok_or_else(|| no_cell(row, column, value))?;
        }
        Ok(())
    })
}

/// `f64::floor` is a library call on baseline x86-64; a truncation and a comparison are not.
#[inline(always)]
fn floor(value: f64) -> Option<i32> {
    (value >= f64::from(i32::MIN) && value < -f64::from(i32::MIN)).then(|| {
        // SAFETY: the value is in range. A saturating cast would test that again.
        let truncated: i32 = unsafe { value.to_int_unchecked() };
        truncated - i32::from(f64::from(truncated) > value)
    })
}

#[cold]
fn no_cell<T: Float>(row: usize, column: usize, value: T) -> Error {
    let place = format!("coordinates[{row}, {column}] is {value}");
    if value.to_f64().is_finite() {
        Error::Overflow(format!("{place}, whose voxel overflows int32"))
    } else {
        Error::Argument(format!("{place}, but coordinates must be finite"))
    }
}
