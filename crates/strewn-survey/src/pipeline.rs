//! Reading, the stages and the output, at the same time.
//!
//! The stages start on a file once all its points are in bins, since the last may lie anywhere.
//! Meanwhile the next file is read, and the output follows as soon as a run of rows has its results.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel, sync_channel};

use strewn::exec::Executor;
use strewn_io::{Cloud, Reader};
use strewn_model::{Model, Progress, Task};

use crate::error::{Error, Result, ensure};
use crate::inputs::{InputOptions, Options, PointFilter, Survey};
use crate::observer::{Observer, Phase};
use crate::outputs::{Output, Parts};
use crate::points::{Attributes, VEGETATION};
use crate::stages::{Network, Stage, Terrain, Vegetation};
use crate::tiles::{Grid, Loaded, Loader, Neighbourhood, ReorderBuffer, Scratch, Tile};

/// While a file with more points than this is held whole, the next is not opened.
const LARGE: usize = 4_000_000;
/// For stages that ask for no other.
const GRID: Grid = Grid { cell: 1.0, cells: [16; 2] };

/// A row of stages, through which any number of files or clouds can go.
pub struct Pipeline<'a> {
    pub(crate) stages: Vec<Box<dyn Stage + 'a>>,
    pub(crate) input: InputOptions,
}

/// A file on its way from the reading thread to the stages.
struct Turn {
    file: usize,
    loaded: Result<Loaded>,
    alive: Sender<()>,
}

impl<'a> Pipeline<'a> {
    /// These stages in this order. They see positions in metres, and no withheld points or noise.
    pub fn new(stages: Vec<Box<dyn Stage + 'a>>, options: &Options) -> Self {
        let mut input = InputOptions::new(options);
        let mut known = Vec::new();
        for stage in &stages {
            for name in stage.reads() {
                if !known.contains(&name) {
                    known.push(name.clone());
                    input.attributes.push(name);
                }
            }
            known.extend(stage.adds());
            input.overview_buffer = input.overview_buffer.max(stage.overview_buffer());
        }
        Self { stages, input }
    }

    /// The stages that label points with a saved model, in its unit, and its task.
    ///
    /// # Errors
    /// As for [`Network::new`].
    pub fn of_model(
        model: &'a Model,
        options: &Options,
        confidence: bool,
    ) -> Result<(Self, &'a Task)> {
        let network = Network::new(model, options.tile, confidence)?;
        let task = network.task();
        let mut stages: Vec<Box<dyn Stage + 'a>> = vec![Box::new(network)];
        if let Some(terrain) = model.terrain() {
            stages.insert(0, Box::new(Terrain::new(terrain)?));
        }
        if let Some(heights) = options.vegetation_heights.or(task.vegetation_heights) {
            ensure!(
                model.terrain().is_some()
                    && VEGETATION.map(|code| task.class_of(code)) == [task.class_of(5); 3],
                "vegetation heights need a model that finds the terrain, and has one class for the \
                 codes 5, 3 and 4"
            );
            stages.push(Box::new(Vegetation::new(heights)?));
        }
        let mut pipeline = Self::new(stages, options);
        let input = &mut pipeline.input;
        // A model that records no unit is taken to be in metres once the user gives the files'.
        let implied = options.units.as_ref().map(|_| 1.0);
        input.metres = task.unit.as_ref().map(|unit| unit.metres).or(implied);
        input.ordinary = task.classes.iter().flat_map(|class| class.codes()).collect();
        // Voxels this small are not lengths.
        input.takes_degrees = task.unit.is_none() && task.voxel_size < 1e-3;
        Ok((pipeline, task))
    }

    /// How far around a block the stages need every point. Each adds to those after it.
    pub fn buffer(&self) -> f64 {
        buffer_of(&self.stages)
    }

    /// How far from a point another may change its results.
    pub fn reach(&self) -> f64 {
        self.buffer() + self.input.overview_buffer
    }

    pub(crate) fn grid(&self) -> Grid {
        self.stages.iter().rev().find_map(|stage| stage.grid()).unwrap_or(GRID)
    }

    /// Reads the headers of `files`, to find each one's neighbours.
    ///
    /// # Errors
    /// If they are to be one survey, and cannot be.
    pub fn survey<'s>(
        &self,
        files: &'s [PathBuf],
        observer: &'s dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Survey<'s>> {
        Survey::new(files, self.input.clone(), self.reach(), observer, exec)
    }

    /// Takes the survey's pending files through the stages to `output`. `done` hears of each, in
    /// order and on any thread: what the output said, or why the file failed.
    ///
    /// # Errors
    /// If the observer stops the run. A file's own error stops no other.
    pub fn run<O: Output>(
        &mut self,
        survey: &Survey<'_>,
        output: &O,
        mut done: impl FnMut(usize, Result<O::Done>) + Send,
        exec: &dyn Executor,
    ) -> Result<()> {
        let names = output.reads();
        let check = |file, reader: &mut Reader| output.check(file, reader);
        let mut loader = Loader::new(survey, self.grid(), &check);
        let mut finish = |file: usize, parts: Result<Parts<'_>>| {
            match parts.and_then(|parts| output.write(parts, exec)) {
                Err(error) if error.is_stop() => return Err(error),
                outcome => done(file, outcome.map_err(|error| error.about(&survey.files[file]))),
            }
            Ok(())
        };
        if exec.threads() == 1 {
            for &file in &survey.pending {
                let turn = Turn { file, loaded: loader.load(file, exec), alive: channel().0 };
                let mut parts = Err(Error::STOPPED);
                self.run_file(survey, turn, &names, |ready| parts = ready, exec);
                finish(file, parts)?;
            }
            return Ok(());
        }

