//! The plan of a convolution: which source row feeds which target row through which offset.

use std::ops::Range;
use std::sync::Arc;

use super::region::check_volume;
use super::search::find_neighbours;
use super::tables::positions_of;
use super::tile::{MAX_TILE_ROWS, Tile};
use super::{CoordinateMap, Region};
use crate::error::ensure;
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::segment::{Distinct, check_indices, group, running_totals};
use crate::{Result, memory};

fn tiling(targets: usize) -> Chunks {
    // A small map takes smaller tiles, to keep the threads evenly loaded.
    Chunks::of_size(targets, MAX_TILE_ROWS / if targets < 32 * MAX_TILE_ROWS { 2 } else { 1 })
}

/// A kernel map's pairs as three lists of one length.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pairs {
    /// The number of each pair's offset.
    pub offsets: Vec<u32>,
    /// Each pair's source row.
    pub sources: Vec<u32>,
    /// Each pair's target row.
    pub targets: Vec<u32>,
}

/// For each offset of a kernel, the pairs of a source row and the target row that reads it.
///
/// Targets are cut into tiles in the order of their coordinates, not of their rows, so a tile reads
/// a compact set of sources however the rows were shuffled. Memory follows the pairs present.
#[derive(Debug, Clone)]
pub struct KernelMap {
    tiles: Arc<Vec<Tile>>,
    /// Every target row once, tile after tile.
    target_order: Arc<Distinct>,
    /// Every source row once, in the order that the transposed map tiles them.
    source_order: Arc<Distinct>,
    /// The offset that each stored offset number stands for.
    offset_numbers: Arc<[u32]>,
    /// Set if swapping sources and targets only swaps each offset with this opposite one.
    opposites: Option<Arc<[u32]>>,
    pair_count: usize,
}

impl KernelMap {
    /// Pairs each row `u` of `target` with the rows `u + offset` of `source`.
    ///
    /// That is the map of a convolution from `source` to `target`. For a transposed convolution,
    /// build the map from its output to its input and take [`KernelMap::transposed`], or pass the
    /// [mirrored](Region::mirrored) region.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if the three differ in dimension.
    pub fn between(
        source: &CoordinateMap,
        target: &CoordinateMap,
        region: &Region,
        exec: &dyn Executor,
    ) -> Result<Self> {
        region.expect_dimension(source.dimension())?;
        region.expect_dimension(target.dimension())?;
        let tiles = find_neighbours(source, target, region, tiling(target.len()), exec)?;
        // SAFETY: the search pairs the tiles of `target` with rows of `source`.
        let mut map = unsafe { Self::new(tiles, &source.order, &target.order, region.volume()) };
        if std::ptr::eq(source, target) && !source.has_repeats {
            map.opposites = region.opposites().map(Arc::from);
        }
        Ok(map)
    }

    /// Pairs each of `rows` rows with itself, which makes a convolution a matrix product.
    ///
    /// # Errors
    /// If there are more than [`MAX_ROWS`](crate::MAX_ROWS) rows.
    pub fn identity(rows: usize, exec: &dyn Executor) -> Result<Self> {
        let order = Arc::new(Distinct::in_order(rows, exec)?);
        let tiling = tiling(rows);
        let slots: Vec<u16> = (0..tiling.size() as u16).collect();
        let tiles = exec::try_map(exec, tiling.count(), |number| {
            let sources = memory::copied(&order[tiling.range(number)])?;
            let groups = vec![(0, sources.len() as u32)];
            Ok(Tile { groups, slots: memory::copied(&slots[..sources.len()])?, sources })
        })?;
        // SAFETY: each tile has a slot and a source for each of its own rows.
        let map = unsafe { Self::new(tiles, &order, &order, 1) };
        Ok(Self { opposites: Some(Arc::new([0])), ..map })
    }

