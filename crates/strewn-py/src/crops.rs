//! The data of a training run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strewn_survey::{Area, Confusion, Inputs, Options, Truth, Units};

use crate::arrays::{Array, Indices};
use crate::errors::{Raise, parse};
use crate::io::Reading;
use crate::signals::watched;
use crate::threads::run;

crate::exports::exports!(find_inputs, parse_unit, score_classes, training_loss; Crops);

type Doubles<'py> = Bound<'py, PyArray1<f64>>;
/// A file's area, its bounds, the points of each code, each attribute's highest value, and warnings.
type FileSummary = (f64, Area, BTreeMap<u16, u64>, Vec<(String, f64)>, Vec<String>);
/// Positions, codes or -1, and attributes.
type Crop<'py> = (Doubles<'py>, Indices<'py>, Vec<(String, Bound<'py, PyAny>)>);

#[pyclass(module = "strewn._native")]
struct Crops(strewn_survey::Crops);

#[pymethods]
impl Crops {
    #[new]
    #[pyo3(signature = (attributes, codes, units, ignore, bin, attribute = "classification"))]
    fn new(
        attributes: Vec<String>,
        codes: Vec<u16>,
        units: Option<&str>,
        ignore: Vec<u16>,
        bin: f64,
        attribute: &str,
    ) -> PyResult<Self> {
        let mut options = Options::default();
        options.units = parse(units)?;
        options.ignore = ignore;
        Ok(Self(strewn_survey::Crops::new(&attributes, &codes, attribute, &options, bin)))
    }

    fn set_terrain(&mut self, py: Python<'_>, contents: &[u8]) -> PyResult<()> {
        run(py, |exec| self.0.set_terrain(strewn_model::Model::from_bytes(contents, exec)?))
    }

    fn add(&mut self, py: Python<'_>, path: PathBuf, read: Reading) -> PyResult<FileSummary> {
        let read = read.options()?;
        let (found, warnings) =
            watched(py, |observer, exec| self.0.add(&path, &read, observer, exec))?;
        Ok((found.area, found.bounds, found.counts, found.highest, warnings))
    }

    /// Each anchor's x and y, file and code.
    fn anchors<'py>(&self, py: Python<'py>) -> (Doubles<'py>, Indices<'py>, Indices<'py>) {
        let anchors = self.0.anchors();
        (
            PyArray1::from_iter(py, anchors.iter().flat_map(|anchor| anchor.place)),
            PyArray1::from_iter(py, anchors.iter().map(|anchor| anchor.file as i32)),
            PyArray1::from_iter(py, anchors.iter().map(|anchor| anchor.code.into())),
        )
    }

    fn within<'py>(&mut self, py: Python<'py>, file: usize, area: Area) -> PyResult<Crop<'py>> {
        let (points, codes) = run(py, |exec| self.0.within(file, &area, exec))?;
        let attributes = points.attributes.into_iter();
        let attributes = attributes.map(|(name, all)| (name, all.into_pyarray(py).into_any()));
        let features = points.features.into_iter();
        let features = features.map(|(name, all)| (name, all.into_pyarray(py).into_any()));
        Ok((
            PyArray1::from_vec(py, points.positions.into_flattened()),
            PyArray1::from_iter(py, codes.into_iter().map(|code| code.map_or(-1, i32::from))),
            attributes.chain(features).collect(),
        ))
    }
}

/// The files that these files, folders and lists stand for, and the warnings.
#[pyfunction]
fn find_inputs(py: Python<'_>, arguments: Vec<PathBuf>) -> PyResult<(Vec<PathBuf>, Vec<String>)> {
    watched(py, |observer, _| {
        let inputs = Inputs::find(&arguments)?;
        inputs.warn(observer);
        Ok(inputs.files)
    })
}

/// A unit's name, and its length in metres.
#[pyfunction]
fn parse_unit(text: &str) -> PyResult<(String, Option<f64>)> {
    let unit = text.parse::<Units>().map_err(Raise::raise)?.horizontal;
    Ok((unit.to_string(), unit.metres()))
}

/// The loss, and its gradient in the scores.
#[pyfunction]
fn training_loss<'py>(
    scores: Array<'py>,
    labels: Array<'_>,
    weights: Array<'_>,
    exclusion: Option<(i64, usize)>,
) -> PyResult<(f64, Bound<'py, PyArray1<f32>>)> {
    let truth = Truth { labels: labels.values()?, weights: weights.values()?, exclusion };
    let rows = scores.rows()?;
    let (loss, gradient) = run(scores.py(), |exec| truth.loss(rows, exec))?;
    Ok((loss, PyArray1::from_vec(scores.py(), gradient)))
}

/// The scores as JSON, from each point's place among the classes. A truth of -1 is a code that no
/// class lists, and a lower one is not scored.
#[pyfunction]
fn score_classes(truth: Array<'_>, guess: Array<'_>, names: Vec<String>) -> PyResult<String> {
    let truth = truth.values::<i64>()?;
    let guess = guess.values::<i64>()?;
    if truth.len() != guess.len() {
        return Err(PyValueError::new_err("there must be a guess for each true class"));
    }
    let mut confusion = Confusion::new(names.len());
    for (&truth, &guess) in truth.iter().zip(guess).filter(|(truth, _)| **truth >= -1) {
        if guess < 0 || truth.max(guess) as usize >= names.len() {
            let count = names.len();
            return Err(PyValueError::new_err(format!(
                "{truth} or {guess} is none of {count} classes"
            )));
        }
        confusion.add(truth.try_into().ok(), guess as usize);
    }
    Ok(confusion.to_json(&names).to_string())
}
