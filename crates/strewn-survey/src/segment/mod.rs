//! Labels files, and writes them.

mod delivery;

use std::path::PathBuf;

pub use delivery::HeightTask;
use strewn::exec::Executor;
use strewn_io::is_same_file;
use strewn_model::{Model, Task};

use crate::error::{Result, ensure};
use crate::inputs::{Inputs, Options, Survey};
use crate::observer::Observer;
use crate::outputs::{OutputOptions, PointFiles, Records, Written, destinations, sample};
use crate::pipeline::Pipeline;

/// A run that has been checked as far as can be without reading points.
pub struct Job<'a> {
    /// The inputs, and which of them are still to be labelled.
    pub survey: Survey<'a>,
    /// Each input's output.
    pub outputs: Vec<PathBuf>,
    pipeline: Pipeline<'a>,
    task: &'a Task,
    writing: &'a OutputOptions,
    records: Option<Records>,
}

impl<'a> Job<'a> {
    /// Settles each input's output, and makes their folder.
    ///
    /// # Errors
    /// If the model cannot label clouds, an output cannot be written or would replace another
    /// input, or a seamless survey mixes coordinate systems.
    pub fn new(
        model: &'a Model,
        inputs: &'a Inputs,
        options: &Options,
        writing: &'a OutputOptions,
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let OutputOptions { output, write, changes, attributes, resume, part, .. } = writing;
        changes.check_names()?;
        writing.report.as_deref().map_or(Ok(()), crate::report::check_name)?;
        let (outputs, is_folder) = match part {
            Some(_) => (vec![output.clone(); inputs.files.len()], false),
            None => destinations::of(inputs, output, write)?,
        };
        let (mut pipeline, task) =
            Pipeline::of_model(model, options, changes.confidence.is_some())?;
        if !changes.relabel {
            pipeline.input.keep_marked_noise(model);
        }
        pipeline.input.ordinary.extend(changes.only.iter().flatten());
        let files = &inputs.files;
        let mut survey = pipeline.survey(files, observer, exec)?;
        survey.pending.retain(|&file| part.is_none_or(|part| part == file));
        // The record's list of inputs shows how the files were grouped, and tiles change no label.
        let reading = Options { tile: None, seamless: false, separate: false, ..options.clone() };
        let settings = format!("{reading:?} {write:?} {changes:?} {attributes:?}");
        let records = Records::new(model.checksum(), settings, writing.height, files.len());
        if *resume {
            for (input, output) in files.iter().zip(&outputs) {
                ensure!(
                    !is_same_file(input, output),
                    "{}: a run that replaces its inputs cannot be resumed, since nothing tells \
                     which are done",
                    input.display()
                );
            }
            let is_pending = |&file: &usize| !records.is_current(&survey, file, &outputs[file]);
            survey.pending = (0..files.len()).filter(is_pending).collect();
        }
        if is_folder {
            destinations::prepare(&outputs)?;
        }
        // It may go into the folder that was just made.
        writing.report.as_ref().map_or(Ok(()), strewn_io::check_writable)?;
        inputs.warn(observer);
        let records = (is_folder || *resume || part.is_some()).then_some(records);
        Ok(Self { survey, outputs, pipeline, task, writing, records })
    }

    /// The [`Written::sample`] of an output that an earlier run finished.
    ///
    /// # Errors
    /// If it cannot be read.
    pub fn sample(&self, file: usize, exec: &dyn Executor) -> Result<Vec<([f64; 3], u16)>> {
        const PART_ROWS: usize = 400_000;
        let mut reader = strewn_io::open(&self.outputs[file], &Default::default(), exec)?;
        reader.narrow(&[self.writing.changes.target()]);
        let rows = reader.summary().count;
        let mut points = Vec::new();
        let mut first_row = 0;
        while let Some(part) = reader.next(PART_ROWS, exec)? {
            points.extend(sample(&part, first_row, rows, self.writing));
            first_row += part.len();
        }
        Ok(points)
    }

    /// Labels and writes the pending files. `done` hears of each, as in [`Pipeline::run`].
    ///
    /// # Errors
    /// If the observer stops the run.
    pub fn run(
        &mut self,
        done: impl FnMut(usize, Result<Written>) + Send,
        exec: &dyn Executor,
    ) -> Result<()> {
        let ground = &self.ground();
        let Self { survey, outputs, pipeline, task, writing, records } = self;
        let output = PointFiles {
            survey,
            options: writing,
            paths: outputs,
            task,
            records: records.as_ref(),
            ground,
        };
        pipeline.run(survey, &output, done, exec)
    }
}