    /// A map between `sources` and `targets` rows with the given pairs, in any order.
    ///
    /// # Errors
    /// If the lists differ in length, a number is out of range, or a target has two pairs with one
    /// offset.
    pub fn from_pairs(
        pairs: &Pairs,
        volume: usize,
        sources: usize,
        targets: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let lengths = [pairs.offsets.len(), pairs.sources.len(), pairs.targets.len()];
        ensure!(
            lengths == [lengths[0]; 3],
            Shape,
            "the offsets, sources and targets of pairs have the different lengths {lengths:?}"
        );
        check_volume(volume as u128)?;
        check_row_count("rows", sources.max(targets))?;
        check_indices("offsets", &pairs.offsets, volume, exec)?;
        check_indices("sources", &pairs.sources, sources, exec)?;
        check_indices("targets", &pairs.targets, targets, exec)?;
        let in_order = |rows| Distinct::in_order(rows, exec).map(Arc::new);
        let tiles = tile_pairs(pairs, targets, exec)?;
        // SAFETY: the pairs have been checked against these counts.
        Ok(unsafe { Self::new(tiles, &in_order(sources)?, &in_order(targets)?, volume) })
    }

    /// # Safety
    /// Each order must hold all rows below its length. `tiles` must be the [`tiling`] of the
    /// targets, with sources among those rows and slots below the tile's number of targets.
    unsafe fn new(
        tiles: Vec<Tile>,
        source_order: &Arc<Distinct>,
        target_order: &Arc<Distinct>,
        volume: usize,
    ) -> Self {
        Self {
            pair_count: tiles.iter().map(|tile| tile.sources.len()).sum(),
            tiles: Arc::new(tiles),
            target_order: Arc::clone(target_order),
            source_order: Arc::clone(source_order),
            offset_numbers: (0..volume as u32).collect(),
            opposites: None,
        }
    }

    /// The same pairs with sources and targets swapped. It is free for a centred kernel on one map.
    ///
    /// # Errors
    /// If a source has two pairs with one offset, which takes a target map with repeated rows.
    pub fn transposed(&self, exec: &dyn Executor) -> Result<Self> {
        if let Some(opposites) = &self.opposites {
            let swapped = self.offset_numbers.iter().map(|&offset| opposites[offset as usize]);
            return Ok(Self { offset_numbers: swapped.collect(), ..self.clone() });
        }
        let Pairs { offsets, sources, targets } = self.pairs(exec)?;
        let place = positions_of(&self.source_order, self.sources(), exec)?;
        let places = exec::fill_with(exec, sources.len(), |pair| place[sources[pair] as usize])?;
        let swapped = Pairs { offsets, sources: targets, targets: places };
        let tiles = tile_pairs(&swapped, self.sources(), exec)?;
        // SAFETY: the pairs are this map's, and so in range.
        Ok(unsafe { Self::new(tiles, &self.target_order, &self.source_order, self.volume()) })
    }

    /// All pairs, in an order that depends only on the map.
    ///
    /// # Errors
    /// If there are more than [`MAX_ROWS`](crate::MAX_ROWS) pairs.
    pub fn pairs(&self, exec: &dyn Executor) -> Result<Pairs> {
        check_row_count("pairs", self.pair_count)?;
        let firsts = running_totals(self.tiles.iter().map(|tile| tile.sources.len()).collect());
        let list = || memory::zeros(self.pair_count);
        let mut pairs = Pairs { offsets: list()?, sources: list()?, targets: list()? };
        let lists = [&mut pairs.offsets, &mut pairs.sources, &mut pairs.targets];
        let lists = lists.map(|list| SharedMut::new(list));
        exec::for_each(exec, self.tiles.len(), &|number| {
            let tile = &self.tiles[number];
            let rows = self.tile_targets(number);
            let [offsets, sources, targets] =
                // SAFETY: the running totals give each tile a part of its own.
                lists.each_ref().map(|list| unsafe { list.part(firsts[number], tile.sources.len()) });
            self.groups(tile).for_each(|(offset, group)| offsets[group].fill(offset as u32));
            sources.copy_from_slice(&tile.sources);
            for (target, &slot) in targets.iter_mut().zip(&tile.slots) {
                *target = rows[usize::from(slot)];
            }
        });
        Ok(pairs)
    }

