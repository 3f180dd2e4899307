//! The cells of a regular grid, numbered.

use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::{Element, Float, Rows};

/// Numbers each point's cell, `trunc((point - start) / size)` in the points' type, with the first axis
/// fastest. An axis has as many cells as reach `end`. A point outside gets what that formula gives.
///
/// # Errors
/// If the axes disagree, a size is not positive, a value is not finite, or a number passes 63 bits.
pub fn grid_clusters<S: Element<Wide: Float>>(
    points: Rows<'_, S>,
    [size, start, end]: [&[S]; 3],
    out: &mut [i64],
    exec: &dyn Executor,
) -> Result<()> {
    let axes = points.width();
    points.expect_shape("the matrix of points", out.len(), axes)?;
    for (name, values) in [("size", size), ("start", start), ("end", end)] {
        let given = values.len();
        ensure!(given == axes, Shape, "the points have {axes} coordinates, but {name} has {given}");
    }
    let is_positive = size.iter().all(|side| side.to_f64() > 0.0);
    ensure!(is_positive, Argument, "the size is {size:?}, but must be positive");
    let cell = |value: S, axis: usize| {
        let offset = S::narrow(value.widen() - start[axis].widen());
        let cell = S::narrow(offset.widen() / size[axis].widen()).to_f64();
        (cell.abs() < i64::MAX as f64).then_some(cell as i64)
    };
    let mut strides = vec![1i64];
    for axis in 0..axes {
        let cells = cell(end[axis], axis).and_then(|last| (last + 1).checked_mul(strides[axis]));
        let is_finite = (end[axis].to_f64() - start[axis].to_f64()).is_finite();
        ensure!(
            is_finite,
            Argument,
            "the grid runs from {start:?} to {end:?}, which must be finite"
        );
        ensure!(
            cells.is_some(),
            Overflow,
            "cells of {size:?} from {start:?} to {end:?} are too many to number in 63 bits"
        );
        strides.extend(cells);
    }
    let chunks = Chunks::by_cost(out.len(), 4 * axes);
    let out = SharedMut::new(out);
    exec::try_map(exec, chunks.count(), |chunk| {
        let rows = chunks.range(chunk);
        // SAFETY: chunks do not overlap.
        for (out, row) in unsafe { out.part(rows.start, rows.len()) }.iter_mut().zip(rows) {
            let point = points.row(row);
            let number = (0..axes).try_fold(0i64, |number, axis| {
                number.checked_add(cell(point[axis], axis)?.checked_mul(strides[axis])?)
            });
            ensure!(number.is_some(), Argument, "point {row} is {point:?}, which is in no cell");
            *out = number.unwrap_or_default();
        }
        Ok(())
    })?;
    Ok(())
}
