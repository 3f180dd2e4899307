//! Labels files, and writes them.

use std::path::{Path, PathBuf};

use strewn::exec::Executor;
use strewn_io::{WriteOptions, is_same_file};
use strewn_model::Model;

use crate::codes::Changes;
use crate::destinations;
use crate::error::{Result, ensure};
use crate::inputs::Inputs;
use crate::labelled::{Labelled, Part};
use crate::options::{Observer, Options};
use crate::pipeline::Pipeline;
use crate::source::Source;

/// What is written, and how.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Delivery {
    /// A file for a single input, or else a folder, in which each output has its input's name.
    pub output: PathBuf,
    /// How the outputs are written.
    pub write: WriteOptions,
    /// What may change in them.
    pub changes: Changes,
    /// Whether an input whose output is complete is passed over.
    pub resume: bool,
}

/// A file that was written.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// Its number of points.
    pub points: usize,
    /// How many were given each of the task's classes. The others kept the class that they had.
    pub counts: Vec<usize>,
}

/// Hears of each file, in the order of the inputs and on any thread.
pub trait Receiver: Send {
    /// Some of a file's points with their classes, out of `total`.
    fn points(&mut self, _positions: &[[f64; 3]], _classes: &[Option<u16>], _total: usize) {}

    /// The input with this number was written to `output`, or failed and stops no other.
    ///
    /// # Errors
    /// To end the run.
    fn file(&mut self, file: usize, output: &Path, outcome: Result<Written>) -> Result<()>;
}

/// A run that has been checked as far as can be without reading points.
pub struct Job<'a> {
    pipeline: Pipeline<'a>,
    delivery: &'a Delivery,
    outputs: Vec<PathBuf>,
    pending: Vec<usize>,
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
        options: &'a Options,
        delivery: &'a Delivery,
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let Delivery { output, write, changes, resume } = delivery;
        changes.check_names()?;
        let (files, only) = (&inputs.files, changes.only.as_deref().unwrap_or_default());
        let (outputs, folder) = destinations::of(inputs, output, write)?;
        let pipeline = Pipeline::new(model, files, (options, only), observer, exec)?;
        let mut pending = Vec::new();
        for (file, (input, output)) in files.iter().zip(&outputs).enumerate() {
            ensure!(
                !(*resume && is_same_file(input, output)),
                "{}: a run that replaces its inputs cannot be resumed, since nothing tells which \
                 are done",
                input.display()
            );
            if !(*resume && is_complete(input, output, options, exec)) {
                pending.push(file);
            }
        }
        folder.map_or(Ok(()), destinations::prepare)?;
        Ok(Self { pipeline, delivery, outputs, pending })
    }

    /// Each input's output.
    pub fn outputs(&self) -> &[PathBuf] {
        &self.outputs
    }

    /// The numbers of the inputs that are still to be labelled.
    pub fn pending(&self) -> &[usize] {
        &self.pending
    }

    /// The inputs, in order and with `file` among them, that give `file` the same labels as all do.
    pub fn needed_by(&self, file: usize) -> Vec<usize> {
        let mut needed = vec![file];
        if let Some(catalog) = &self.pipeline.setting.catalog {
            needed.extend(&catalog.neighbours[file]);
            needed.extend(catalog.reference.as_ref().map(|(number, _)| number));
        }
        needed.sort_unstable();
        needed.dedup();
        needed
    }

    /// Leaves all other inputs to serve as context only.
    pub fn keep_only(&mut self, file: usize) {
        self.pending.retain(|&each| each == file);
    }

    /// Labels and writes the pending files.
    ///
    /// # Errors
    /// If the observer or the receiver ends the run. A file's own error goes to the receiver.
    pub fn run(mut self, receiver: &mut dyn Receiver, exec: &dyn Executor) -> Result<()> {
        let (Delivery { write, changes, .. }, outputs) = (self.delivery, &self.outputs);
        let setting = &self.pipeline.setting;
        let (files, task, observer) = (setting.files, setting.task, setting.observer);
        let check = |file: usize, source: &Source| {
            let (input, output) = (&files[file], &outputs[file]);
            source.reader.check_output(output, write)?;
            let (format, is_in_place) = (write.format_for(output)?, is_same_file(input, output));
            let warning = changes.check(&source.outline, task, format, is_in_place)?;
            warning.into_iter().for_each(|message| observer.warn(input, &message));
            Ok(())
        };
        let mut finish = |file: usize, labelled: Result<Labelled<'_>>, exec: &dyn Executor| {
            let output = &outputs[file];
            match labelled.and_then(|each| deliver(each, output, self.delivery, receiver, exec)) {
                Err(error) if error.is_stop() => Err(error),
                outcome => receiver.file(file, output, outcome.map_err(|e| e.about(&files[file]))),
            }
        };
        self.pipeline.run(&self.pending, changes.confidence.is_some(), (&check, &mut finish), exec)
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

fn deliver(
    labelled: Labelled<'_>,
    output: &Path,
    Delivery { write, changes, .. }: &Delivery,
    receiver: &mut dyn Receiver,
    exec: &dyn Executor,
) -> Result<Written> {
    let (setting, lens, points) = (labelled.setting, labelled.lens.clone(), labelled.queue.left);
    let (mut counts, mut writer, mut report) = (vec![0; setting.task.classes.len()], None, None);
    labelled.for_each(None, exec, |Part { mut cloud, mut labels, is_last }| {
        changes.restrict(&cloud, &lens, &mut labels);
        changes.store(&mut cloud, &labels, setting.task)?;
        labels.classes.iter().flatten().for_each(|&class| counts[usize::from(class)] += 1);
        receiver.points(cloud.positions(), &labels.classes, points);
        match &mut writer {
            // A cloud in one piece is not copied by a format that needs all of it.
            None if is_last => {
                report = Some(strewn_io::write(output, &cloud, write, exec)?)
            }
            None => writer.insert(strewn_io::create(output, write)?).append(&cloud, exec)?,
            Some(writer) => writer.append(&cloud, exec)?,
        }
        Ok(())
    })?;
    let report = writer.map(|writer| writer.finish(exec)).transpose()?.or(report);
    report
        .unwrap_or_default()
        .warnings()
        .iter()
        .for_each(|note| setting.observer.warn(output, note));
    Ok(Written { points, counts })
}
