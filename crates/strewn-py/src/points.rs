//! Neighbours, sampling, grids and curves.

use numpy::PyArray1;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use strewn::points::{self, Curve, Index};
use strewn::{DType, memory, segment};

use crate::arrays::{Array, Output, with_stored_float};
use crate::errors::Raise;
use crate::threads::run;

crate::exports::exports!(curve_codes, grid_clusters; Bounds, PointIndex);

type Numbers<'py> = Bound<'py, PyArray1<i64>>;

/// Checked bounds of clouds or windows.
#[pyclass(frozen, module = "strewn._native")]
pub(crate) struct Bounds(pub(crate) segment::Bounds);

#[pymethods]
impl Bounds {
    #[new]
    fn new(name: &str, pointers: Array<'_>, rows: usize) -> PyResult<Self> {
        segment::Bounds::new(name, pointers.values()?, rows).map(Self).map_err(Raise::raise)
    }
}

enum Trees {
    Single(Index<f32>),
    Double(Index<f64>),
}

/// Evaluates an expression with each name bound to its index, all of one type.
macro_rules! with_indices {
    ($($name:ident = $given:expr),+ => $work:expr) => {
        match ($(&$given.0,)+) {
            ($(Trees::Single($name),)+) => $work,
            ($(Trees::Double($name),)+) => $work,
            #[allow(unreachable_patterns)]
            _ => Err(PyTypeError::new_err("the points and the queries differ in type")),
        }
    };
}

#[pyclass(frozen, module = "strewn._native")]
struct PointIndex(Trees);

#[pymethods]
impl PointIndex {
    #[new]
    fn new(py: Python<'_>, points: Array<'_>, clouds: &Bounds) -> PyResult<Self> {
        let clouds = clouds.0.clone();
        Ok(Self(if points.dtype == DType::F64 {
            let points = points.rows()?;
            Trees::Double(run(py, |exec| Index::new(points, clouds, exec))?)
        } else {
            let points = points.rows()?;
            Trees::Single(run(py, |exec| Index::new(points, clouds, exec))?)
        }))
    }

    fn nearest(
        &self,
        py: Python<'_>,
        queries: &Self,
        mut rows: Output<'_>,
        mut distances: Output<'_>,
    ) -> PyResult<()> {
        with_indices!(points = self, queries = queries => {
            let rows = rows.rows()?;
            let distances = distances.rows()?;
            run(py, |exec| points.nearest(queries, rows, distances, exec))
        })
    }

    /// The rows, in the vector that `allocate(length)` gives, and their bounds.
    fn within<'py>(
        &self,
        queries: &Self,
        radius: f64,
        limit: Option<usize>,
        allocate: Bound<'py, PyAny>,
    ) -> PyResult<(Bound<'py, PyAny>, Numbers<'py>)> {
        let py = allocate.py();
        with_indices!(points = self, queries = queries => {
            let found = run(py, |exec| points.within(queries, radius, limit, exec))?;
            let rows = allocate.call1((found.pairs(),))?;
            let mut out: Output<'_> = rows.extract()?;
            let out = out.values()?;
            run(py, |exec| found.write(out, exec))?;
            Ok((rows.clone(), PyArray1::from_vec(py, memory::copied(found.bounds()).map_err(Raise::raise)?)))
        })
    }

    fn farthest(
        &self,
        py: Python<'_>,
        counts: Vec<usize>,
        starts: Vec<usize>,
        mut out: Output<'_>,
    ) -> PyResult<()> {
        let out = out.values()?;
        with_indices!(points = self => run(py, |exec| points.farthest(&counts, &starts, out, exec)))
    }
}

#[pyfunction]
fn curve_codes(
    cells: Array<'_>,
    is_hilbert: bool,
    swapped: bool,
    depth: u32,
    batch: Option<Array<'_>>,
    mut out: Output<'_>,
) -> PyResult<()> {
    let curve = if is_hilbert { Curve::Hilbert { swapped } } else { Curve::Z { swapped } };
    let py = cells.py();
    let batch = batch.as_ref().map(Array::values).transpose()?;
    let out = out.values()?;
    if cells.dtype == DType::I32 {
        let cells = cells.rows::<i32>()?;
        return run(py, |exec| points::curve_codes(cells, curve, depth, batch, out, exec));
    }
    let cells = cells.rows::<i64>()?;
    run(py, |exec| points::curve_codes(cells, curve, depth, batch, out, exec))
}

/// The rows of `grid` are the cells' size, the start and the end.
#[pyfunction]
fn grid_clusters(
    py: Python<'_>,
    points: Array<'_>,
    grid: Array<'_>,
    mut out: Output<'_>,
) -> PyResult<()> {
    with_stored_float!(points.dtype, S => {
        let points = points.rows::<S>()?;
        let grid = grid.three_rows()?;
        let out = out.values()?;
        run(py, |exec| points::grid_clusters(points, grid, out, exec))
    })
}
