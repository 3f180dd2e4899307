//! Scores a model against the classes that files already have.

use std::path::PathBuf;

use serde_json::{Value, json};
use strewn::exec::Executor;
use strewn_model::{Class, Model};

use crate::error::{Error, Result, ensure};
use crate::inputs::{CLASSIFICATION, Options};
use crate::observer::Observer;
use crate::outputs::{Confusion, GroundScores, Scored, Scorer};
use crate::pipeline::Pipeline;
use crate::stages::Repeats;
use crate::surface::interpolate;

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
    /// Over all files, if a class is named ground or is written as 2.
    pub ground: Option<GroundScores>,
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
    /// As [`Evaluation::ground`].
    pub ground: Option<GroundScores>,
}

/// Labels the files as [`Job`](crate::Job) would, but keeps no class, and compares with the
/// attribute `truth`, by default `classification`. Points of codes that the model does not list
/// count only against precision. A point that neighbouring files share counts once.
///
/// # Errors
/// If the model cannot label clouds, or the observer stops the run. A file's own error is among the
/// [`Evaluation::failures`].
pub fn evaluate(
    model: &Model,
    files: &[PathBuf],
    truth: Option<&str>,
    options: &Options,
    observer: &dyn Observer,
    exec: &dyn Executor,
) -> Result<Evaluation> {
    let (mut pipeline, task) = Pipeline::of_model(model, options, false)?;
    pipeline.stages.push(Box::new(Repeats));
    let classes = task.classes.clone();
    let count = classes.len();
    ensure!(
        count <= MOST_CLASSES,
        "{count} classes are more than the {MOST_CLASSES} that are scored"
    );
    let confusion = Confusion::new(count);
    let mut all = Evaluation {
        classes,
        confusion,
        ground: None,
        unscored: 0,
        files: Vec::new(),
        failures: Vec::new(),
    };

    let done = |file: usize, outcome: Result<Scored>| {
        let path = files[file].clone();
        match outcome {
            Ok(Scored { confusion: own, ground, rows }) => {
                let ground = ground.map(|tally| tally.scores(interpolate));
                if let Some(ground) = &ground {
                    all.ground.get_or_insert_default().merge(ground);
                }
                let points = own.points();
                all.confusion.merge(&own);
                all.unscored += rows - points;
                all.files.push(FileScore {
                    path,
                    points,
                    miou: own.miou(),
                    accuracy: own.accuracy(),
                    ground,
                });
            }
            Err(error) => all.failures.push((path, error)),
        }
    };
    let survey = pipeline.survey(files, observer, exec)?;
    pipeline.run(&survey, &Scorer::new(task, truth.unwrap_or(CLASSIFICATION)), done, exec)?;
    ensure!(
        all.confusion.points() > 0 || !all.failures.is_empty(),
        "no point can be scored: none that got a label has one of the model's codes, {:?}",
        Vec::from_iter(all.classes.iter().flat_map(Class::codes))
    );
    let rank = |file: &FileScore| file.miou.unwrap_or(f64::INFINITY);
    all.files.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    Ok(all)
}

impl Evaluation {
    /// The scores of [`Confusion::to_json`], with `ground`, `unscored`, `files` and `failed`.
    pub fn to_json(&self) -> Value {
        let file = |file: &FileScore| {
            json!({
                "file": file.path.to_string_lossy(),
                "points": file.points,
                "miou": file.miou,
                "accuracy": file.accuracy,
                "ground": file.ground.as_ref().map(GroundScores::to_json),
            })
        };
        let names = Vec::from_iter(self.classes.iter().map(|class| class.name.clone()));
        let mut all = self.confusion.to_json(&names);
        all["ground"] = self.ground.as_ref().map(GroundScores::to_json).into();
        all["unscored"] = self.unscored.into();
        all["files"] = self.files.iter().map(file).collect();
        all["failed"] = self.failures.iter().map(|(path, _)| path.to_string_lossy()).collect();
        all
    }
}
