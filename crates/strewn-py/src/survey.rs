//! Labelling and scoring files.

use std::path::PathBuf;

use pyo3::prelude::*;
use strewn_survey::{
    Confidence, Inputs, Job, Options, OutputOptions, RasterOptions, Rasters, Written,
};

use crate::errors::{Raise, parse};
use crate::io::Reading;
use crate::model::Model;
use crate::signals::watched;

crate::exports::exports!(evaluate_files, raster_files, segment_files);

/// How files are read, and which of their points the network sees.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct InputArguments {
    read: Reading,
    units: Option<String>,
    ignore: Vec<u16>,
    vegetation_heights: Option<[f64; 2]>,
    tile: Option<f64>,
    seamless: bool,
    separate: bool,
}

impl InputArguments {
    fn options(self) -> PyResult<Options> {
        let mut options = Options::default();
        options.read = self.read.options()?;
        options.units = parse(self.units.as_deref())?;
        options.ignore = self.ignore;
        options.vegetation_heights = self.vegetation_heights;
        options.tile = self.tile;
        options.seamless = self.seamless;
        options.separate = self.separate;
        Ok(options)
    }
}

/// What is written.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct OutputArguments {
    output: PathBuf,
    encoding: Option<String>,
    raw_values: bool,
    point_format: Option<u8>,
    resume: bool,
    height: bool,
    report: Option<PathBuf>,
    attribute: Option<String>,
    /// Empty for the default name.
    confidence: Option<String>,
    keep: Vec<u16>,
    only: Option<Vec<u16>>,
    never: Vec<u16>,
    relabel: bool,
}

impl OutputArguments {
    fn options(self) -> PyResult<OutputOptions> {
        let named = |name: String| {
            if name.is_empty() { Confidence::Default } else { Confidence::Named(name) }
        };
        let mut options = OutputOptions::default();
        options.output = self.output;
        options.resume = self.resume;
        options.height = self.height;
        options.report = self.report;
        options.write.encoding = parse(self.encoding.as_deref())?;
        options.write.raw_values = self.raw_values;
        options.write.point_format = self.point_format;
        options.changes.attribute = self.attribute;
        options.changes.confidence = self.confidence.map(named);
        options.changes.keep = self.keep;
        options.changes.only = self.only;
        options.changes.never = self.never;
        options.changes.relabel = self.relabel;
        Ok(options)
    }
}

/// The scores as JSON, and the warnings.
#[pyfunction]
fn evaluate_files(
    py: Python<'_>,
    model: &Model,
    inputs: Vec<PathBuf>,
    reading: InputArguments,
    attribute: Option<&str>,
) -> PyResult<(String, Vec<String>)> {
    let options = reading.options()?;
    watched(py, |observer, exec| {
        let inputs = Inputs::find(&inputs)?;
        inputs.warn(observer);
        let mut scores = strewn_survey::evaluate(
            &model.model,
            &inputs.files,
            attribute,
            &options,
            observer,
            exec,
        )?;
        let first = scores.failures.drain(..).next();
        first.map_or_else(|| Ok(scores.to_json().to_string()), |(_, error)| Err(error))
    })
}

/// Each input's output, the exception of each that failed, and the warnings.
#[pyfunction]
fn segment_files(
    py: Python<'_>,
    model: &Model,
    inputs: Vec<PathBuf>,
    reading: InputArguments,
    writing: OutputArguments,
) -> PyResult<(Vec<PathBuf>, Vec<PyErr>, Vec<String>)> {
    let options = reading.options()?;
    let writing = writing.options()?;
    let mut failures = Vec::<(usize, strewn_survey::Error)>::new();
    let (outputs, warnings) = watched(py, |observer, exec| {
        let inputs = Inputs::find(&inputs)?.without(&writing.output)?;
        let mut job = Job::new(&model.model, &inputs, &options, &writing, observer, exec)?;
        let done = |file, outcome: Result<Written, _>| {
            failures.extend(outcome.err().map(|error| (file, error)));
        };
        job.run(done, exec)?;
        let failed = Vec::from_iter(failures.iter().map(|failure| failure.0));
        job.add_heights(&failed, |file, error| failures.push((file, error)), exec)?;
        let causes = failures.iter().map(|(file, error)| (*file, error.to_string()));
        job.write_report(&Vec::from_iter(causes), exec)?;
        Ok(job.outputs)
    })?;
    Ok((outputs, failures.into_iter().map(|failure| failure.1.raise()).collect(), warnings))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RasterArguments {
    output: PathBuf,
    cell: f64,
    kind: String,
    gap: Option<f64>,
    ground: Option<Vec<u16>>,
    attribute: Option<String>,
}

/// The rasters that were written, and the warnings.
#[pyfunction]
fn raster_files(
    py: Python<'_>,
    inputs: Vec<PathBuf>,
    reading: InputArguments,
    raster: RasterArguments,
) -> PyResult<(Vec<PathBuf>, Vec<String>)> {
    let reading = reading.options()?;
    let mut options = RasterOptions::default();
    options.output = raster.output;
    options.cell = raster.cell;
    options.kind = raster.kind.parse().map_err(Raise::raise)?;
    options.gap = raster.gap;
    options.ground = raster.ground;
    options.attribute = raster.attribute;
    watched(py, |observer, exec| {
        let mut rasters =
            Rasters::new(&Inputs::find(&inputs)?, &reading, &options, observer, exec)?;
        let written = rasters.write(exec)?;
        Ok(written.into_iter().map(|(number, _)| rasters.outputs[number].clone()).collect())
    })
}
