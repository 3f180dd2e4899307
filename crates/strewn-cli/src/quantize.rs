//! `strewn quantize`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgMatches;

use crate::arguments::{self, Settings, required};
use crate::report::{print, printable};
use crate::watcher::Watcher;

pub(crate) fn run(matches: &ArgMatches, settings: &Settings) -> Result<()> {
    let [model, output]: [&PathBuf; 2] = ["MODEL", "output"].map(|name| required(matches, name));
    let (files, options) =
        (arguments::inputs(matches)?.files, arguments::seeing(matches, settings));
    let found = strewn_survey::quantize(
        model,
        &files,
        output,
        &options,
        &Watcher::new(&files),
        &settings.pool,
    )?;
    let (changed, points) = (found.changed, found.points);
    let share = 100.0 * changed as f64 / points as f64;
    print(printable(format_args!(
        "{}: {changed} of {points} labels changed ({share:.2}%)",
        output.display()
    )))
}
