//! `strewn segment --scheduler`: the same command, once for each file, on other machines.

use std::ffi::OsString;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Result, anyhow, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command};
use strewn_model::AIRBORNE;
use strewn_survey::{Job, Survey};

use crate::arguments::Segment;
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
const OWN: [&str; 3] = ["output", "scheduler", "resume"];

/// Gives the numbers of the inputs that failed.
pub(crate) fn run(
    cluster: &mut dyn Cluster,
    job: &Job<'_>,
    arguments: &Segment,
    matches: &ArgMatches,
    bar: &Progress,
) -> Result<Vec<usize>> {
    let Survey { files, pending, .. } = &job.survey;
    for &file in pending.iter().filter(|&&file| !job.survey.neighbours(file).is_empty()) {
        ensure!(
            !strewn_io::is_same_file(&files[file], &job.outputs[file]),
            "{}: on a cluster, its neighbours might read it after it was replaced: write to \
             another folder, or set --separate",
            files[file].display()
        );
    }
    let shared = passed_on(matches);
    // A worker's current folder is not this one.
    let whole = |path: &Path| absolute(path).map(PathBuf::into_os_string);
    let is_ready = arguments.model.as_os_str() == AIRBORNE;
    let model = if is_ready { AIRBORNE.into() } else { whole(&arguments.model)? };
    let mut commands = Vec::new();
    for &file in pending {
        let needed = job.survey.needed_by(file);
        let part = needed.partition_point(|&other| other < file);
        let mut words = vec!["segment".into(), model.clone()];
        for other in needed {
            words.push(whole(&files[other])?);
        }
        words.extend(["--output".into(), whole(&job.outputs[file])?]);
        words.push(format!("--part={part}").into());
        commands.push([words, shared.clone()].concat());
    }
    cluster.submit(commands).map_err(anyhow::Error::msg)?;

    let mut failed = Vec::new();
    for done in 1..=pending.len() {
        let TaskResult { number, outcome } = cluster.wait().map_err(anyhow::Error::msg)?;
        let file = &files[pending[number]];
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
    for argument in Segment::augment_args(Command::new("segment")).get_arguments() {
        let id = argument.get_id().as_str();
        let is_given = matches.value_source(id) == Some(ValueSource::CommandLine);
        let Some(name) = argument.get_long().filter(|name| is_given && !OWN.contains(name)) else {
            continue;
        };
        let takes_values = argument.get_action().takes_values();
        let values = matches.get_raw(id).into_iter().flatten().filter(|_| takes_values);
        let with_value = |value| [format!("--{name}=").as_ref(), value].into_iter().collect();
        let given: Vec<OsString> = values.map(with_value).collect();
        words.extend(if given.is_empty() { vec![format!("--{name}").into()] } else { given });
    }
    words
}
