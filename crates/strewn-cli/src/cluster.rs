//! `--scheduler`: the same command, once for each file, on other machines.

use std::ffi::OsString;
use std::path::{PathBuf, absolute};

use anyhow::{Context, Result, anyhow, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command};
use strewn::exec::Executor;
use strewn_model::AIRBORNE;
use strewn_survey::{HeightTask, Job, Survey};

use crate::arguments::Segment;
use crate::report::{self, WHEEL, print};
use crate::watcher::Watcher;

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

/// The number of an input, and why it failed.
pub(crate) type Failure = (usize, String);

/// The options that this process sees to.
const OWN: [&str; 5] = ["output", "scheduler", "resume", "height", "report"];

/// The cluster at `address`, if one is asked for.
pub(crate) fn connect<'a, 'c>(
    cluster: Option<&'a mut (dyn Cluster + 'c)>,
    address: Option<&str>,
) -> Result<Option<&'a mut (dyn Cluster + 'c)>> {
    let Some(address) = address else { return Ok(None) };
    let advice = || format!("--scheduler needs Dask, so it {WHEEL} pip install \".[cluster]\"");
    let cluster = cluster.with_context(advice)?;
    cluster.connect(address).map_err(anyhow::Error::msg)?;
    Ok(Some(cluster))
}

/// A subcommand with the `needed` files, of which it is to work on `file` alone.
pub(crate) fn task(
    subcommand: &str,
    files: &[PathBuf],
    needed: &[usize],
    file: usize,
) -> Result<Vec<OsString>> {
    let mut words = vec![subcommand.into()];
    for &other in needed {
        // A worker's current folder is not this one.
        words.push(absolute(&files[other])?.into());
    }
    words.push(format!("--part={}", needed.partition_point(|&other| other < file)).into());
    Ok(words)
}

/// Labels the pending inputs, and then gives the outputs their heights.
pub(crate) fn run(
    cluster: &mut dyn Cluster,
    job: &Job<'_>,
    arguments: &Segment,
    matches: &ArgMatches,
    watcher: &Watcher<'_>,
    exec: &dyn Executor,
) -> Result<Vec<Failure>> {
    let Survey { files, pending, .. } = &job.survey;
    for &file in pending.iter().filter(|&&file| !job.survey.neighbours(file).is_empty()) {
        ensure!(
            !strewn_io::is_same_file(&files[file], &job.outputs[file]),
            "{}: on a cluster, its neighbours might read it after it was replaced: write to \
             another folder, or set --separate",
            files[file].display()
        );
    }
    let shared = passed_on::<Segment>(matches);
    let is_ready = arguments.model.as_os_str() == AIRBORNE;
    let model = if is_ready { AIRBORNE.into() } else { absolute(&arguments.model)? };
    let mut commands = Vec::new();
    for &file in pending {
        let mut words = task("segment", files, &job.survey.needed_by(file), file)?;
        words.insert(1, model.clone().into());
        words.extend(["--output".into(), absolute(&job.outputs[file])?.into()]);
        commands.push([words, shared.clone()].concat());
    }
    let inputs = Vec::from_iter(pending.iter().map(|&file| &files[file]));
    let mut failures = run_tasks(cluster, commands, &inputs, watcher)?;
    failures.iter_mut().for_each(|failure| failure.0 = pending[failure.0]);
    let failed = Vec::from_iter(failures.iter().map(|failure| failure.0));
    let tasks = job.height_tasks(&failed, exec)?;
    if !tasks.is_empty() {
        failures.extend(add_heights(cluster, job, &tasks, arguments, watcher)?);
    }
    Ok(failures)
}

fn add_heights(
    cluster: &mut dyn Cluster,
    job: &Job<'_>,
    tasks: &[HeightTask],
    arguments: &Segment,
    watcher: &Watcher<'_>,
) -> Result<Vec<Failure>> {
    let mut shared = vec![format!("--threads={}", arguments.clouds.reading.threads.unwrap_or(1))];
    shared.extend(job.ground().iter().map(|code| format!("--ground-class={code}")));
    shared.extend(arguments.attribute.iter().map(|name| format!("--attribute={name}")));
    let units = job.reading().units.and_then(|units| {
        let across = units.horizontal.metres()?;
        Some(format!("--units={across},{}", units.vertical.metres().unwrap_or(across)))
    });
    shared.extend(units);
    let mut commands = Vec::new();
    for HeightTask { file, needed, .. } in tasks {
        let mut words = task("add-heights", &job.outputs, needed, *file)?;
        words.extend(shared.iter().map(OsString::from));
        commands.push(words);
    }
    let outputs = Vec::from_iter(tasks.iter().map(|task| &job.outputs[task.file]));
    let mut failures = run_tasks(cluster, commands, &outputs, watcher)?;
    failures.iter_mut().for_each(|failure| failure.0 = tasks[failure.0].file);
    for done in tasks.iter().filter(|task| failures.iter().all(|failure| failure.0 != task.file)) {
        job.record_heights(done)?;
    }
    Ok(failures)
}

/// Runs a command for each of these files, and gives the places of those that failed.
pub(crate) fn run_tasks(
    cluster: &mut dyn Cluster,
    commands: Vec<Vec<OsString>>,
    files: &[&PathBuf],
    watcher: &Watcher<'_>,
) -> Result<Vec<Failure>> {
    let bar = &watcher.bar;
    cluster.submit(commands).map_err(anyhow::Error::msg)?;

    let mut failed = Vec::new();
    for done in 1..=files.len() {
        let TaskResult { number, outcome } = cluster.wait().map_err(anyhow::Error::msg)?;
        let file = files[number];
        match &outcome {
            Ok((0, ..)) => {}
            Ok((.., cause)) | Err(cause) => {
                let last = cause.lines().last().unwrap_or_default();
                failed.push((number, last.trim_start_matches("strewn: error: ").to_owned()));
            }
        }
        bar.suspend(|| match outcome {
            Ok((_, output, complaints)) => {
                complaints.lines().for_each(report::relay);
                output.lines().try_for_each(print)
            }
            Err(cause) => {
                report::error(&anyhow!("{}: {cause}", file.display()));
                Ok(())
            }
        })?;
        bar.rename("finished", file);
        bar.set(done as f64 / files.len() as f64);
    }
    failed.sort_unstable();
    Ok(failed)
}

/// The user's other options, as words again.
pub(crate) fn passed_on<A: Args>(matches: &ArgMatches) -> Vec<OsString> {
    // A worker runs as many tasks at once as it has threads.
    let mut words = Vec::from_iter((!matches.contains_id("threads")).then(|| "--threads=1".into()));
    for argument in A::augment_args(Command::new("task")).get_arguments() {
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
