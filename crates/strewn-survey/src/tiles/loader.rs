//! Reads a file into bins, and its neighbours as far as its buffer needs them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use strewn::exec::Executor;
use strewn_io::{Cloud, Reader};

use super::bins::Grid;
use super::block::Neighbourhood;
use super::scratch::Scratch;
use super::tile::Tile;
use crate::error::{Error, Result};
use crate::inputs::{Source, Survey};
use crate::observer::Phase;

/// The bytes of a file's bins that stay in memory, which spares small files the disk.
const OWN_BYTES: usize = 32 << 20;
const NEIGHBOUR_BYTES: usize = 8 << 20;
/// Neighbours share a temporary file until it has this size. It goes when the last of them does.
const SHARED_BYTES: u64 = 256 << 20;

/// A file that is ready for the stages.
pub(crate) struct Loaded {
    pub(crate) neighbourhood: Neighbourhood,
    pub(crate) again: Again,
}

/// How the output gets a file's points.
pub(crate) enum Again {
    /// It is small, or does not stream, so all its parts were kept.
    Held(VecDeque<Cloud<'static>>),
    /// Its reader is at the start.
    Rewound(Box<Source>),
    Reopened,
}

impl Again {
    /// The points that it keeps in memory.
    pub(crate) fn held(&self) -> usize {
        if let Self::Held(parts) = self { parts.iter().map(Cloud::len).sum() } else { 0 }
    }
}

/// Refuses a file before its points are read.
pub(crate) type Check<'a> = dyn Fn(usize, &mut Reader) -> Result<()> + Sync + 'a;

pub(crate) struct Loader<'a> {
    survey: &'a Survey<'a>,
    grid: Grid,
    check: &'a Check<'a>,
    /// By file, the points that are near other files, for as long as a pending one needs them.
    kept: HashMap<usize, Arc<Tile>>,
    shared: Arc<Scratch>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(survey: &'a Survey<'a>, grid: Grid, check: &'a Check<'a>) -> Self {
        Self {
            survey,
            grid,
            check,
            kept: HashMap::new(),
            shared: Arc::new(Scratch::new(NEIGHBOUR_BYTES)),
        }
    }

    /// Call it for the survey's pending files, in order.
    pub(crate) fn load(&mut self, file: usize, exec: &dyn Executor) -> Result<Loaded> {
        let Survey { files, pending, observer, options, catalog, .. } = self.survey;
        let mut source = self.survey.open(file, exec)?;
        (self.check)(file, &mut source.reader)?;
        let mut held = source.part_rows.is_none().then(VecDeque::new);
        if held.is_none() || source.reader.copies_layers() {
            source.narrow();
        }
        let rewinds = held.is_none() && source.reader.expect_second_pass()?;
        let scratch = Arc::new(Scratch::new(OWN_BYTES));
        let mut tile = Tile::new(&source.filter, options, self.grid, scratch);
        let each = |part, share| {
            if let Some(held) = &mut held {
                held.push_back(part);
            }
            observer.report(Phase::Reading, file, share)
        };
        tile.read(&mut source, each, exec)?;

        self.survey.warn(file, &files[file], source.report.warnings());
        let map_scale = source.filter.map_scale;
        if let Some(area) = tile.statistics.area() {
            catalog.check_bounds(file, area.map(|corner| corner.map(|at| at * map_scale)))?;
        }

        let neighbours = self.survey.neighbours(file);
        let mut tiles = Vec::new();
        for &other in neighbours {
            let tile = self.neighbour(other, file, map_scale, exec).map_err(|error| {
                let advice = "repair that, leave it out, or set `separate`";
                match error.about(&files[other]) {
                    error if error.is_stop() => error,
                    cause => {
                        Error::Input(format!("it would have a seam without {cause}; {advice}"))
                    }
                }
            });
            tiles.push(tile?);
        }
        let is_to_come = |other: &usize| *other > file && pending.binary_search(other).is_ok();
        // Later files must see this one as it is now, though its output may replace it.
        if neighbours.iter().any(is_to_come) {
            self.neighbour(file, file, map_scale, exec)?;
        }
        self.kept.retain(|&kept, _| catalog.neighbours[kept].iter().any(is_to_come));
        let own = neighbours.partition_point(|&other| other < file);
        tiles.insert(own, Arc::new(tile));
        let again = match held {
            Some(parts) => Again::Held(parts),
            None if rewinds => {
                source.reader.rewind();
                Again::Rewound(Box::new(source))
            }
            None => Again::Reopened,
        };
        Ok(Loaded { neighbourhood: Neighbourhood { tiles, own }, again })
    }

    /// The points of `other` that any of its neighbours needs, so that it is read once for all.
    /// They get the map scale of `file`, whose turn it is.
    fn neighbour(
        &mut self,
        other: usize,
        file: usize,
        map_scale: f64,
        exec: &dyn Executor,
    ) -> Result<Arc<Tile>> {
        if let Some(kept) =
            self.kept.get(&other).filter(|kept| kept.bins.filter.map_scale == map_scale)
        {
            return Ok(Arc::clone(kept));
        }
        if self.shared.len() > SHARED_BYTES {
            self.shared = Arc::new(Scratch::new(NEIGHBOUR_BYTES));
        }
        let Survey { files, observer, options, catalog, .. } = self.survey;
        let mut source = Source::open_on_map(&files[other], options, exec)?;
        source.filter.set_map_scale(map_scale);
        source.narrow();
        let mut tile = Tile::new(&source.filter, options, self.grid, Arc::clone(&self.shared));
        let areas = catalog.neighbours[other].iter().filter_map(|&each| catalog.surroundings(each));
        tile.areas =
            Some(areas.map(|area| area.map(|corner| corner.map(|at| at / map_scale))).collect());
        tile.read(&mut source, |_, _| observer.report(Phase::Reading, file, 1.0), exec)?;
        let tile = Arc::new(tile);
        self.kept.insert(other, Arc::clone(&tile));
        Ok(tile)
    }
}
