//! Labels files, and writes them.

use std::path::{Path, PathBuf};

use strewn::exec::Executor;
use strewn_io::is_same_file;
use strewn_model::{Model, Task};

use crate::error::{Result, ensure};
use crate::inputs::{Inputs, Options, Survey};
use crate::observer::Observer;
use crate::outputs::{OutputOptions, PointFiles, Written, destinations};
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
        let OutputOptions { output, write, changes, resume, .. } = writing;
        changes.check_names()?;
        let (outputs, is_folder) = destinations::of(inputs, output, write)?;
        let (mut pipeline, task) =
            Pipeline::of_model(model, options, changes.confidence.is_some())?;
        pipeline.input.ordinary.extend(changes.only.iter().flatten());
        let files = &inputs.files;
        let mut survey = pipeline.survey(files, observer, exec)?;
        if *resume {
            for (input, output) in files.iter().zip(&outputs) {
                ensure!(
                    !is_same_file(input, output),
                    "{}: a run that replaces its inputs cannot be resumed, since nothing tells \
                     which are done",
                    input.display()
                );
            }
            survey
                .pending
                .retain(|&file| !is_complete(&files[file], &outputs[file], options, exec));
        }
        if is_folder {
            destinations::prepare(&outputs)?;
        }
        inputs.warn(observer);
        Ok(Self { survey, outputs, pipeline, task, writing })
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
        let Self { survey, outputs, pipeline, task, writing } = self;
        let output = PointFiles { survey, options: writing, paths: outputs, task };
        pipeline.run(survey, &output, done, exec)
    }
}

/// strewn's outputs appear whole, but a copy of one may have been cut short.
fn is_complete(input: &Path, output: &Path, options: &Options, exec: &dyn Executor) -> bool {
    let written = output.is_file().then(|| strewn_io::open(output, &Default::default(), exec));
    let Some(Ok(written)) = written else { return false };
    let given = strewn_io::open(input, &options.read, exec);
    given.is_ok_and(|given| {
        given.summary().count == written.summary().count
            && written.report().omissions.iter().all(|what| given.report().omissions.contains(what))
    })
}
