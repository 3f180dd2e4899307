//! Reading, the network and writing, at the same time.
//!
//! The network starts on a file once all its points are in bins, since the last may lie anywhere.
//! Meanwhile the next file is read, and the writer follows as soon as a run of rows has its labels.

use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel, sync_channel};

use strewn::exec::{Executor, ThreadPool};
use strewn_model::{Model, Segmenter, Tiles};

use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::gather::{Check, Gathered, Gatherer, Setting};
use crate::labelled::Labelled;
use crate::ledger;
use crate::lens::Sight;
use crate::network::{Network, grid_of};
use crate::options::{Observer, Options};

/// While a file with more points than this is held whole, the next is not opened.
const LARGE: usize = 4_000_000;

/// Takes a file's labels, or the reason why it has none. An error that it returns ends the run.
pub(crate) type Finish<'a> =
    dyn FnMut(usize, Result<Labelled<'_>>, &dyn Executor) -> Result<()> + Send + 'a;

pub(crate) struct Pipeline<'a> {
    pub(crate) setting: Setting<'a>,
    segmenter: Segmenter<'a>,
    tile: Option<f64>,
}

impl<'a> Pipeline<'a> {
    /// Checks what can be known before the work. `ordinary` classes are never hidden as noise.
    pub(crate) fn new(
        model: &'a Model,
        files: &'a [PathBuf],
        (options, ordinary): (&'a Options, &[u16]),
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let segmenter = Segmenter::new(model, options.tiles)?;
        let (task, read) = (segmenter.task(), &options.read);
        let mut sight = Sight::of(task);
        (sight.units, sight.ignored) = (options.units.clone(), options.ignore.clone());
        sight.ordinary.extend(ordinary);
        let mut catalog = None;
        if options.seamless {
            let context = segmenter.context().ok_or_else(|| {
                let cause =
                    "with global pooling or instance norm, every label depends on all files";
                Error::Input(format!("this model cannot be run seamlessly: {cause}"))
            })?;
            let catalog = catalog.insert(Catalog::read(files, (read, &sight), context, exec)?);
            sight.units = sight.units.or(catalog.reference.clone().map(|(_, units)| units));
        }
        let tile = if let Tiles::Size(side) = options.tiles { Some(side) } else { None };
        let grid = grid_of(&segmenter);
        Ok(Self {
            setting: Setting { files, read, task, sight, grid, catalog, observer },
            segmenter,
            tile,
        })
    }

    /// Labels the files with the ascending numbers `chosen`, and finishes them in that order.
    pub(crate) fn run(
        &mut self,
        chosen: &[usize],
        confidence: bool,
        (check, finish): (&Check<'_>, &mut Finish<'_>),
        exec: &dyn Executor,
    ) -> Result<()> {
        let setting = &self.setting;
        let mut gatherer = Gatherer::new(setting, check);
        let mut network =
            Network { setting, segmenter: &mut self.segmenter, tile: self.tile, confidence };
        let turns = chosen.iter().enumerate().map(|(at, &file)| (file, &chosen[at + 1..]));
        if exec.threads() == 1 {
            for (file, later) in turns {
                let mut labelled = Err(Error::STOPPED);
                let gathered = gatherer.gather(file, later, exec);
                label(&mut network, (file, gathered, channel().0), |ready| labelled = ready, exec);
                finish(file, labelled, exec)?;
            }
            return Ok(());
        }

        // A pool waits for all its helpers, so stages that shared one would wait for each other.
        let [readers, writers] = [(); 2].map(|()| ThreadPool::new(exec.threads()));
        let (readers, writers) = (readers?, writers?);
        let ((to_network, from_reader), (to_writer, from_network)) =
            (sync_channel(0), sync_channel(1));
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for (file, later) in turns {
                    let (gathered, (presence, gone)) =
                        (gatherer.gather(file, later, &readers), channel());
                    let held = gathered.iter().flat_map(|each| each.held.iter().flatten());
                    let is_large = held.map(|part| part.len()).sum::<usize>() > LARGE;
                    if to_network.send((file, gathered, presence)).is_err() {
                        break;
                    }
                    if is_large {
                        let _ = gone.recv();
                    }
                }
            });
            let writer = scope.spawn(move || {
                from_network.into_iter().try_for_each(|(file, ready)| finish(file, ready, &writers))
            });
            for turn @ (file, ..) in from_reader {
                let mut is_heard = true;
                label(
                    &mut network,
                    turn,
                    |ready| is_heard = to_writer.send((file, ready)).is_ok(),
                    exec,
                );
                if !is_heard {
                    break;
                }
            }
            drop(to_writer);
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// Hands the file to `pass_on` first, so that its writer can follow the network.
fn label<'a>(
    network: &mut Network<'a, '_>,
    (file, gathered, presence): (usize, Result<Gathered>, Sender<()>),
    pass_on: impl FnOnce(Result<Labelled<'a>>),
    exec: &dyn Executor,
) {
    let Gathered { pieces, own, lens, held } = match gathered {
        Ok(gathered) => gathered,
        Err(error) => return pass_on(Err(error)),
    };
    let ((mut ledger, queue), setting) = (ledger::open(&pieces[own].pages), network.setting);
    pass_on(Ok(Labelled { setting, file, lens, held, queue, _presence: presence }));
    if let Err(error) = network.label(file, (&pieces, own), &mut ledger, exec) {
        ledger.fail(error);
    }
}
