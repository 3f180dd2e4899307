//! Grids, filter bases, psi and convolution on the sphere.

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strewn::sphere::{
    self, Basis, Direction, Fields, FieldsMut, Filter, Grid, PsiIndices, Shape, Stencil, Taps,
};
use strewn::{Element, memory};

use crate::arrays::{Array, Indices, Output, indices, with_stored_float};
use crate::errors::Raise;
use crate::threads::run;

crate::exports::exports!(
    psi_footprint, sample_psi, preprocess_psi, psi_taps, sphere_convolve, sphere_weight_gradient,
    sphere_convolve_and_weight_gradient;
    SphereGrid, SphereBasis
);

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

fn shape(pair: (usize, usize)) -> Shape {
    let (latitudes, longitudes) = pair;
    Shape { latitudes, longitudes }
}

fn direction(transposed: bool) -> Direction {
    if transposed { Direction::Transposed } else { Direction::Forward }
}

#[pyclass(frozen, module = "strewn._native")]
struct SphereGrid(Grid);

#[pymethods]
impl SphereGrid {
    #[new]
    fn new(py: Python<'_>, name: &str, size: (usize, usize)) -> PyResult<Self> {
        run(py, |exec| Grid::new(name.parse()?, shape(size), exec).map(Self))
    }

    #[getter]
    fn colatitudes<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        PyArray1::from_slice(py, self.0.colatitudes())
    }

    #[getter]
    fn weights<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        PyArray1::from_slice(py, self.0.weights())
    }

    #[getter]
    fn spacing(&self) -> Option<f64> {
        self.0.spacing()
    }
}

#[pyclass(frozen, module = "strewn._native")]
struct SphereBasis {
    basis: Basis,
    arguments: (String, usize, usize),
}

#[pymethods]
impl SphereBasis {
    #[new]
    fn new(py: Python<'_>, family: String, a: usize, b: usize) -> PyResult<Self> {
        let basis = run(py, |_| match family.as_str() {
            "piecewise linear" => Basis::piecewise_linear(a, b),
            "harmonic" => Basis::harmonic(a, b),
            "morlet" => Basis::morlet(a, b),
            "zernike" => Basis::zernike(a),
            "fourier-bessel" => Basis::fourier_bessel(a, b),
            other => Err(strewn::Error::Argument(format!("unknown basis '{other}'"))),
        })?;
        Ok(Self { basis, arguments: (family, a, b) })
    }

    fn __getnewargs__(&self) -> (String, usize, usize) {
        self.arguments.clone()
    }

    #[getter]
    fn isotropic(&self) -> Vec<bool> {
        self.basis.isotropic().to_vec()
    }

    #[getter]
    fn divisors<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        PyArray1::from_slice(py, self.basis.divisors())
    }

    fn norms<'py>(&self, py: Python<'py>, radii: usize, angles: usize) -> Vector<'py, f64> {
        PyArray1::from_vec(py, py.detach(|| self.basis.norms(radii, angles)))
    }

    /// Each function's value at each point of the unit disc, and whether its support holds the point.
    fn evaluate<'py>(
        &self,
        radii: Array<'py>,
        angles: Array<'py>,
    ) -> PyResult<(Vector<'py, f64>, Vector<'py, u8>)> {
        let py = radii.py();
        let radii = radii.values::<f64>()?;
        let angles = angles.values::<f64>()?;
        let (values, support) = run(py, |_| -> strewn::Result<_> {
            let size = self.basis.size();
            let points = radii.len();
            let mut scratch = Vec::new();
            let mut values = memory::zero_rows(size, points)?;
            let mut support = memory::zero_rows(size, points)?;
            for (point, (&radius, &angle)) in radii.iter().zip(angles).enumerate() {
                self.basis.evaluate(radius, angle, &mut scratch, |function, value| {
                    let at = function * points + point;
                    (values[at], support[at]) = (value, 1);
                });
            }
            Ok((values, support))
        })?;
        Ok((PyArray1::from_vec(py, values), PyArray1::from_vec(py, support)))
    }
}

/// The basis, the cutoff, the normalisation mode, whether the layer is transposed, and its two grids.
#[derive(FromPyObject)]
struct FilterArguments<'py>(
    Bound<'py, SphereBasis>,
    f64,
    String,
    bool,
    Bound<'py, SphereGrid>,
    Bound<'py, SphereGrid>,
);

impl FilterArguments<'_> {
    fn filter(&self) -> PyResult<Filter<'_>> {
        let Self(basis, cutoff, mode, transposed, input, output) = self;
        Ok(Filter {
            basis: &basis.get().basis,
            cutoff: *cutoff,
            normalization: mode.parse().map_err(Raise::raise)?,
            direction: direction(*transposed),
            input: &input.get().0,
            output: &output.get().0,
        })
    }
}

#[pyfunction]
fn psi_footprint(py: Python<'_>, filter: FilterArguments<'_>) -> PyResult<u128> {
    let filter = filter.filter()?;
    run(py, |_| filter.footprint())
}

