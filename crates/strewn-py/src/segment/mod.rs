//! Reductions over groups: along edges between rows, and along an axis of any array.

mod axis;
mod edges;
mod integers;

use pyo3::prelude::*;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    axis::register(module)?;
    edges::register(module)
}
