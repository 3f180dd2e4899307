//! The steps of batch normalisation.

use numpy::PyArray1;
use pyo3::prelude::*;
use strewn::Element;
use strewn::norm::{self, Affine, Moments};

use crate::arrays::{Array, Output, with_float};
use crate::threads::run;

crate::exports!(moments, column_sums, normalize, gradient_sums, input_gradient);

type Sums<'py> = PyResult<Bound<'py, PyArray1<f64>>>;

fn affine<'a, T: Element>([mean, scale, shift]: &'a [Array<'_>; 3]) -> PyResult<Affine<'a, T>> {
    Ok(Affine { mean: mean.values()?, scale: scale.values()?, shift: shift.values()? })
}

/// The means, and then the sums of squared deviations.
#[pyfunction]
fn moments<'py>(py: Python<'py>, input: Array<'_>) -> Sums<'py> {
    let moments = with_float!(input, T => {
        let input = input.rows::<T>()?;
        run(py, |exec| Moments::of(input, exec))?
    });
    Ok(PyArray1::from_vec(py, [moments.mean, moments.squares].concat()))
}

#[pyfunction]
fn column_sums<'py>(py: Python<'py>, input: Array<'_>) -> Sums<'py> {
    with_float!(input, T => {
        let input = input.rows::<T>()?;
        Ok(PyArray1::from_vec(py, run(py, |exec| norm::column_sums(input, exec))?))
    })
}

#[pyfunction]
fn normalize(
    py: Python<'_>,
    input: Array<'_>,
    map: [Array<'_>; 3],
    mut out: Output<'_>,
) -> PyResult<()> {
    with_float!(input, T => {
        let (input, map, out) = (input.rows::<T>()?, affine(&map)?, out.rows()?);
        run(py, |exec| norm::normalize(input, map, out, exec))
    })
}

#[pyfunction]
fn gradient_sums<'py>(
    py: Python<'py>,
    input: Array<'_>,
    gradient: Array<'_>,
    mean: Array<'_>,
) -> Sums<'py> {
    with_float!(input, T => {
        let (input, gradient, mean) = (input.rows::<T>()?, gradient.rows()?, mean.values()?);
        Ok(PyArray1::from_vec(py, run(py, |exec| norm::gradient_sums(input, gradient, mean, exec))?))
    })
}

#[pyfunction]
fn input_gradient(
    py: Python<'_>,
    input: Array<'_>,
    gradient: Array<'_>,
    gain: Array<'_>,
    map: [Array<'_>; 3],
    mut out: Output<'_>,
) -> PyResult<()> {
    with_float!(input, T => {
        let (input, gradient, gain) = (input.rows::<T>()?, gradient.rows()?, gain.values()?);
        let (map, out) = (affine(&map)?, out.rows()?);
        run(py, |exec| norm::input_gradient(input, gradient, gain, map, out, exec))
    })
}
