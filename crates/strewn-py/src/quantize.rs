//! Quantizing a model.

use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;
use strewn_model::Calibration;
use strewn_survey::{Error, Inputs, Options};

use crate::arrays::Array;
use crate::errors::parse;
use crate::io::Reading;
use crate::signals::{run_interruptibly, watched};
use crate::threads::run;

crate::exports::exports!(quantize_on_files, quantize_on_samples);

/// The points that were calibrated on, those whose label changed, and the warnings.
#[pyfunction]
fn quantize_on_files(
    py: Python<'_>,
    model: PathBuf,
    inputs: Vec<PathBuf>,
    output: PathBuf,
    read: Reading,
    units: Option<&str>,
    ignore: Vec<u16>,
) -> PyResult<(usize, usize, Vec<String>)> {
    let mut options = Options::default();
    options.read = read.options()?;
    options.units = parse(units)?;
    options.ignore = ignore;
    let (found, warnings) = watched(py, |observer, exec| {
        let inputs = Inputs::find(&inputs)?;
        inputs.warn(observer);
        strewn_survey::quantize(&model, &inputs.files, &output, &options, observer, exec)
    })?;
    Ok((found.points, found.changed, warnings))
}

/// Each sample is float32 features and float64 coordinates.
#[pyfunction]
fn quantize_on_samples(
    py: Python<'_>,
    contents: Vec<u8>,
    samples: Vec<(Array<'_>, Array<'_>)>,
    output: PathBuf,
) -> PyResult<()> {
    let mut calibration = run(py, |exec| Calibration::new(contents, exec))?;
    for (features, coordinates) in &samples {
        let features = features.rows()?;
        let coordinates = coordinates.rows::<f64>()?;
        run_interruptibly(py, |progress, exec| {
            calibration.observe(features, coordinates, progress, exec)
        })?;
    }
    run(py, |exec| {
        let contents = calibration.finish()?;
        strewn_model::Model::from_bytes(&contents, exec)?;
        Ok::<_, Error>(strewn_io::write_atomically(&output, |file| file.write_all(&contents))?)
    })
}
