//! `strewn train`, whose work the Python package does.

use std::ffi::OsString;

use anyhow::{Context, Result};
use clap::ArgMatches;
use serde_json::json;

use crate::arguments::Train;
use crate::report::WHEEL;

/// The arguments of `strewn.survey.train`. Paths stand apart, since they need not be Unicode.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Training {
    /// The files, folders and lists to learn from.
    pub inputs: Vec<OsString>,
    /// Those to score on.
    pub validate: Vec<OsString>,
    /// The run's folder.
    pub output: OsString,
    /// What to start from.
    pub init: Option<OsString>,
    /// The other keywords and `threads`, as a JSON object. Those that were not given are null.
    pub options: String,
}

/// Trains, reports any failure, and says whether it succeeded.
pub type Trainer<'a> = dyn FnMut(Training) -> bool + 'a;

/// Gives the number of failures.
pub(crate) fn run(
    arguments: Train,
    matches: &ArgMatches,
    trainer: Option<&mut Trainer<'_>>,
) -> Result<usize> {
    let advice = || format!("training needs PyTorch, so it {WHEEL} pip install \".[torch]\"");
    let trainer = trainer.with_context(advice)?;
    let Train { clouds, .. } = &arguments;
    // A checkpoint records these as they were typed.
    let typed = |name| matches.get_raw(name)?.next()?.to_str();
    let options = json!({
        "classes": arguments.classes,
        "attribute": arguments.attribute,
        "steps": arguments.steps,
        "voxel_size": arguments.voxel_size,
        "features": arguments.features,
        "resume": arguments.resume,
        "overwrite": arguments.overwrite,
        "device": arguments.device,
        "seed": arguments.seed,
        "quiet": arguments.quiet,
        "ignore_class": Some(&clouds.ignore_class).filter(|codes| !codes.is_empty()),
        "units": typed("units"),
        "format": typed("format"),
        "threads": clouds.reading.threads,
        "delimiter": clouds.reading.delimiter,
        "decimal": clouds.reading.decimal,
        "columns": clouds.reading.columns,
        "skip": clouds.reading.skip,
    });
    let training = Training {
        inputs: arguments.clouds.inputs.into_iter().map(OsString::from).collect(),
        validate: arguments.validate,
        output: arguments.output,
        init: arguments.init,
        options: options.to_string(),
    };
    Ok(usize::from(!trainer(training)))
}
