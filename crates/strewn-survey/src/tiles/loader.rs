//! Reads a file into bins, and its neighbours as far as its buffer needs them.

use std::collections::VecDeque;
use std::sync::Arc;

use strewn::exec::Executor;
use strewn_io::{Cloud, Reader};

use super::bins::Grid;
use super::block::Neighbourhood;
use super::scratch::Scratch;
use super::tile::Tile;
use crate::error::Result;
use crate::inputs::{Catalog, Source, Survey};
use crate::observer::Phase;

/// The bytes of a file's bins that stay in memory, which spares small files the disk.
const OWN_BYTES: usize = 32 << 20;
const BUFFER_BYTES: usize = 1 << 20;
/// How many neighbours are kept for later files. Each may hold a temporary file open.
const MOST_KEPT: usize = 48;

/// A file that is ready for the stages.
pub(crate) struct Loaded {
    pub(crate) neighbourhood: Neighbourhood,
    /// All its parts, unless it is to be read again.
    pub(crate) held: Option<VecDeque<Cloud<'static>>>,
}

/// Refuses a file before its points are read.
pub(crate) type Check<'a> = dyn Fn(usize, &Reader) -> Result<()> + Sync + 'a;

pub(crate) struct Loader<'a> {
    survey: &'a Survey<'a>,
    grid: Grid,
    check: &'a Check<'a>,
    /// Each file's number, and its points that are near other files. The last was used last.
    kept: Vec<(usize, Arc<Tile>)>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(survey: &'a Survey<'a>, grid: Grid, check: &'a Check<'a>) -> Self {
        Self { survey, grid, check, kept: Vec::new() }
    }

    /// Call it for the survey's pending files, in order.
    pub(crate) fn load(&mut self, file: usize, exec: &dyn Executor) -> Result<Loaded> {
        let Survey { files, pending, observer, catalog, .. } = self.survey;
        let mut source = self.survey.open(file, exec)?;
        (self.check)(file, &source.reader)?;
        let mut held = source.part_rows.is_none().then(VecDeque::new);
        if held.is_none() {
            source.narrow();
        }
        let mut tile = self.tile_for(&source, OWN_BYTES);
        let each = |part, share| {
            if let Some(held) = &mut held {
                held.push_back(part);
            }
            observer.report(Phase::Reading, file, share)
        };
        tile.read(&mut source, each, exec)?;

        let mut warnings = source.report.warnings();
        let mut tiles = Vec::new();
        let mut own = 0;
        if let Some(catalog) = catalog {
            if tile.statistics.area().is_some_and(|area| !catalog.holds(file, area)) {
                warnings.push(
                    "its points reach beyond the bounds in its header, so there may be a seam \
                     between it and its neighbours; an output has the right bounds"
                        .into(),
                );
            }
            for &other in &catalog.neighbours[file] {
                match self.neighbour(other, catalog, file, exec) {
                    Ok(tile) => tiles.push(tile),
                    Err(error) if error.is_stop() => return Err(error),
                    Err(error) => warnings.push(format!(
                        "it may have a seam, for want of a neighbour: {}",
                        error.about(&files[other])
                    )),
                }
                own = if other < file { tiles.len() } else { own };
            }
            let is_to_come = |other: &usize| *other > file && pending.binary_search(other).is_ok();
            self.kept.retain(|(kept, _)| catalog.neighbours[*kept].iter().any(is_to_come));
        }
        observer.warn_all(&files[file], warnings);
        tiles.insert(own, Arc::new(tile));
        Ok(Loaded { neighbourhood: Neighbourhood { tiles, own }, held })
    }

    fn tile_for(&self, source: &Source, bytes_in_memory: usize) -> Tile {
        let scratch = Arc::new(Scratch::new(bytes_in_memory));
        Tile::new(&source.filter, &self.survey.options, self.grid, scratch)
    }

    /// The points of `other` that any of its neighbours needs, so that it is read once for all.
    fn neighbour(
        &mut self,
        other: usize,
        catalog: &Catalog,
        file: usize,
        exec: &dyn Executor,
    ) -> Result<Arc<Tile>> {
        let tile = if let Some(at) = self.kept.iter().position(|(kept, _)| *kept == other) {
            self.kept.remove(at).1
        } else {
            let mut source = self.survey.open(other, exec)?;
            source.narrow();
            let mut tile = self.tile_for(&source, BUFFER_BYTES);
            let near = catalog.neighbours[other].iter().chain([&file]);
            tile.areas = Some(near.filter_map(|&each| catalog.surroundings(each)).collect());
            tile.read(
                &mut source,
                |_, _| self.survey.observer.report(Phase::Reading, file, 1.0),
                exec,
            )?;
            Arc::new(tile)
        };
        if self.kept.len() == MOST_KEPT {
            self.kept.remove(0);
        }
        self.kept.push((other, Arc::clone(&tile)));
        Ok(tile)
    }
}
