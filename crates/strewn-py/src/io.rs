//! Point-cloud files.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::prelude::*;

use crate::threads::run;

crate::exports!(read_cloud);

/// A name, a dtype, a width, and the storage of the values.
type Column<'py> = (String, &'static str, usize, Bound<'py, PyArray1<u64>>);

/// The positions, point after point, and the other columns.
#[pyfunction]
fn read_cloud(
    py: Python<'_>,
    path: PathBuf,
) -> PyResult<(Bound<'_, PyArray1<f64>>, Vec<Column<'_>>)> {
    let cloud = run(py, |exec| strewn_io::read(&path, exec))?;
    let columns = cloud.attributes.into_iter().map(|attribute| {
        let (name, dtype, width) = (attribute.name.clone(), attribute.dtype(), attribute.width());
        (name, dtype.name(), width, PyArray1::from_vec(py, attribute.into_words()))
    });
    Ok((PyArray1::from_vec(py, cloud.positions.into_flattened()), columns.collect()))
}
