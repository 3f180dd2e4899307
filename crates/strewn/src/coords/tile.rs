//! One tile of a kernel map.

use crate::{Result, memory};

/// The most targets in a tile. More would fill register tiles better, but push the tile's sums out
/// of the second-level cache.
pub(crate) const MAX_TILE_ROWS: usize = 512;

/// The pairs of a few hundred targets, grouped by offset. In a group no slot occurs twice.
#[derive(Debug, Default)]
pub(crate) struct Tile {
    /// For each offset that has pairs: its number, and where its pairs end.
    pub(super) groups: Vec<(u32, u32)>,
    /// The source row of each pair.
    pub(crate) sources: Vec<u32>,
    /// The place of each pair's target among the tile's targets.
    pub(crate) slots: Vec<u16>,
}

/// Collects a tile in buffers that are reused, so that the tile itself is allocated once.
#[derive(Default)]
pub(super) struct TileBuilder {
    tile: Tile,
    pairs: usize,
}

impl TileBuilder {
    /// Adds a group: `fill(sources, slots)` has room for `most` pairs and says how many it wrote.
    pub(super) fn push_group(
        &mut self,
        offset: u32,
        most: usize,
        fill: impl FnOnce(&mut [u32], &mut [u16]) -> usize,
    ) -> Result<()> {
        let Tile { groups, sources, slots } = &mut self.tile;
        let end = self.pairs + most;
        if sources.len() < end {
            memory::reserve(sources, most)?;
            memory::reserve(slots, most)?;
            sources.resize(end, 0);
            slots.resize(end, 0);
        }
        let found = fill(&mut sources[self.pairs..end], &mut slots[self.pairs..end]);
        if found > 0 {
            self.pairs += found;
            groups.push((offset, self.pairs as u32));
        }
        Ok(())
    }

    /// Takes the tile, with `row` applied to its sources.
    pub(super) fn finish(&mut self, row: impl Fn(u32) -> u32) -> Result<Tile> {
        let pairs = std::mem::take(&mut self.pairs);
        let mut sources = memory::copied(&self.tile.sources[..pairs])?;
        sources.iter_mut().for_each(|source| *source = row(*source));
        let groups = memory::copied(&self.tile.groups)?;
        self.tile.groups.clear();
        Ok(Tile { groups, sources, slots: memory::copied(&self.tile.slots[..pairs])? })
    }
}
