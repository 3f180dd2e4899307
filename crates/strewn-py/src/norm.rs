//! The steps of batch normalisation. A map of each channel is three rows: mean, scale and shift.

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strewn::norm::{self, Affine, Gate, Moments};
use strewn::{Element, Float};

use crate::arrays::{Array, Output, with_features, with_float, with_stored_float};
use crate::threads::run;

crate::exports::exports!(
    channel_map,
    moments,
    column_sums,
    normalize,
    gradient_sums,
    input_gradient
);

type Sums<'py> = PyResult<Bound<'py, PyArray1<f64>>>;

fn affine<'a, T: Element>(map: &'a Array<'_>) -> PyResult<Affine<'a, T>> {
    map.three_rows().map(|[mean, scale, shift]| Affine { mean, scale, shift })
}

/// Writes a norm's map, which is computed in `f64` from vectors of any float type.
#[pyfunction]
fn channel_map(
    mean: Array<'_>,
    variance: Array<'_>,
    weight: Option<Array<'_>>,
    bias: Option<Array<'_>>,
    eps: f64,
    mut out: Output<'_>,
) -> PyResult<()> {
    let width = out.0.shape().last().copied().unwrap_or(0);
    let read = |vector: Option<&Array<'_>>, absent: f64| {
        let Some(vector) = vector else { return Ok(vec![absent; width]) };
        with_stored_float!(vector.dtype, V => match vector.values::<V>()? {
            values if values.len() == width => Ok(values.iter().map(|&value| Element::to_f64(value)).collect()),
            values => Err(PyValueError::new_err(format!("a norm of {width} channels has a vector of {}", values.len()))),
        })
    };
    let mean = read(Some(&mean), 0.0)?;
    let variance = read(Some(&variance), 1.0)?;
    let weight = read(weight.as_ref(), 1.0)?;
    let bias = read(bias.as_ref(), 0.0)?;
    let scale = variance
        .iter()
        .zip(weight)
        .map(|(variance, weight)| (variance + eps).sqrt().recip() * weight);
    let values = mean.into_iter().chain(scale).chain(bias);
    with_float!(out.0, T => out.values()?.iter_mut().zip(values).for_each(|(to, value)| *to = T::from_f64(value)));
    Ok(())
}

/// The means, and then the sums of squared deviations.
#[pyfunction]
fn moments<'py>(py: Python<'py>, input: Array<'_>) -> Sums<'py> {
    let moments = with_features!(input, S, T => {
        let input = input.rows::<S>()?;
        run(py, |exec| Moments::of(input, exec))?
    });
    Ok(PyArray1::from_vec(py, [moments.mean, moments.squares].concat()))
}

#[pyfunction]
fn column_sums<'py>(py: Python<'py>, input: Array<'_>) -> Sums<'py> {
    with_features!(input, S, T => {
        let input = input.rows::<S>()?;
        Ok(PyArray1::from_vec(py, run(py, |exec| norm::column_sums(input, exec))?))
    })
}

#[pyfunction]
fn normalize(
    input: Array<'_>,
    map: Array<'_>,
    residual: Option<Array<'_>>,
    relu: bool,
    mut out: Output<'_>,
) -> PyResult<()> {
    with_features!(input, S, T => {
        let rows = input.rows::<S>()?;
        let map = affine::<T>(&map)?;
        let out = out.rows()?;
        let residual = residual.as_ref().map(Array::rows).transpose()?;
        run(input.py(), |exec| norm::normalize(rows, map, residual, relu, out, exec))
    })
}

/// With `relu`, only where `map` of the input is positive; with `gated`, only where its first is,
/// and what gets through is written to its second.
#[pyfunction]
fn gradient_sums<'py>(
    input: Array<'py>,
    gradient: Array<'_>,
    map: Array<'_>,
    relu: bool,
    mut gated: Option<(Array<'_>, Output<'_>)>,
) -> Sums<'py> {
    with_features!(input, S, T => {
        let rows = input.rows::<S>()?;
        let gradient = gradient.rows()?;
        let map = affine::<T>(&map)?;
        let (gate, passed) = match &mut gated {
            Some((output, passed)) => (Gate::Output(output.rows()?), Some(passed.rows()?)),
            None => (if relu { Gate::Norm(map) } else { Gate::Open }, None),
        };
        let sums = run(input.py(), |exec| norm::gradient_sums(rows, gradient, map.mean, gate, passed, exec))?;
        Ok(PyArray1::from_vec(input.py(), sums))
    })
}

/// `gradient` times the scale of `map`, plus `slopes` of the input.
#[pyfunction]
fn input_gradient(
    input: Array<'_>,
    gradient: Array<'_>,
    map: Array<'_>,
    slopes: Array<'_>,
    relu: bool,
    mut out: Output<'_>,
) -> PyResult<()> {
    with_features!(input, S, T => {
        let rows = input.rows::<S>()?;
        let gradient = gradient.rows()?;
        let out = out.rows()?;
        let map = affine::<T>(&map)?;
        let slopes = affine(&slopes)?;
        let gate = if relu { Gate::Norm(map) } else { Gate::Open };
        run(input.py(), |exec| norm::input_gradient(rows, gradient, map.scale, slopes, gate, out, exec))
    })
}
