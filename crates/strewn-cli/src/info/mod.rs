//! `strewn info`.

mod cloud;
mod model;

use std::path::Path;

use anyhow::Result;
use clap::ArgMatches;
use serde_json::Value;
use strewn_model::Model;

use crate::arguments::{self, Settings};
use crate::report::{self, Progress, about, print, printable, warn};

/// What is said of one file: to programs, and as lines under their headings.
struct Facts {
    json: Value,
    lines: Vec<(&'static str, Vec<String>)>,
}

/// Gives the number of inputs that failed.
pub(crate) fn run(matches: &ArgMatches, settings: &Settings) -> Result<usize> {
    let (inputs, is_json) = (arguments::inputs(matches)?, matches.get_flag("json"));
    let mut objects = Vec::new();
    for path in &inputs.files {
        let Ok(mut facts) = facts(path, matches, settings).inspect_err(report::error) else {
            continue;
        };
        facts.json["file"] = path.to_string_lossy().into();
        objects.push(facts.json);
        if is_json {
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
    match (is_json, inputs.is_single) {
        (true, true) => objects.iter().try_for_each(print)?,
        (true, false) => print(Value::from(objects))?,
        (false, _) => {}
    }
    Ok(failed)
}

fn facts(path: &Path, matches: &ArgMatches, settings: &Settings) -> Result<Facts> {
    let is_model = path.extension().is_some_and(|name| name.eq_ignore_ascii_case("safetensors"));
    if is_model && settings.read.format.is_none() {
        return Ok(model::facts(&Model::open(path, &settings.pool).map_err(about(path))?));
    }
    let units = matches.get_one("units").cloned();
    let found = Progress::of("reading", path)
        .during(|_| strewn_survey::describe(path, &settings.read, units, &settings.pool))
        .map_err(|error| error.about(path))?;
    found.report.warnings().iter().for_each(|message| warn(path, message));
    Ok(cloud::facts(&found))
}
