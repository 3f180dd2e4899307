//! What training the ready model needs: simulated scans, and the terrain's features.

use std::sync::Arc;

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strewn_survey::simulate::{self, Settings};
use strewn_survey::terrain::{ATTRIBUTES, Cell, Cells, FEATURES, Returns, Surface};

use crate::arrays::{Array, Indices, indices};
use crate::errors::parse;
use crate::threads::run;

crate::exports::exports!(simulate_scan; Terrain);

type Values<'py, T> = Bound<'py, PyArray1<T>>;
/// Positions, classes, return numbers, counts of returns and intensities.
type Scan<'py> =
    (Values<'py, f64>, Values<'py, u8>, Values<'py, u8>, Values<'py, u8>, Values<'py, u16>);

#[pyfunction]
fn simulate_scan<'py>(
    py: Python<'py>,
    seed: u64,
    side: f64,
    density: f64,
    landscape: Option<&str>,
    flaws: bool,
) -> PyResult<Scan<'py>> {
    let settings = Settings { seed, side, density, landscape: parse(landscape)?, flaws };
    let scan = run(py, |_| simulate::simulate(&settings))?;
    Ok((
        PyArray1::from_vec(py, scan.positions.into_flattened()),
        PyArray1::from_vec(py, scan.classes),
        PyArray1::from_vec(py, scan.return_numbers),
        PyArray1::from_vec(py, scan.return_counts),
        PyArray1::from_vec(py, scan.intensities),
    ))
}

/// A cloud with its cells.
#[pyclass(module = "strewn._native", frozen)]
struct Terrain {
    positions: Vec<[f64; 3]>,
    returns: Vec<Returns>,
    cells: Arc<Cells>,
}

#[pymethods]
impl Terrain {
    #[classattr]
    const FEATURES: usize = FEATURES;
    #[classattr]
    const ATTRIBUTES: [&'static str; ATTRIBUTES.len()] = ATTRIBUTES;

    #[new]
    fn new(positions: Array<'_>, numbers: Array<'_>, counts: Array<'_>) -> PyResult<Self> {
        let py = positions.py();
        let positions = positions.values::<f64>()?.as_chunks().0.to_vec();
        let returns = numbers.values::<u8>()?.iter().zip(counts.values::<u8>()?);
        let returns: Vec<_> = returns.map(|(&n, &of)| Returns::new(n.into(), of.into())).collect();
        if returns.len() != positions.len()
            || !positions.as_flattened().iter().all(|x| x.is_finite())
        {
            return Err(PyValueError::new_err(
                "each point needs a finite position and its returns",
            ));
        }
        let points = positions.iter().zip(&returns).map(|(&at, &returns)| Cell::of(at, returns));
        let cells = Arc::new(run(py, |exec| Cells::new(points, exec))?);
        Ok(Self { positions, returns, cells })
    }

    /// Each occupied cell's column and row, its features, and the row of its lowest point.
    fn cells<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Values<'py, i64>, Values<'py, f32>, Indices<'py>)> {
        Ok((
            PyArray1::from_vec(py, self.cells.indices().into_flattened()),
            PyArray1::from_vec(py, run(py, |exec| self.cells.features(exec))?),
            indices(py, run(py, |_| self.cells.lowest_rows(&self.positions))?),
        ))
    }

    /// For some rows, given each cell's chance of ground: the heights above the terrain, whether
    /// they are noise, and the attributes.
    fn describe<'py>(
        &self,
        chances: Array<'py>,
        rows: Array<'py>,
    ) -> PyResult<(Values<'py, f32>, Values<'py, bool>, Values<'py, f32>)> {
        let py = chances.py();
        let chances = chances.values::<f32>()?;
        let surface = run(py, |exec| Surface::new(Arc::clone(&self.cells), chances, exec))?;
        let mut heights = Vec::new();
        let mut noise = Vec::new();
        let mut attributes = Vec::new();
        for &row in rows.values::<u32>()? {
            let missing = || PyValueError::new_err(format!("there is no row {row}"));
            let position = *self.positions.get(row as usize).ok_or_else(missing)?;
            let point = surface.describe(position, self.returns[row as usize]);
            heights.push(point.height);
            noise.push(point.noise.is_some());
            attributes.extend(point.attributes);
        }
        Ok((
            PyArray1::from_vec(py, heights),
            PyArray1::from_vec(py, noise),
            PyArray1::from_vec(py, attributes),
        ))
    }
}