        let (to_stages, from_reader) = sync_channel(0);
        let (to_writer, from_stages) = sync_channel(1);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for &file in &survey.pending {
                    let loaded = loader.load(file, exec);
                    let is_large = loaded.as_ref().is_ok_and(|each| each.again.held() > LARGE);
                    let (alive, dropped) = channel();
                    if to_stages.send(Turn { file, loaded, alive }).is_err() {
                        break;
                    }
                    if is_large {
                        let _ = dropped.recv();
                    }
                }
            });
            let writer = scope.spawn(move || {
                from_stages.into_iter().try_for_each(|(file, parts)| finish(file, parts))
            });
            for turn in from_reader {
                let file = turn.file;
                let mut is_heard = true;
                let pass_on = |parts| is_heard = to_writer.send((file, parts)).is_ok();
                self.run_file(survey, turn, &names, pass_on, exec);
                if !is_heard {
                    break;
                }
            }
            drop(to_writer);
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Hands the file to `pass_on` first, so that the output can follow the stages.
    fn run_file<'s>(
        &mut self,
        survey: &'s Survey<'s>,
        Turn { file, loaded, alive }: Turn,
        names: &[String],
        pass_on: impl FnOnce(Result<Parts<'s>>),
        exec: &dyn Executor,
    ) {
        let Loaded { neighbourhood, again } = match loaded {
            Ok(loaded) => loaded,
            Err(error) => return pass_on(Err(error)),
        };
        let (mut reorder, queue) = ReorderBuffer::open(neighbourhood.own(), names);
        let filter = neighbourhood.own().bins.filter.clone();
        pass_on(Ok(Parts { survey, file, filter, again, queue, _alive: alive }));
        let mut progress = |share| survey.observer.progress(Phase::Labelling, file, share);
        let warnings = self.run_blocks(&neighbourhood, &mut reorder, &mut progress, exec);
        reorder.close(warnings.and_then(|warnings| {
            survey.warn(file, &survey.files[file], warnings);
            survey.observer.report(Phase::Labelling, file, 1.0)
        }));
    }

    /// Takes a cloud in memory the way of a file, without its `hidden` points. Gives the attributes
    /// with these `names`, and the warnings.
    pub(crate) fn run_cloud(
        &mut self,
        cloud: &Cloud<'_>,
        filter: &PointFilter,
        hidden: &[bool],
        names: &[String],
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<(Attributes, Vec<String>)> {
        let in_memory = Arc::new(Scratch::new(usize::MAX));
        let mut tile = Tile::new(filter, &self.input, self.grid(), in_memory);
        tile.add(cloud, hidden, exec)?;
        tile.finish()?;
        let (mut reorder, mut queue) = ReorderBuffer::open(&tile, names);
        let alone = Neighbourhood { tiles: vec![Arc::new(tile)], own: 0 };
        let warnings = self.run_blocks(&alone, &mut reorder, progress, exec)?;
        reorder.close(Ok(()));
        Ok((queue.take(cloud.len())?, warnings))
    }

    /// Starts the stages on a file, which they may refuse.
    pub(crate) fn begin(&mut self, Tile { bins, statistics, .. }: &Tile) -> Result<()> {
        statistics.check_coordinates(self.grid().cell)?;
        let mut attributes = bins.filter.available.clone();
        for stage in &mut self.stages {
            stage.begin(&attributes, statistics)?;
            attributes.extend(stage.adds());
        }
        Ok(())
    }

    /// Runs every stage on every block of a file, and gives their warnings.
    fn run_blocks(
        &mut self,
        neighbourhood: &Neighbourhood,
        reorder: &mut ReorderBuffer,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<Vec<String>> {
        self.begin(neighbourhood.own())?;
        let cores = neighbourhood.plan(self.buffer(), self.input.user.tile);
        let total = self.stages.len() * cores.iter().map(|core| core.own).sum::<usize>();
        let mut done = 0;
        for core in cores {
            let mut block = neighbourhood.block(&core, self.buffer(), exec)?;
            for number in 0..self.stages.len() {
                block.want(buffer_of(&self.stages[number + 1..]), exec);
                let mut progress =
                    |share: f64| progress((done as f64 + share * core.own as f64) / total as f64);
                self.stages[number].run(&mut block, &mut progress, exec)?;
                done += core.own;
            }
            reorder.add(&block, exec)?;
            if !reorder.flush() {
                return Ok(Vec::new());
            }
        }
        let warnings = self.stages.iter_mut().map(|stage| stage.end());
        Ok(warnings.collect::<Result<Vec<_>>>()?.concat())
    }
}

fn buffer_of(stages: &[Box<dyn Stage + '_>]) -> f64 {
    stages.iter().map(|stage| stage.buffer()).sum()
}
