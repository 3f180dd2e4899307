//! Labelling and scoring files.

use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use strewn_model::Tiles;
use strewn_survey::{Confidence, Delivery, Error, Inputs, Job, Options, Receiver, Written};

use crate::errors::{Raise, parse};
use crate::io::Reading;
use crate::model::Model;
use crate::signals::watched;

crate::exports!(evaluate_files, segment_files);

/// How the network sees them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Seeing {
    read: Reading,
    units: Option<String>,
    ignore: Vec<u16>,
    tile: Option<f64>,
    seamless: bool,
}

impl Seeing {
    fn options(self) -> PyResult<Options> {
        let mut options = Options::default();
        (options.read, options.units) = (self.read.options()?, parse(self.units.as_deref())?);
        options.tiles = self.tile.map_or(Tiles::Automatic, Tiles::Size);
        (options.ignore, options.seamless) = (self.ignore, self.seamless);
        Ok(options)
    }
}

/// What is written.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Writing {
    output: PathBuf,
    encoding: Option<String>,
    raw_values: bool,
    resume: bool,
    attribute: Option<String>,
    /// Empty for the default name.
    confidence: Option<String>,
    keep: Vec<u16>,
    only: Option<Vec<u16>>,
}

/// The scores as JSON, and the warnings.
#[pyfunction]
fn evaluate_files(
    py: Python<'_>,
    model: &Model,
    inputs: Vec<PathBuf>,
    seeing: Seeing,
) -> PyResult<(String, Vec<String>)> {
    let options = seeing.options()?;
    watched(py, |observer, exec| {
        let files = Inputs::find(&inputs)?.files;
        let mut scores = strewn_survey::evaluate(&model.model, &files, &options, observer, exec)?;
        let first = scores.failures.drain(..).next();
        first.map_or_else(|| Ok(scores.to_json().to_string()), |(_, error)| Err(error))
    })
}

/// Keeps the errors of the files that failed.
struct Failures(Vec<Error>);

impl Receiver for Failures {
    fn file(&mut self, _: usize, _: &Path, outcome: Result<Written, Error>) -> Result<(), Error> {
        self.0.extend(outcome.err());
        Ok(())
    }
}

/// Each input's output, the exception of each that failed, and the warnings.
#[pyfunction]
fn segment_files(
    py: Python<'_>,
    model: &Model,
    inputs: Vec<PathBuf>,
    seeing: Seeing,
    writing: Writing,
) -> PyResult<(Vec<PathBuf>, Vec<PyErr>, Vec<String>)> {
    let (options, mut delivery) = (seeing.options()?, Delivery::default());
    (delivery.output, delivery.resume) = (writing.output, writing.resume);
    delivery.write.encoding = parse(writing.encoding.as_deref())?;
    delivery.write.raw_values = writing.raw_values;
    let changes = &mut delivery.changes;
    (changes.attribute, changes.keep, changes.only) =
        (writing.attribute, writing.keep, writing.only);
    let named =
        |name: String| if name.is_empty() { Confidence::Default } else { Confidence::Named(name) };
    changes.confidence = writing.confidence.map(named);
    let mut failures = Failures(Vec::new());
    let (outputs, warnings) = watched(py, |observer, exec| {
        let inputs = Inputs::find(&inputs)?;
        let job = Job::new(&model.model, &inputs, &options, &delivery, observer, exec)?;
        let outputs = job.outputs().to_vec();
        job.run(&mut failures, exec).map(|()| outputs)
    })?;
    Ok((outputs, failures.0.into_iter().map(Raise::raise).collect(), warnings))
}
