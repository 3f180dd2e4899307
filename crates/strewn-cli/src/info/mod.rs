//! `strewn info`.

mod cloud;
mod facts;
mod model;

use std::path::Path;

use anyhow::Result;
use facts::Facts;
use serde_json::Value;
use strewn::exec::Executor;
use strewn_model::{AIRBORNE, Model};
use strewn_survey::Options;

use crate::arguments::Info;
use crate::report::{self, Progress, about, print, printable, warn};

/// Gives the number of inputs that failed.
pub(crate) fn run(arguments: &Info) -> Result<usize> {
    let pool = arguments.reading.pool()?;
    let inputs = report::find_inputs(&arguments.inputs)?;
    let mut options = Options::default();
    options.read = arguments.reading.options();
    options.units.clone_from(&arguments.units);
    let mut objects = Vec::new();
    for path in &inputs.files {
        let Ok(mut facts) = facts(path, &options, &pool).inspect_err(report::error) else {
            continue;
        };
        facts.json["file"] = path.to_string_lossy().into();
        objects.push(facts.json);
        if arguments.json {
            continue;
        }
        if !inputs.is_single {
            let gap = if objects.len() > 1 { "\n" } else { "" };
            print(format_args!("{gap}file    {}", printable(path.display())))?;
        }
        for (heading, lines) in facts.lines {
            for (number, line) in lines.iter().enumerate() {
                let heading = if number == 0 { heading } else { "" };
                print(format_args!("{heading:7} {}", printable(line)))?;
            }
        }
    }
    let failed = inputs.files.len() - objects.len();
    match (arguments.json, inputs.is_single) {
        (true, true) => objects.iter().try_for_each(print)?,
        (true, false) => print(Value::from(objects))?,
        (false, _) => {}
    }
    Ok(failed)
}

fn facts(path: &Path, options: &Options, exec: &dyn Executor) -> Result<Facts> {
    let is_model = path.extension().is_some_and(|name| name.eq_ignore_ascii_case("safetensors"))
        || path.as_os_str() == AIRBORNE;
    if is_model && options.read.format.is_none() {
        return Ok(model::facts(&Model::open(path, exec).map_err(about(path))?));
    }
    let found = Progress::of("reading", path)
        .during(|_| strewn_survey::describe(path, options, exec))
        .map_err(|error| error.about(path))?;
    found.report.warnings().iter().for_each(|message| warn(path, message));
    Ok(cloud::facts(&found))
}
