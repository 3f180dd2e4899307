//! `strewn segment --scheduler`: the same command, once for each file, on other machines.

use std::ffi::OsString;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Result, anyhow};
use clap::ArgMatches;
use clap::parser::ValueSource;
use strewn_survey::{Inputs, Job};

use crate::arguments::required;
use crate::report::{self, Progress, print};

/// Runs commands elsewhere, with the same files. An error is one line for the user.
pub trait Cluster {
    /// Reaches the scheduler at `address`.
    ///
    /// # Errors
    /// If it cannot.
    fn connect(&mut self, address: &str) -> Result<(), String>;

    /// Starts `strewn` once for each list of arguments.
    ///
    /// # Errors
    /// If the scheduler is lost.
    fn submit(&mut self, commands: Vec<Vec<OsString>>) -> Result<(), String>;

    /// Waits for one more command to end.
    ///
    /// # Errors
    /// If the scheduler is lost.
    fn wait(&mut self) -> Result<TaskResult, String>;
}

/// How one command ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaskResult {
    /// Its place among those that were submitted.
    pub number: usize,
    /// Its exit status, standard output and standard error, or why the cluster could not run it.
    pub outcome: Result<(i32, String, String), String>,
}

/// The options that this process sees to.
const OWN: [&str; 5] = ["MODEL", "INPUT", "output", "scheduler", "resume"];

/// Gives the numbers of the inputs that failed.
pub(crate) fn run(
    cluster: &mut dyn Cluster,
    job: &Job<'_>,
    inputs: &Inputs,
    matches: &ArgMatches,
    bar: &Progress,
) -> Result<Vec<usize>> {
    let (pending, shared) = (job.pending(), passed_on(matches));
    // A worker's current folder is not this one.
    let whole = |path: &Path| absolute(path).map(PathBuf::into_os_string);
    let mut commands = Vec::new();
    for &file in pending {
        let needed = job.needed_by(file);
        let part = needed.partition_point(|&other| other < file);
        let mut words = vec!["segment".into(), whole(required::<PathBuf>(matches, "MODEL"))?];
        for other in needed {
            words.push(whole(&inputs.files[other])?);
        }
        words.extend(["--output".into(), whole(required::<PathBuf>(matches, "output"))?]);
        words.push(format!("--part={part}").into());
        commands.push([words, shared.clone()].concat());
    }
    cluster.submit(commands).map_err(anyhow::Error::msg)?;

    let mut failed = Vec::new();
    for done in 1..=pending.len() {
        let TaskResult { number, outcome } = cluster.wait().map_err(anyhow::Error::msg)?;
        let file = &inputs.files[pending[number]];
        if !matches!(outcome, Ok((0, ..))) {
            failed.push(pending[number]);
        }
        bar.aside(|| match outcome {
            Ok((_, output, complaints)) => {
                complaints.lines().for_each(report::relay);
                output.lines().try_for_each(print)
            }
            Err(cause) => {
                report::error(&anyhow!("{}: {cause}", file.display()));
                Ok(())
            }
        })?;
        bar.rename("labelled", file);
        bar.set(done as f64 / pending.len() as f64);
    }
    failed.sort_unstable();
    Ok(failed)
}

/// The user's other options, as words again.
fn passed_on(matches: &ArgMatches) -> Vec<OsString> {
    // A worker runs as many tasks at once as it has threads.
    let mut words = Vec::from_iter((!matches.contains_id("threads")).then(|| "--threads=1".into()));
    for name in matches.ids().map(|id| id.as_str()).filter(|name| !OWN.contains(name)) {
        if matches.value_source(name) != Some(ValueSource::CommandLine) {
            continue;
        }
        let is_flag = matches.try_get_one::<bool>(name).is_ok_and(|set| set.is_some());
        let values = matches.get_raw(name).into_iter().flatten().filter(|_| !is_flag);
        let with_value = |value| [format!("--{name}=").as_ref(), value].into_iter().collect();
        let given: Vec<OsString> = values.map(with_value).collect();
        words.extend(if given.is_empty() { vec![format!("--{name}").into()] } else { given });
    }
    words
}
