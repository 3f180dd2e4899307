//! The first stage: a file, and the rims of its neighbours, go into bins.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use strewn::exec::Executor;
use strewn_io::{Cloud, ReadOptions};
use strewn_model::Task;

use crate::bins::{Binned, Grid};
use crate::catalog::Catalog;
use crate::census::Census;
use crate::error::Result;
use crate::lens::{Lens, Sight};
use crate::options::{Observer, Stage};
use crate::scratch::Scratch;
use crate::source::{Source, comes_in_parts};

/// The bytes of a file's bins that stay in memory, which spares sweeps the disk.
const OWN_BYTES: usize = 32 << 20;
const RIM_BYTES: usize = 1 << 20;
/// How many rims are kept for later files. Each may hold a temporary file open.
const MOST_RIMS: usize = 48;

/// What is the same for all files of a run.
pub(crate) struct Setting<'a> {
    pub(crate) files: &'a [PathBuf],
    pub(crate) read: &'a ReadOptions,
    pub(crate) task: &'a Task,
    pub(crate) sight: Sight,
    pub(crate) grid: Grid,
    pub(crate) catalog: Option<Catalog>,
    pub(crate) observer: &'a dyn Observer,
}

/// A file that is ready for the network.
pub(crate) struct Gathered {
    /// Its points and its neighbours', in the order of the inputs.
    pub(crate) pieces: Vec<Arc<Binned>>,
    /// Its place among the pieces.
    pub(crate) own: usize,
    pub(crate) lens: Lens,
    /// All its parts, unless it is to be read again.
    pub(crate) held: Option<VecDeque<Cloud<'static>>>,
}

/// Refuses a file before its points are read.
pub(crate) type Check<'a> = dyn Fn(usize, &Source) -> Result<()> + Sync + 'a;

pub(crate) struct Gatherer<'a> {
    setting: &'a Setting<'a>,
    check: &'a Check<'a>,
    /// The points of a file that are near another, by its number; the last was used last.
    rims: Vec<(usize, Arc<Binned>)>,
    /// What has been said of units, which is said once.
    said: Vec<String>,
}

impl<'a> Gatherer<'a> {
    pub(crate) fn new(setting: &'a Setting<'a>, check: &'a Check<'a>) -> Self {
        Self { setting, check, rims: Vec::new(), said: Vec::new() }
    }

    /// `later` are the files whose turn is still to come, in order.
    pub(crate) fn gather(
        &mut self,
        file: usize,
        later: &[usize],
        exec: &dyn Executor,
    ) -> Result<Gathered> {
        let Setting { files, read, task, sight, grid, catalog, observer } = self.setting;
        let mut source = Source::open(&files[file], read, sight, exec)?;
        Lens::check_features(task, &source.outline)?;
        (self.check)(file, &source)?;
        let mut held = (!comes_in_parts(&source.reader, exec)).then(VecDeque::new);
        if held.is_none() {
            source.narrow();
        }
        let (lens, count, mut done) = (source.lens.clone(), source.count(), 0);
        let mut binned =
            Binned::new(*grid, &lens, &source.outline, Arc::new(Scratch::new(OWN_BYTES)));
        let mut census = Census::new(&lens, sight.metres, count)?;
        while let Some(part) = source.next(exec)? {
            let hidden = lens.hidden(&part)?;
            binned.add(&part, &lens, &hidden, None, exec)?;
            census.add(&part, &hidden, &lens, exec)?;
            done += part.len();
            observer.report(Stage::Reading, file, done, count)?;
            held.iter_mut().zip([part]).for_each(|(held, part)| held.push_back(part));
        }

        let mut warnings = source.report.warnings();
        let unconverted = lens.unconverted(task).filter(|text| !self.said.contains(text));
        self.said.extend(unconverted.clone());
        warnings.extend(unconverted.into_iter().chain(census.doubts(&lens, task)?));
        let (mut pieces, mut own) = (Vec::new(), 0);
        if let Some(catalog) = catalog {
            if census.area().is_some_and(|area| !catalog.holds(file, area)) {
                warnings.push(
                    "its points reach beyond the bounds in its header, so there may be a seam \
                     between it and its neighbours; an output has the right bounds"
                        .into(),
                );
            }
            for &other in &catalog.neighbours[file] {
                match self.rim(other, catalog, file, exec) {
                    Ok(rim) => pieces.push(rim),
                    Err(error) if error.is_stop() => return Err(error),
                    Err(error) => warnings.push(format!(
                        "it may have a seam, for want of a neighbour: {}",
                        error.about(&files[other])
                    )),
                }
                own = if other < file { pieces.len() } else { own };
            }
            let is_to_come = |other: &usize| later.binary_search(other).is_ok();
            self.rims.retain(|(rim, _)| catalog.neighbours[*rim].iter().any(is_to_come));
        }
        warnings.iter().for_each(|message| observer.warn(&files[file], message));
        pieces.insert(own, Arc::new(binned));
        Ok(Gathered { pieces, own, lens, held })
    }

    /// The points of `other` that any of its neighbours needs, so that it is read once for all.
    fn rim(
        &mut self,
        other: usize,
        catalog: &Catalog,
        file: usize,
        exec: &dyn Executor,
    ) -> Result<Arc<Binned>> {
        let Setting { files, read, sight, grid, observer, .. } = self.setting;
        let rim = if let Some(at) = self.rims.iter().position(|(known, _)| *known == other) {
            self.rims.remove(at).1
        } else {
            let near = catalog.neighbours[other].iter().chain([&file]);
            let areas: Vec<_> = near.filter_map(|&each| catalog.surroundings(each)).collect();
            let mut source = Source::open(&files[other], read, sight, exec)?;
            source.narrow();
            let mut rim = Binned::new(
                *grid,
                &source.lens,
                &source.outline,
                Arc::new(Scratch::new(RIM_BYTES)),
            );
            while let Some(part) = source.next(exec)? {
                rim.add(&part, &source.lens, &source.lens.hidden(&part)?, Some(&areas), exec)?;
                observer.report(Stage::Reading, file, 1, 1)?;
            }
            Arc::new(rim)
        };
        if self.rims.len() == MOST_RIMS {
            self.rims.remove(0);
        }
        self.rims.push((other, Arc::clone(&rim)));
        Ok(rim)
    }
}
