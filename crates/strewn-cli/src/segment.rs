//! `strewn segment`, and `strewn classify`, which is that with the ready model.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ArgMatches;
use strewn_model::Class;
use strewn_survey::{Confidence, Inputs, Job, OutputOptions, Picture, Written};

use crate::arguments::Segment;
use crate::cluster::{self, Cluster};
use crate::model;
use crate::report::{self, print, printable};
use crate::watcher::Watcher;

/// Gives the number of inputs that failed. `matches` are the same arguments, for a cluster's tasks.
pub(crate) fn run(
    arguments: &Segment,
    matches: &ArgMatches,
    cluster: Option<&mut dyn Cluster>,
) -> Result<usize> {
    let pool = arguments.clouds.reading.pool()?;
    let mut options = arguments.tiling.options(&arguments.clouds);
    options.vegetation_heights = arguments.vegetation_heights;
    let model = model::open(&arguments.model, options.tile, &pool)?;
    let inputs = Inputs::find(&arguments.clouds.inputs)?.without(&arguments.output)?;
    let mut writing = output_options(arguments);
    if let Some(path) = &arguments.picture {
        let is_png = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("png"));
        ensure!(is_png, "{}: a picture's name must end in .png", path.display());
        writing.sample = Picture::MOST_POINTS.div_ceil(inputs.files.len());
    }
    let cluster = cluster::connect(cluster, arguments.scheduler.as_deref())?;

    let watcher = Watcher::new(&inputs.files);
    let mut job = Job::new(&model, &inputs, &options, &writing, &watcher, &pool)?;
    let is_spared = !job.outputs.iter().any(|path| strewn_io::is_same_file(path, &arguments.model));
    ensure!(is_spared, "{}: an output would replace the model", arguments.model.display());
    // The picture may go into the folder that was just made.
    arguments.picture.as_ref().map_or(Ok(()), strewn_io::check_writable)?;
    let pending = job.survey.pending.clone();

    let classes = model.task().map_or(&[][..], |task| &task.classes);
    let mut sample = Vec::new();
    if arguments.picture.is_some() {
        for file in
            (0..inputs.files.len()).filter(|file| job.survey.pending.binary_search(file).is_err())
        {
            sample.extend(job.sample(file, &pool)?);
        }
    }
    let mut failed = Vec::new();
    let done = |file, outcome: strewn_survey::Result<Written>| {
        let printed = outcome.map_err(anyhow::Error::from).and_then(|written| {
            sample.extend(&written.sample);
            watcher.bar.suspend(|| print(printable(counts(&written, classes))))
        });
        if let Err(error) = printed {
            watcher.bar.suspend(|| report::error(&error));
            failed.push((file, format!("{error:#}")));
        }
    };
    match cluster {
        Some(cluster) => failed = cluster::run(cluster, &job, arguments, matches, &watcher, &pool)?,
        None => {
            job.run(done, &pool)?;
            let unlabelled = Vec::from_iter(failed.iter().map(|failure| failure.0));
            let fail = |file, error: strewn_survey::Error| {
                watcher.bar.suspend(|| report::error(&error));
                failed.push((file, error.to_string()));
            };
            job.add_heights(&unlabelled, fail, &pool)?;
        }
    }
    job.write_report(&failed, &pool)?;
    let failed = Vec::from_iter(failed.iter().map(|failure| failure.0));
    drop(job);
    drop(watcher);
    if let Some(path) = arguments.picture.as_ref().filter(|_| failed.len() < inputs.files.len()) {
        let png = Picture::of_classes(&sample, classes).png();
        strewn_io::write_atomically(path, |file| file.write_all(&png))?;
    }
    if arguments.part.is_none() && (!inputs.is_single || pending.is_empty()) {
        print(printable(summary(&inputs.files, &pending, &failed)))?;
    }
    Ok(failed.len())
}

fn output_options(arguments: &Segment) -> OutputOptions {
    let mut options = OutputOptions::default();
    options.output.clone_from(&arguments.output);
    options.write = arguments.writing.options();
    options.part = arguments.part;
    options.resume = arguments.resume;
    options.height = arguments.height;
    options.report.clone_from(&arguments.report);
    let changes = &mut options.changes;
    changes.attribute.clone_from(&arguments.attribute);
    changes.keep.clone_from(&arguments.keep_class);
    changes.only.clone_from(&arguments.only_class);
    changes.never.clone_from(&arguments.never_class);
    changes.relabel = arguments.relabel;
    let named = |name: Option<String>| name.map_or(Confidence::Default, Confidence::Named);
    changes.confidence = arguments.confidence.clone().map(named);
    options
}

fn counts(written: &Written, classes: &[Class]) -> String {
    let mut line = format!("{}: {} points", written.path.display(), written.points);
    for (&code, count) in &written.counts {
        let class = classes.iter().find(|class| class.codes().any(|own| own == code));
        line += &format!(", {count} {} ({code})", class.map_or("of class", |class| &class.name));
    }
    let kept = written.points - written.counts.values().sum::<usize>();
    if kept > 0 {
        line += &format!(", {kept} kept their class");
    }
    line
}

fn summary(files: &[PathBuf], pending: &[usize], failed: &[usize]) -> String {
    // A file that was finished may have failed to get its heights.
    let pending = pending.len() + failed.iter().filter(|file| !pending.contains(file)).count();
    let mut line = format!("{} of {} files labelled", pending - failed.len(), files.len());
    if pending < files.len() {
        line += &format!(", {} already finished", files.len() - pending);
    }
    if !failed.is_empty() {
        let names = Vec::from_iter(failed.iter().map(|&file| files[file].to_string_lossy()));
        line += &format!(", {} failed: {}", failed.len(), names.join(", "));
    }
    line
}
