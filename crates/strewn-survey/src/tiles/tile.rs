//! The points of one file or cloud, once they are read.

use std::sync::Arc;

use strewn::exec::Executor;
use strewn_io::Cloud;

use super::bins::{Bins, Grid};
use super::scratch::Scratch;
use crate::error::Result;
use crate::inputs::{InputOptions, PointFilter, Source, Statistics};
use crate::points::Area;

/// The visible points of a file or a cloud in bins, and their statistics.
#[derive(Debug)]
pub(crate) struct Tile {
    pub(crate) bins: Bins,
    pub(crate) statistics: Statistics,
    /// If there are any, only the points in these boxes are binned.
    pub(crate) areas: Option<Vec<Area>>,
}

impl Tile {
    pub(crate) fn new(
        filter: &PointFilter,
        options: &InputOptions,
        grid: Grid,
        scratch: Arc<Scratch>,
    ) -> Self {
        let statistics = Statistics::new(filter, options);
        Self { bins: Bins::new(grid, filter.clone(), scratch), statistics, areas: None }
    }

    pub(crate) fn add(
        &mut self,
        part: &Cloud<'_>,
        hidden: &[bool],
        exec: &dyn Executor,
    ) -> Result<()> {
        let hidden = &self.bins.filter.hide_marked(part, hidden)?;
        self.bins.add(part, hidden, self.areas.as_deref(), exec)?;
        self.statistics.add(part, hidden, exec)
    }

    /// Adds all of a file. `each` gets every part, with the share of the file that has been read.
    pub(crate) fn read(
        &mut self,
        source: &mut Source,
        mut each: impl FnMut(Cloud<'static>, f64) -> Result<()>,
        exec: &dyn Executor,
    ) -> Result<()> {
        while let Some(part) = source.next(exec)? {
            self.add(&part, &source.filter.hidden(&part)?, exec)?;
            each(part, source.share_read())?;
        }
        Ok(())
    }
}
