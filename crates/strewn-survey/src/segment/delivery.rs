//! What follows the labels, since it needs those of the neighbours: heights, and the report.

use std::path::Path;

use strewn::exec::Executor;
use strewn_io::is_same_file;

use super::Job;
use crate::error::{Error, Result};
use crate::inputs::{Options, Units};
use crate::outputs::Records;
use crate::report::{self, Entry};
use crate::surface::{GROUND, Heights, Selection, inspect};

/// An output that has yet to get its heights.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeightTask {
    /// Its number.
    pub file: usize,
    /// The outputs whose ground shapes its terrain, in order and with itself among them.
    pub needed: Vec<usize>,
}

impl Job<'_> {
    /// The codes of the ground: those of the model's class of that name, and LAS's unless the model
    /// then uses them for other classes.
    pub fn ground(&self) -> Vec<u16> {
        let named =
            self.task.classes.iter().find(|class| class.name.eq_ignore_ascii_case("ground"));
        let Some(named) = named else { return GROUND.into() };
        let unlisted = GROUND.into_iter().filter(|&code| self.task.class_of(code).is_none());
        named.codes().chain(unlisted).collect()
    }

    /// How the outputs are read.
    pub fn reading(&self) -> Options {
        let options = &self.survey.options;
        let assumed = || options.assumed_system.as_ref().map(|system| Units::of(Some(system)));
        Options { units: options.user.units.clone().or_else(assumed), ..Options::default() }
    }

    /// Gives the outputs their heights if that was asked for, once all inputs are labelled or have
    /// `failed`. `fail` hears of each that could not be given them.
    ///
    /// # Errors
    /// If an output cannot be opened, or the observer stops the run.
    pub fn add_heights(
        &self,
        failed: &[usize],
        mut fail: impl FnMut(usize, Error),
        exec: &dyn Executor,
    ) -> Result<()> {
        let Some(mut heights) = self.heights(failed, exec)? else { return Ok(()) };
        for task in self.tasks_of(&heights, failed) {
            let output = &self.outputs[task.file];
            let outcome = heights.add(task.file, &task.needed, exec).and_then(|warnings| {
                self.survey.warn(task.file, output, warnings);
                self.record_heights(&task)
            });
            match outcome {
                Ok(()) => {}
                Err(error) if error.is_stop() => return Err(error),
                Err(cause) => {
                    let message = format!("it has its classes, but got no heights: {cause}");
                    fail(task.file, Error::Input(message).about(output));
                }
            }
        }
        Ok(())
    }

    /// What [`Job::add_heights`] would do, for a cluster to do instead with [`Heights::add`].
    ///
    /// # Errors
    /// If an output cannot be opened.
    pub fn height_tasks(&self, failed: &[usize], exec: &dyn Executor) -> Result<Vec<HeightTask>> {
        let heights = self.heights(failed, exec)?;
        Ok(heights.map(|heights| self.tasks_of(&heights, failed)).unwrap_or_default())
    }

    /// Notes for a resumed run that a task was done.
    ///
    /// # Errors
    /// If the note cannot be written.
    pub fn record_heights(&self, task: &HeightTask) -> Result<()> {
        let Some(records) = self.records_of(task.file) else { return Ok(()) };
        records.add_heights(
            &self.outputs[task.file],
            &self.paths_of(task),
            self.warnings(task.file),
        )
    }

    /// Writes the report if one was asked for. The `failures` are inputs' numbers with their errors.
    ///
    /// # Errors
    /// If an output cannot be read, or the page cannot be written.
    pub fn write_report(&self, failures: &[(usize, String)], exec: &dyn Executor) -> Result<()> {
        let Some(path) = &self.writing.report else { return Ok(()) };
        let failed = Vec::from_iter(failures.iter().map(|failure| failure.0));
        let attribute = Some(self.writing.changes.target());
        let selection = Selection::of_ground(&self.reading(), attribute, &self.ground());
        let surveys = self.survey.surveys();
        let found =
            inspect(&self.outputs, &failed, &surveys, &selection, self.survey.observer, exec)?;
        let entries = Vec::from_iter(self.outputs.iter().enumerate().map(|(file, output)| {
            let error = failures.iter().find(|failure| failure.0 == file).map(|own| &own.1[..]);
            let warnings =
                if error.is_some() { self.survey.warnings(file) } else { self.warnings(file) };
            let below = output.strip_prefix(&self.writing.output).ok();
            let name = below.filter(|name| name.file_name().is_some()).unwrap_or(output);
            Entry { name: name.to_string_lossy(), warnings, error }
        }));
        report::write(path, &found, &entries, &self.task.classes)
    }

    fn heights(&self, failed: &[usize], exec: &dyn Executor) -> Result<Option<Heights<'_>>> {
        let attribute = Some(self.writing.changes.target());
        let observer = self.survey.observer;
        let open = || {
            Heights::new(
                &self.outputs,
                failed,
                attribute,
                &self.ground(),
                &self.reading(),
                observer,
                exec,
            )
        };
        self.writing.height.then(open).transpose()
    }

    fn tasks_of(&self, heights: &Heights<'_>, failed: &[usize]) -> Vec<HeightTask> {
        let surveys = self.survey.surveys();
        let mut files =
            Vec::from_iter((0..self.outputs.len()).filter(|file| !failed.contains(file)));
        heights.sort(&mut files);
        let task = |file: usize| {
            // A file that overlaps it and is no neighbour is another scan of the same place.
            let lends = |&(other, meets): &(usize, bool)| {
                surveys[other] == surveys[file]
                    && (!meets || self.survey.neighbours(file).contains(&other))
            };
            let lenders = heights.near(file).into_iter().filter(lends).map(|near| near.0);
            let mut needed = Vec::from_iter(lenders.chain([file]));
            needed.sort_unstable();
            HeightTask { file, needed }
        };
        let is_due = |task: &HeightTask| {
            let output = &self.outputs[task.file];
            self.records_of(task.file)
                .is_none_or(|own| !own.has_heights(output, &self.paths_of(task)))
        };
        files.into_iter().map(task).filter(is_due).collect()
    }

    fn paths_of(&self, task: &HeightTask) -> Vec<&Path> {
        task.needed.iter().map(|&file| self.outputs[file].as_path()).collect()
    }

    /// None if this output gets no record.
    fn records_of(&self, file: usize) -> Option<&Records> {
        let is_in_place = is_same_file(&self.survey.files[file], &self.outputs[file]);
        self.records.as_ref().filter(|_| !is_in_place)
    }

    /// Those of this run, and of the run or the cluster's task that labelled it.
    fn warnings(&self, file: usize) -> Vec<String> {
        let stored = self.records_of(file).map(|records| records.warnings(&self.outputs[file]));
        let mut all = stored.unwrap_or_default();
        for warning in self.survey.warnings(file) {
            if !all.contains(&warning) {
                all.push(warning);
            }
        }
        all
    }
}
