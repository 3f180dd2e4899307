//! The `strewn` command, without training.
//!
//! It is a library so that the binary and the Python wheel's script are the same code.

mod arguments;
mod cluster;
mod evaluate;
mod heights;
mod info;
mod model;
mod quantize;
mod raster;
mod report;
mod segment;
mod train;
mod voxelize;
mod watcher;
mod wildcards;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
pub use arguments::default_threads;
use arguments::{Cli, Command};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
pub use cluster::{Cluster, TaskResult};
pub use train::{Trainer, Training};

const FAILURE: u8 = 1;
const USAGE: u8 = 2;

/// Runs the command on `arguments`, of which the first is the program's name.
///
/// On Windows it expands their wildcards, as other systems' shells do. `cluster` serves `--scheduler`,
/// and `trainer` serves `train`.
///
/// Returns the exit status: 0 for success, 1 for a failure, and 2 for arguments that make no sense.
pub fn run(
    arguments: impl IntoIterator<Item = OsString>,
    cluster: Option<&mut dyn Cluster>,
    trainer: Option<&mut Trainer<'_>>,
) -> u8 {
    let expanded = |word| if cfg!(windows) { wildcards::expand(word) } else { vec![word] };
    let arguments = arguments.into_iter().flat_map(expanded);
    match Cli::command().try_get_matches_from(arguments) {
        Ok(matches) => match catch_unwind(AssertUnwindSafe(|| execute(&matches, cluster, trainer)))
        {
            Ok(Ok(0)) => 0,
            Ok(Err(error)) => {
                report::error(&error);
                FAILURE
            }
            _ => FAILURE,
        },
        Err(message) => {
            // Nothing can be said to a reader that has gone away.
            let _ = message.print();
            if message.use_stderr() { USAGE } else { 0 }
        }
    }
}

/// The number of inputs that failed, each of which has been reported and has stopped no other.
fn execute(
    matches: &ArgMatches,
    cluster: Option<&mut dyn Cluster>,
    trainer: Option<&mut Trainer<'_>>,
) -> Result<usize> {
    let (_, own) = matches.subcommand().expect("the parser requires a subcommand");
    match Cli::from_arg_matches(matches)?.command {
        Command::Info(arguments) => info::run(&arguments),
        Command::Voxelize(arguments) => voxelize::run(&arguments).map(|()| 0),
        Command::Classify(arguments) | Command::Segment(arguments) => {
            segment::run(&arguments, own, cluster)
        }
        Command::Raster(arguments) => raster::run(&arguments, own, cluster),
        Command::AddHeights(arguments) => heights::run(&arguments).map(|()| 0),
        Command::Evaluate(arguments) => evaluate::run(&arguments),
        Command::Quantize(arguments) => quantize::run(&arguments).map(|()| 0),
        Command::Train(arguments) => train::run(arguments, own, trainer),
    }
}
