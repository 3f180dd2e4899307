//! A block of points with its buffer, as the stages get it.

use std::sync::Arc;

use strewn::exec::Executor;

use super::bins;
use super::plan::Core;
use super::tile::Tile;
use crate::error::Result;
use crate::points::{Area, Points, collect, contains, grown, update};

/// A box of one file's points, with the points around it from that file and its neighbours.
///
/// The points have the order that they would have if all files were merged.
#[derive(Debug)]
#[non_exhaustive]
pub struct Block {
    /// The points. A stage adds or changes their attributes, and leaves their positions alone.
    pub points: Points,
    /// The box, without the buffer.
    pub area: Area,
    /// The points at which the running stage's result may be read, by a later stage or an output.
    pub wanted: Vec<bool>,
    /// The points that later stages must not see, such as noise that an earlier one found.
    pub hidden: Vec<bool>,
    /// How many of the points, from the start, come from earlier files.
    pub(crate) earlier: usize,
    /// How far around the box its points reach.
    pub(crate) buffer: f64,
    /// The file and its neighbours, for their overviews, and the file's place among them.
    pub(crate) tiles: Vec<Arc<Tile>>,
    pub(crate) own: usize,
    /// The file's own points in the box.
    pub(super) is_core: Vec<bool>,
    pub(super) pages: Vec<PageRows>,
}

/// The rows of one page of the file that are in a block.
#[derive(Debug)]
pub(super) struct PageRows {
    pub(super) page: usize,
    /// Where they start among the block's points.
    pub(super) start: usize,
    pub(super) rows: Vec<u16>,
}

impl Block {
    /// Wants the points within `distance` of the box, or for zero only the file's own in it.
    pub(crate) fn want(&mut self, distance: f64, exec: &dyn Executor) {
        self.wanted.copy_from_slice(&self.is_core);
        if distance > 0.0 {
            let area = grown(self.area, distance);
            let positions = &self.points.positions;
            update(&mut self.wanted, exec, |row, wanted| {
                *wanted |= contains(&area, positions[row])
            });
        }
    }
}

/// A file's points, and those of its neighbours that are near it.
pub(crate) struct Neighbourhood {
    /// In the order of the inputs.
    pub(crate) tiles: Vec<Arc<Tile>>,
    /// The file's place among them.
    pub(crate) own: usize,
}

impl Neighbourhood {
    pub(crate) fn own(&self) -> &Tile {
        &self.tiles[self.own]
    }

    /// The cores of blocks that hold each of the file's points once.
    pub(crate) fn plan(&self, buffer: f64, side: Option<f64>) -> Vec<Core> {
        let mut others = Vec::from_iter(self.tiles.iter().map(|tile| &tile.bins));
        let own = others.remove(self.own);
        Core::plan(own, &others, buffer, side)
    }

    pub(crate) fn block(&self, core: &Core, buffer: f64, exec: &dyn Executor) -> Result<Block> {
        let own = &self.own().bins;
        let area = core.area(own.grid);
        let vicinity = (self.tiles.len() > 1).then(|| core.vicinity(own, buffer)).flatten();
        let is_near = |bin| vicinity.as_ref().is_none_or(|vicinity| vicinity.contains(bin));
        let mut slices = Vec::new();
        let mut pages = Vec::new();
        let mut count = 0;
        for (number, tile) in self.tiles.iter().enumerate() {
            for slice in tile.bins.slices(&grown(area, buffer), is_near, exec)? {
                if number == self.own {
                    pages.push(PageRows {
                        page: slice.page,
                        start: count,
                        rows: collect(slice.rows())?,
                    });
                }
                count += slice.rows().len();
                slices.push(slice);
            }
        }
        let points = bins::join(&slices, &own.filter.fields, exec)?;
        drop(slices);
        let none = || collect(std::iter::repeat_n(false, count));
        let mut is_core = none()?;
        let first = pages.first().map_or(0, |page| page.start);
        let end = pages.last().map_or(0, |page| page.start + page.rows.len());
        update(&mut is_core[first..end], exec, |row, is_core| {
            let [x, y, _] = points.positions[first + row];
            *is_core = core.holds(own.grid.bin([x, y]));
        });
        Ok(Block {
            points,
            area,
            wanted: none()?,
            hidden: none()?,
            earlier: first,
            buffer,
            tiles: self.tiles.clone(),
            own: self.own,
            is_core,
            pages,
        })
    }
}
