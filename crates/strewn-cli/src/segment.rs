//! `strewn segment`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgMatches;
use strewn_model::Class;
use strewn_survey::{Confidence, Delivery, Job, Receiver, Written};

use crate::arguments::{self, Settings, codes_of, required};
use crate::cluster::{self, Cluster};
use crate::picture::Picture;
use crate::report::{self, Progress, WHEEL, print, printable};
use crate::watcher::Watcher;

/// Gives the number of inputs that failed.
pub(crate) fn run(
    matches: &ArgMatches,
    settings: &Settings,
    cluster: Option<&mut dyn Cluster>,
) -> Result<usize> {
    let (model, options) = arguments::network(matches, settings)?;
    let (inputs, delivery) = (arguments::inputs(matches)?, delivery(matches, settings));
    let picture_path = matches.get_one::<PathBuf>("picture");
    if let Some(path) = picture_path {
        let is_png = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("png"));
        ensure!(is_png, "{}: a picture's name must end in .png", path.display());
    }
    let cluster = matches.get_one::<String>("scheduler").map(|address| {
        let advice = || format!("--scheduler needs Dask, so it {WHEEL} pip install \".[cluster]\"");
        let cluster = cluster.with_context(advice)?;
        cluster.connect(address).map_err(anyhow::Error::msg).map(|()| cluster)
    });
    let cluster = cluster.transpose()?;

    let watcher = Watcher::new(&inputs.files);
    let mut job = Job::new(&model, &inputs, &options, &delivery, &watcher, &settings.pool)?;
    let model_path: &PathBuf = required(matches, "MODEL");
    let is_spared = !job.outputs().iter().any(|path| strewn_io::is_same_file(path, model_path));
    ensure!(is_spared, "{}: an output would replace the model", model_path.display());
    // The picture may go into the folder that was just made.
    picture_path.map_or(Ok(()), strewn_io::check_writable)?;
    let part = matches.get_one::<usize>("part");
    part.into_iter().for_each(|&file| job.keep_only(file));
    let pending = job.pending().len();

    let classes = model.task().map_or(&[][..], |task| &task.classes);
    let picture = picture_path.map(|_| Picture::new(pending.max(1)));
    let mut printer = Printer { classes, bar: &watcher.bar, picture, failed: Vec::new() };
    match cluster {
        Some(cluster) => {
            printer.failed = cluster::run(cluster, &job, &inputs, matches, &watcher.bar)?;
        }
        None => job.run(&mut printer, &settings.pool)?,
    }
    let Printer { picture, failed, .. } = printer;
    drop(watcher);
    if let Some((picture, path)) = picture.zip(picture_path).filter(|_| failed.len() < pending) {
        picture.save(path, classes)?;
    }
    if part.is_none() && (!inputs.is_single || pending == 0) {
        print(printable(summary(&inputs.files, pending, &failed)))?;
    }
    Ok(failed.len())
}

fn delivery(matches: &ArgMatches, settings: &Settings) -> Delivery {
    let mut delivery = Delivery::default();
    delivery.output.clone_from(required(matches, "output"));
    delivery.write = settings.write.clone();
    delivery.resume = matches.get_flag("resume");
    let changes = &mut delivery.changes;
    changes.attribute = matches.get_one("attribute").cloned();
    changes.keep = codes_of(matches, "keep-class").unwrap_or_default();
    changes.only = codes_of(matches, "only-class");
    let named = matches.get_one("confidence").cloned().map(Confidence::Named);
    changes.confidence = named.or(matches.contains_id("confidence").then_some(Confidence::Default));
    delivery
}

/// Prints a line for each file.
struct Printer<'a> {
    classes: &'a [Class],
    bar: &'a Progress,
    picture: Option<Picture>,
    failed: Vec<usize>,
}

impl Receiver for Printer<'_> {
    fn points(&mut self, positions: &[[f64; 3]], classes: &[Option<u16>], total: usize) {
        self.picture.iter_mut().for_each(|picture| picture.add(positions, classes, total));
    }

    fn file(
        &mut self,
        file: usize,
        output: &Path,
        outcome: strewn_survey::Result<Written>,
    ) -> strewn_survey::Result<()> {
        let printed = outcome.map_err(anyhow::Error::from).and_then(|written| {
            let found = self.classes.iter().zip(written.counts).filter(|(_, count)| *count > 0);
            let parts =
                found.map(|(class, count)| format!(", {count} {} ({})", class.name, class.code));
            let line = format!(
                "{}: {} points{}",
                output.display(),
                written.points,
                String::from_iter(parts)
            );
            self.bar.aside(|| print(printable(line)))
        });
        if let Err(error) = printed {
            self.bar.aside(|| report::error(&error));
            self.failed.push(file);
        }
        Ok(())
    }
}

fn summary(files: &[PathBuf], pending: usize, failed: &[usize]) -> String {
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