#[pyfunction]
fn sample_psi<'py>(
    py: Python<'py>,
    filter: FilterArguments<'_>,
) -> PyResult<([Vector<'py, i64>; 3], Vector<'py, f64>)> {
    let filter = filter.filter()?;
    let psi = run(py, |exec| filter.sample(exec))?;
    let indices = [psi.functions, psi.rows, psi.columns].map(|all| PyArray1::from_vec(py, all));
    Ok((indices, PyArray1::from_vec(py, psi.values)))
}

#[pyfunction]
fn preprocess_psi<'py>(
    py: Python<'py>,
    size: usize,
    latitudes: usize,
    mut psi: [Output<'_>; 3],
    mut values: Output<'_>,
) -> PyResult<Vector<'py, i64>> {
    let [functions, rows, columns] = &mut psi;
    let psi = [functions.values()?, rows.values()?, columns.values()?];
    let runs = with_stored_float!(values.0.dtype, T => {
        let values = values.values::<T>()?;
        run(py, |exec| sphere::preprocess_psi(size, latitudes, psi, values, exec))
    })?;
    Ok(PyArray1::from_vec(py, runs))
}

#[pyfunction]
fn psi_taps<'py>(
    py: Python<'py>,
    psi: [Array<'_>; 3],
    size: usize,
    input: (usize, usize),
    output: (usize, usize),
    transposed: bool,
) -> PyResult<[Indices<'py>; 3]> {
    let [functions, rows, columns] = &psi;
    let psi = PsiIndices {
        functions: functions.values()?,
        rows: rows.values()?,
        columns: columns.values()?,
    };
    let input = shape(input);
    let output = shape(output);
    let direction = direction(transposed);
    let taps = run(py, |exec| Taps::new(psi, size, input, output, direction, exec))?;
    Ok([taps.starts, taps.sources, taps.entries].map(|all| indices(py, all)))
}

/// Psi's values, and the three arrays of its taps in one direction.
#[derive(FromPyObject)]
struct Plan<'py>(Array<'py>, Array<'py>, Array<'py>, Array<'py>);

impl Plan<'_> {
    fn borrow(&self) -> PyResult<(Taps<&[u32]>, &[f64])> {
        let Self(values, starts, sources, entries) = self;
        let taps = Taps {
            starts: starts.values()?,
            sources: sources.values()?,
            entries: entries.values()?,
        };
        Ok((taps, values.values()?))
    }
}

/// The batch size, the number of channels and the grid.
fn extent(array: &Array<'_>) -> PyResult<(usize, usize, Shape)> {
    match *array.shape() {
        [batch, channels, latitudes, longitudes] => {
            Ok((batch, channels, shape((latitudes, longitudes))))
        }
        ref other => Err(PyValueError::new_err(format!("shape {other:?} is not that of fields"))),
    }
}

fn fields<'a, E: Element>(array: &'a Array<'_>) -> PyResult<(Fields<'a, E>, Shape)> {
    let (batch, channels, shape) = extent(array)?;
    Ok((Fields::new(array.values()?, batch, channels, shape).map_err(Raise::raise)?, shape))
}

fn basis_size(weights: &Array<'_>) -> usize {
    weights.shape().last().copied().unwrap_or(0)
}

#[pyfunction]
fn sphere_convolve(
    input: Array<'_>,
    weights: Array<'_>,
    bias: Option<Array<'_>>,
    groups: usize,
    plan: Plan<'_>,
    mut out: Output<'_>,
) -> PyResult<()> {
    let py = input.py();
    let size = basis_size(&weights);
    let (taps, values) = plan.borrow()?;
    let (batch, channels, to) = extent(&out.0)?;
    with_stored_float!(input.dtype, E => {
        let (input, from) = fields::<E>(&input)?;
        let weights = weights.values()?;
        let out = out.values()?;
        let bias = bias.as_ref().map(Array::values).transpose()?;
        run(py, |exec| {
            let stencil = Stencil::new(taps, values, size, from, to, exec)?;
            let out = FieldsMut::new(out, batch, channels, to)?;
            sphere::convolve(input, weights, bias, groups, &stencil, out, exec)
        })
    })
}

#[pyfunction]
fn sphere_weight_gradient(
    input: Array<'_>,
    gradient: Array<'_>,
    groups: usize,
    plan: Plan<'_>,
    mut out: Output<'_>,
) -> PyResult<()> {
    let py = input.py();
    let size = basis_size(&out.0);
    let (taps, values) = plan.borrow()?;
    with_stored_float!(input.dtype, E => {
        let (input, from) = fields::<E>(&input)?;
        let (gradient, to) = fields(&gradient)?;
        let out = out.values()?;
        run(py, |exec| {
            let stencil = Stencil::new(taps, values, size, from, to, exec)?;
            sphere::weight_gradient(input, gradient, groups, &stencil, out, exec)
        })
    })
}

#[pyfunction]
fn sphere_convolve_and_weight_gradient(
    input: Array<'_>,
    weights: Array<'_>,
    gradient: Array<'_>,
    groups: usize,
    plan: Plan<'_>,
    mut out: Output<'_>,
    mut of_weights: Output<'_>,
) -> PyResult<()> {
    let py = input.py();
    let size = basis_size(&weights);
    let (taps, values) = plan.borrow()?;
    let (batch, channels, to) = extent(&out.0)?;
    with_stored_float!(input.dtype, E => {
        let (input, from) = fields::<E>(&input)?;
        let (gradient, _) = fields(&gradient)?;
        let weights = weights.values()?;
        let out = out.values()?;
        let of_weights = of_weights.values()?;
        run(py, |exec| {
            let stencil = &Stencil::new(taps, values, size, from, to, exec)?;
            let out = FieldsMut::new(out, batch, channels, to)?;
            sphere::convolve_and_weight_gradient(input, weights, gradient, groups, stencil, out, of_weights, exec)
        })
    })
}
