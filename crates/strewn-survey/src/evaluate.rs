//! Scores a model against the classes that files already have.

use std::path::PathBuf;

use serde_json::{Value, json};
use strewn::exec::Executor;
use strewn_model::{Class, Model};

use crate::error::{Error, Result, ensure};
use crate::labelled::{Labelled, Part};
use crate::lens::{CLASSIFICATION, Lens, as_code, column};
use crate::metrics::Confusion;
use crate::options::{Observer, Options};
use crate::pipeline::Pipeline;
use crate::source::Source;

/// A confusion matrix of more would not be read by anyone.
const MOST_CLASSES: usize = 4096;

/// A model's scores on some files.
#[derive(Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model's classes.
    pub classes: Vec<Class>,
    /// Over all files.
    pub confusion: Confusion,
    /// The points that were hidden, got no label, or have a code that the model does not list.
    pub unscored: u64,
    /// The files that were read, the worst first, and last those with nothing to score.
    pub files: Vec<FileScore>,
    /// The other files.
    pub failures: Vec<(PathBuf, Error)>,
}

/// How one file did.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FileScore {
    /// The file.
    pub path: PathBuf,
    /// The points that were scored.
    pub points: u64,
    /// As [`Confusion::miou`].
    pub miou: Option<f64>,
    /// As [`Confusion::accuracy`].
    pub accuracy: Option<f64>,
}

/// Labels the files as [`Job`](crate::Job) would, and compares with their `classification`. Points
/// of codes that the model does not list are seen by the network, but not scored.
///
/// # Errors
/// If the model cannot label clouds, or the observer stops the run. A file's own error is among the
/// [`Evaluation::failures`].
pub fn evaluate(
    model: &Model,
    files: &[PathBuf],
    options: &Options,
    observer: &dyn Observer,
    exec: &dyn Executor,
) -> Result<Evaluation> {
    let mut pipeline = Pipeline::new(model, files, (options, &[]), observer, exec)?;
    let classes = pipeline.setting.task.classes.clone();
    let count = classes.len();
    ensure!(
        count <= MOST_CLASSES,
        "{count} classes are more than the {MOST_CLASSES} that are scored"
    );
    let mut truths = vec![None; usize::from(u16::MAX) + 1];
    for (number, class) in classes.iter().enumerate().rev() {
        class.codes().for_each(|code| truths[usize::from(code)] = Some(number));
    }
    let confusion = Confusion::new(count);
    let mut all =
        Evaluation { classes, confusion, unscored: 0, files: Vec::new(), failures: Vec::new() };

    let check = |_, source: &Source| {
        let has_truth = column(&source.outline, CLASSIFICATION).is_some();
        ensure!(has_truth, "it has no classification to compare the labels with");
        Ok(())
    };
    let mut finish = |file: usize, labelled: Result<Labelled<'_>>, exec: &dyn Executor| {
        let path = files[file].clone();
        match labelled.and_then(|labelled| score(labelled, &truths, count, exec)) {
            Ok((own, rows)) => {
                let (points, miou, accuracy) = (own.points(), own.miou(), own.accuracy());
                all.confusion.merge(&own);
                all.unscored += rows - points;
                all.files.push(FileScore { path, points, miou, accuracy });
            }
            Err(error) if error.is_stop() => return Err(error),
            Err(error) => all.failures.push((path.clone(), error.about(&path))),
        }
        Ok(())
    };
    pipeline.run(&Vec::from_iter(0..files.len()), false, (&check, &mut finish), exec)?;
    ensure!(
        all.confusion.points() > 0 || !all.failures.is_empty(),
        "no point can be scored: none that got a label has one of the model's codes, {:?}",
        Vec::from_iter(all.classes.iter().flat_map(Class::codes))
    );
    let rank = |file: &FileScore| file.miou.unwrap_or(f64::INFINITY);
    all.files.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    Ok(all)
}

/// A file's confusion, and its number of points.
fn score(
    labelled: Labelled<'_>,
    truths: &[Option<usize>],
    classes: usize,
    exec: &dyn Executor,
) -> Result<(Confusion, u64)> {
    let (mut confusion, rows) = (Confusion::new(classes), labelled.queue.left as u64);
    labelled.for_each(Some(&Lens::MARKS), exec, |Part { cloud, labels, .. }| {
        let Some(codes) = column(&cloud, CLASSIFICATION) else { return Ok(()) };
        for (row, label) in labels.classes.into_iter().enumerate() {
            let truth = as_code(codes.get(row)).and_then(|code| truths[usize::from(code)]);
            if let (Some(truth), Some(label)) = (truth, label) {
                confusion.add(truth, label.into());
            }
        }
        Ok(())
    })?;
    Ok((confusion, rows))
}

impl Evaluation {
    /// The scores of [`Confusion::to_json`], with `unscored`, `files` and `failed`.
    pub fn to_json(&self) -> Value {
        let file = |FileScore { path, points, miou, accuracy }: &FileScore| json!({"file": path.to_string_lossy(), "points": points, "miou": miou, "accuracy": accuracy});
        let names = Vec::from_iter(self.classes.iter().map(|class| class.name.clone()));
        let mut all = self.confusion.to_json(&names);
        all["unscored"] = self.unscored.into();
        all["files"] = self.files.iter().map(file).collect();
        all["failed"] = self.failures.iter().map(|(path, _)| path.to_string_lossy()).collect();
        all
    }
}
