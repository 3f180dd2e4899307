//! `strewn info`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgMatches;
use serde_json::{Map, json};
use strewn_io::Attribute;

use crate::arguments::{Settings, required};
use crate::report::{Progress, print, printable};

pub(crate) fn run(matches: &ArgMatches, settings: &Settings) -> Result<()> {
    let path: &PathBuf = required(matches, "FILE");
    let cloud = Progress::of("reading", path).during(|_| settings.read(path))?;
    let finite = cloud.positions().iter().filter(|at| at.iter().all(|v| v.is_finite())).count();
    let [min, max] = [0, 1].map(|corner| cloud.bounds().map(|bounds| bounds[corner]));
    let axes = ["x", "y", "z"].map(|name| (name, "float64".to_owned()));
    let attributes = cloud.attributes().iter().map(|each| (each.name(), type_name(each)));
    let fields: Vec<_> = axes.into_iter().chain(attributes).collect();

    if matches.get_flag("json") {
        let names: Vec<_> = fields.iter().map(|field| field.0).collect();
        let types: Map<_, _> =
            fields.into_iter().map(|(name, kind)| (name.into(), kind.into())).collect();
        return print(json!({
            "points": cloud.len(), "finite": finite, "fields": names, "types": types,
            "min": min, "max": max,
        }));
    }
    let unplaced = cloud.len() - finite;
    let note = if unplaced > 0 { format!(" ({unplaced} with no position)") } else { String::new() };
    print(format_args!("points  {}{note}", cloud.len()))?;
    for (name, corner) in [("min", min), ("max", max)] {
        let numbers = corner.map_or("none".into(), |corner| corner.map(short).join("  "));
        print(format_args!("{name:6}  {numbers}"))?;
    }
    let width = fields.iter().map(|field| field.0.len()).max().unwrap_or(0).min(40);
    for (number, (name, kind)) in fields.iter().enumerate() {
        let heading = if number == 0 { "fields" } else { "" };
        print(format_args!("{heading:6}  {:width$}  {kind}", printable(name)))?;
    }
    Ok(())
}

fn type_name(attribute: &Attribute<'_>) -> String {
    match attribute.width() {
        _ if attribute.is_text() => "text".into(),
        1 => attribute.dtype().to_string(),
        width => format!("{}[{width}]", attribute.dtype()),
    }
}

/// Without the digits that only scaling, or widening from `f32`, put there.
fn short(value: f64) -> String {
    let rounded = format!("{value:.12e}").parse().unwrap_or(value);
    let is_single = f64::from(value as f32) == value && value.abs() < 1e4;
    if is_single { format!("{:?}", value as f32) } else { format!("{rounded:?}") }
}
