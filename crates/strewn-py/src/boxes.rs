//! Rotated boxes, given as float64 rows of seven.

use pyo3::prelude::*;
use strewn::boxes::{Boxes, Measure, Space};

use crate::arrays::{Array, Indices, Output, indices, with_float};
use crate::threads::run;

crate::exports::exports!(compare_boxes, suppress_boxes, points_in_boxes, first_boxes);

fn space(has_height: bool) -> Space {
    if has_height { Space::Volume } else { Space::Plane }
}

/// A matrix `out` gets every pair, and a vector those of equal rows.
#[pyfunction]
fn compare_boxes(
    py: Python<'_>,
    boxes: Array<'_>,
    others: Array<'_>,
    has_height: bool,
    is_iou: bool,
    mut out: Output<'_>,
) -> PyResult<()> {
    let measure = if is_iou { Measure::Iou } else { Measure::Overlap };
    let boxes = boxes.rows()?;
    let others = others.rows()?;
    let ready = |rows| Boxes::new(rows, space(has_height));
    with_float!(out.0, T => if out.0.shape().len() == 1 {
        let out = out.values::<T>()?;
        run(py, |exec| ready(boxes)?.compare_pairs(&ready(others)?, measure, out, exec))
    } else {
        let out = out.rows::<T>()?;
        run(py, |exec| ready(boxes)?.compare_all(&ready(others)?, measure, out, exec))
    })
}

#[pyfunction]
fn suppress_boxes(boxes: Array<'_>, has_height: bool, threshold: f64) -> PyResult<Indices<'_>> {
    let rows = boxes.rows()?;
    let kept = run(boxes.py(), |_| Boxes::new(rows, space(has_height))?.suppress(threshold))?;
    Ok(indices(boxes.py(), kept))
}

#[pyfunction]
fn points_in_boxes(
    py: Python<'_>,
    points: Array<'_>,
    boxes: Array<'_>,
    margin: f64,
    mut out: Output<'_>,
) -> PyResult<()> {
    let points = points.rows()?;
    let boxes = boxes.rows()?;
    let out = out.rows()?;
    run(py, |exec| Boxes::new(boxes, Space::Volume)?.contain(points, margin, out, exec))
}

#[pyfunction]
fn first_boxes(
    py: Python<'_>,
    points: Array<'_>,
    boxes: Array<'_>,
    margin: f64,
    mut out: Output<'_>,
) -> PyResult<()> {
    let points = points.rows()?;
    let boxes = boxes.rows()?;
    let out = out.values()?;
    run(py, |exec| Boxes::new(boxes, Space::Volume)?.first_containing(points, margin, out, exec))
}
