//! The `strewn` command: `info`, `voxelize` and `segment` on point-cloud files.
//!
//! It is a library so that the binary and the Python wheel's script are the same code.

mod arguments;
mod destinations;
mod info;
mod picture;
mod report;
mod segment;
mod voxelize;
mod wildcards;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arguments::Settings;
use clap::ArgMatches;

const FAILURE: u8 = 1;
const USAGE: u8 = 2;

/// Runs the command on `arguments`, of which the first is the program's name.
///
/// On Windows it expands their wildcards, as other systems' shells do.
///
/// Returns the exit status: 0 for success, 1 for a failure, and 2 for arguments that make no sense.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let expanded = |word| if cfg!(windows) { wildcards::expand(word) } else { vec![word] };
    let arguments = arguments.into_iter().flat_map(expanded);
    match arguments::command().try_get_matches_from(arguments) {
        Ok(matches) => catch_unwind(AssertUnwindSafe(|| execute(&matches))).unwrap_or(FAILURE),
        Err(message) => {
            // Nothing can be said to a reader that has gone away.
            let _ = message.print();
            if message.use_stderr() { USAGE } else { 0 }
        }
    }
}

fn execute(matches: &ArgMatches) -> u8 {
    let Some((name, matches)) = matches.subcommand() else { return USAGE };
    let mut status = 0;
    let mut fail = |error: anyhow::Error| {
        report::error(&error);
        status = FAILURE;
    };
    let outcome = Settings::of(matches).and_then(|settings| match name {
        "info" => info::run(matches, &settings),
        "voxelize" => voxelize::run(matches, &settings),
        _ => segment::run(matches, &settings, &mut fail),
    });
    outcome.unwrap_or_else(fail);
    status
}