    /// The number of source rows.
    pub fn sources(&self) -> usize {
        self.source_order.len()
    }

    /// The number of target rows.
    pub fn targets(&self) -> usize {
        self.target_order.len()
    }

    /// The number of offsets.
    pub fn volume(&self) -> usize {
        self.offset_numbers.len()
    }

    /// The number of pairs.
    pub fn pair_count(&self) -> usize {
        self.pair_count
    }

    /// In every tile, sources are below [`Self::sources`] and slots below its number of targets.
    pub(crate) fn tiles(&self) -> &[Tile] {
        &self.tiles
    }

    /// The target row of each slot of a tile. No row is in two tiles.
    pub(crate) fn tile_targets(&self, tile: usize) -> &[u32] {
        &self.target_order[tiling(self.targets()).range(tile)]
    }

    /// The source rows worth prefetching for a tile. In a submanifold map these are the centre's,
    /// since the other offsets read the same rows or those of a neighbouring tile.
    pub(crate) fn main_sources(&self, number: usize) -> &[u32] {
        let tile = &self.tiles[number];
        let targets = self.tile_targets(number).len();
        let centre = self.groups(tile).find(|(_, pairs)| pairs.len() == targets);
        centre
            .filter(|_| self.opposites.is_some())
            .map_or(&tile.sources, |(_, pairs)| &tile.sources[pairs])
    }

    /// Each offset that has pairs in `tile`, with their range.
    #[inline(always)]
    pub(crate) fn groups<'a>(
        &'a self,
        tile: &'a Tile,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + 'a {
        tile.groups.iter().scan(0, |start, &(offset, end)| {
            let pairs = std::mem::replace(start, end as usize)..end as usize;
            Some((self.offset_numbers[offset as usize] as usize, pairs))
        })
    }
}

/// Tiles pairs whose targets are given by their place in the tiling order.
fn tile_pairs(pairs: &Pairs, targets: usize, exec: &dyn Executor) -> Result<Vec<Tile>> {
    let tiling = tiling(targets);
    let shift = tiling.size().ilog2();
    let tile_of = |pair: usize| pairs.targets[pair] as usize >> shift;
    // SAFETY: the keys are read from a slice.
    let (starts, by_tile) =
        unsafe { group(exec, pairs.targets.len(), tiling.count(), tile_of, |pair| pair as u32) }?;
    exec::try_map(exec, tiling.count(), |number| {
        let members = &by_tile[starts[number] as usize..starts[number + 1] as usize];
        let offset = |member: usize| pairs.offsets[members[member] as usize] as usize;
        let volume = (0..members.len()).map(offset).max().map_or(0, |last| last + 1);
        // SAFETY: so are these.
        let (ends, order) =
            unsafe { group(&exec::Serial, members.len(), volume, offset, |at| members[at]) }?;
        let mut tile = Tile {
            groups: Vec::new(),
            sources: memory::zeros(order.len())?,
            slots: memory::zeros(order.len())?,
        };
        let mut last_offset = [u32::MAX; MAX_TILE_ROWS];
        for (offset, bounds) in (0..).zip(ends.windows(2)).filter(|(_, ends)| ends[0] < ends[1]) {
            tile.groups.push((offset, bounds[1]));
            let group = bounds[0] as usize..bounds[1] as usize;
            for (at, &pair) in group.clone().zip(&order[group]) {
                let pair = pair as usize;
                let slot = pairs.targets[pair] as usize - (number << shift);
                ensure!(
                    std::mem::replace(&mut last_offset[slot], offset) != offset,
                    Argument,
                    "a target has two pairs with offset {offset}"
                );
                (tile.sources[at], tile.slots[at]) = (pairs.sources[pair], slot as u16);
            }
        }
        Ok(tile)
    })
}
