//! The points of one file or cloud, once they are read.

use std::sync::Arc;

use strewn::exec::Executor;
use strewn_io::Cloud;

use super::bins::{Bins, Grid};
use super::overview::Overview;
use super::scratch::Scratch;
use crate::error::Result;
use crate::inputs::{InputOptions, PointFilter, Source, Statistics};
use crate::points::{Area, grown};

/// The visible points of a file or a cloud in bins, and their statistics.
#[derive(Debug)]
pub(crate) struct Tile {
    pub(crate) bins: Bins,
    pub(crate) statistics: Statistics,
    pub(crate) overview: Option<Overview>,
    overview_buffer: f64,
    /// If there are any, only the points in these boxes are kept: in their outer
    /// `overview_buffer`, only in the overview.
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
        Self {
            bins: Bins::new(grid, filter.clone(), scratch),
            statistics,
            overview: (options.overview_buffer > 0.0).then(Overview::new),
            overview_buffer: options.overview_buffer,
            areas: None,
        }
    }

    pub(crate) fn add(
        &mut self,
        part: &Cloud<'_>,
        hidden: &[bool],
        exec: &dyn Executor,
    ) -> Result<()> {
        let hidden = &self.bins.filter.hide_marked(part, hidden)?;
        if let Some(overview) = &mut self.overview {
            overview.add(part, &self.bins.filter, hidden, self.areas.as_deref(), exec)?;
        }
        let inner = |area: &Area| grown(*area, -self.overview_buffer);
        let inner = self.areas.as_ref().map(|areas| Vec::from_iter(areas.iter().map(inner)));
        self.bins.add(part, hidden, inner.as_deref(), exec)?;
        self.statistics.add(part, hidden, exec)
    }

    /// Must follow the last part.
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.overview.as_mut().map_or(Ok(()), Overview::store)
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
        self.finish()
    }
}
