//! The neighbour search: merges the sorted keys of two maps, one tile of targets at a time.

use super::key::{Key, Packing, with_key_type};
use super::sort::Sorted;
use super::tile::{MAX_TILE_ROWS, Tile, TileBuilder};
use super::{CoordinateMap, Region};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::segment::Distinct;
use crate::simd::prefetch;
use crate::{Result, Rows, memory};

/// How many keys one step of the merge compares without a branch.
const WINDOW: usize = 4;
/// How early a coordinate is fetched, as sorted order jumps about in memory.
const ROWS_AHEAD: usize = 32;

/// For each tile of `target`'s sorted rows, the rows of `source` at each of the region's offsets.
pub(super) fn find_neighbours(
    source: &CoordinateMap,
    target: &CoordinateMap,
    region: &Region,
    tiling: Chunks,
    exec: &dyn Executor,
) -> Result<Vec<Tile>> {
    let packing = Packing::new(target.extent.reaching(region.offsets()).union(source.extent), 0);
    with_key_type!(packing, K => {
        let search = Search::<K>::new(source, region, &packing, exec)?;
        if std::ptr::eq(source, target) {
            return search.tiles(&search.keys, tiling, exec);
        }
        search.tiles(&sorted_keys(target.coordinates(), &target.order, &packing, exec)?, tiling, exec)
    })
}

impl CoordinateMap {
    /// The row of each query, or -1 where the map lacks it.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if the queries have another dimension.
    pub fn find(&self, queries: Rows<'_, i32>, exec: &dyn Executor) -> Result<Vec<i32>> {
        let ones = vec![1; self.dimension()];
        self.find_around(queries, &Region::cube(&ones, &ones)?, exec)
    }

    /// For each query, the row at each of the region's offsets from it, or -1.
    pub(super) fn find_around(
        &self,
        queries: Rows<'_, i32>,
        region: &Region,
        exec: &dyn Executor,
    ) -> Result<Vec<i32>> {
        self.expect_width("queries", queries.width())?;
        let Sorted { order, extent, .. } = &Self::sort(queries, self.tensor_stride(), exec)?;
        if self.is_empty() {
            return exec::fill_with(exec, order.len().saturating_mul(region.volume()), |_| -1);
        }
        let packing = Packing::new(extent.reaching(region.offsets()).union(self.extent), 0);
        with_key_type!(packing, K => {
            let targets = sorted_keys::<K>(queries, order, &packing, exec)?;
            Search::new(self, region, &packing, exec)?.table(&targets, order, exec)
        })
    }
}

/// An offset, as the search visits it.
struct Step<K> {
    index: u32,
    key: K,
    /// Its key is one more than the step before's, so its matches directly follow those.
    continues: bool,
}

/// A map's sorted keys, and a region's offsets in ascending order.
struct Search<'a, K> {
    keys: Vec<K>,
    rows: &'a [u32],
    steps: Vec<Step<K>>,
}

impl<'a, K: Key> Search<'a, K> {
    fn new(
        source: &'a CoordinateMap,
        region: &Region,
        packing: &Packing,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let mut steps: Vec<Step<K>> = Vec::with_capacity(region.volume());
        for index in region.ascending() {
            let key = packing.offset_key(region.offset(index as usize));
            let follows = steps.last().is_some_and(|last| last.key.plus(K::shifted(1, 0)) == key);
            steps.push(Step { index, key, continues: follows && !source.has_repeats });
        }
        let keys = sorted_keys(source.coordinates(), &source.order, packing, exec)?;
        Ok(Self { keys, rows: &source.order, steps })
    }

    /// The pairs that exist, for each tile of the targets.
    fn tiles(&self, targets: &[K], tiling: Chunks, exec: &dyn Executor) -> Result<Vec<Tile>> {
        let mut tiles: Vec<Tile> = (0..tiling.count()).map(|_| Tile::default()).collect();
        let slots = SharedMut::new(&mut tiles);
        let scratch = || Ok((TileBuilder::default(), vec![0u32; tiling.size()]));
        exec::try_for_each_with(exec, tiling.count(), scratch, |(builder, cursors), number| {
            let targets = &targets[tiling.range(number)];
            for step in &self.steps {
                if !step.continues {
                    lower_bounds(&self.keys, targets, step.key, cursors);
                }
                builder.push_group(step.index, targets.len(), |positions, slots| {
                    take_matches(&self.keys, targets, step.key, cursors, positions, slots)
                })?;
            }
            let tile = builder.finish(|position| self.rows[position as usize])?;
            // SAFETY: each task has its own slot.
            unsafe { slots.set(number, tile) };
            Ok(())
        })?;
        Ok(tiles)
    }

    /// A row or -1 for each offset of each target, with the targets at their places in `order`.
    /// The map must not be empty.
    fn table(&self, targets: &[K], order: &Distinct, exec: &dyn Executor) -> Result<Vec<i32>> {
        let volume = self.steps.len();
        let tiling = Chunks::of_size(order.len(), MAX_TILE_ROWS);
        let mut table = exec::zeros(exec, order.len().saturating_mul(volume))?;
        let shared = SharedMut::new(&mut table);
        // Places are scattered, so a tile is gathered in cache and each place is written once.
        let scratch =
            || Ok((memory::zero_rows::<i32>(tiling.size(), volume)?, vec![0u32; tiling.size()]));
        exec::try_for_each_with(exec, tiling.count(), scratch, |(found, cursors), number| {
            let targets = &targets[tiling.range(number)];
            let places = &order[tiling.range(number)];
            places.iter().for_each(|&place| prefetch(shared.address(place as usize * volume)));
            for step in &self.steps {
                if !step.continues {
                    lower_bounds(&self.keys, targets, step.key, cursors);
                }
                self.note_matches(targets, step, cursors, found);
            }
            let rows = self.rows;
            for (&place, found) in places.iter().zip(found.chunks_exact(volume)) {
                // SAFETY: the places of `order` are distinct.
                let out = unsafe { shared.part(place as usize * volume, volume) };
                for (out, &position) in out.iter_mut().zip(found) {
                    // Half of all corners are missing, so a branch would be guessed wrong.
                    let miss = position >> 31;
                    *out = rows[(position & !miss) as usize] as i32 | miss;
                }
            }
            Ok(())
        })?;
        Ok(table)
    }

    /// Writes each match's position, or -1, to a step's column, and moves its cursor past it.
    fn note_matches(&self, targets: &[K], step: &Step<K>, cursors: &mut [u32], found: &mut [i32]) {
        let keys = &self.keys[..];
        let offset = step.key;
        let column = found[step.index as usize..].iter_mut().step_by(self.steps.len());
        for ((target, cursor), found) in targets.iter().zip(cursors).zip(column) {
            let matches = keys[*cursor as usize] == target.plus(offset);
            *found = if matches { *cursor as i32 } else { -1 };
            *cursor += u32::from(matches);
        }
    }
}

/// The keys of these coordinates in ascending order, and then a window of keys above them all.
fn sorted_keys<K: Key>(
    coordinates: Rows<'_, i32>,
    order: &[u32],
    packing: &Packing,
    exec: &dyn Executor,
) -> Result<Vec<K>> {
    exec::fill_with(exec, order.len() + WINDOW, |at| {
        if let Some(&later) = order.get(at + ROWS_AHEAD) {
            prefetch(
                coordinates.data().as_ptr().wrapping_add(later as usize * coordinates.width()),
            );
        }
        order.get(at).map_or(K::MAX, |&row| packing.key(coordinates.row(row as usize)))
    })
}

/// Sets each cursor to the first key that is not below its target plus `offset`.
fn lower_bounds<K: Key>(keys: &[K], targets: &[K], offset: K, cursors: &mut [u32]) {
    // Each step waits for the one before, so merge the two halves of the tile side by side.
    let half = targets.len().div_ceil(2);
    let last = targets.len() - 1;
    let start = |slot: usize| keys.partition_point(|&key| key < targets[slot].plus(offset));
    let mut front = start(0);
    let mut back = start(half.min(last));
    for slot in 0..half {
        let other = (slot + half).min(last);
        front = advance(keys, front, targets[slot].plus(offset));
        back = advance(keys, back, targets[other].plus(offset));
        (cursors[slot], cursors[other]) = (front as u32, back as u32);
    }
}

#[inline(always)]
fn advance<K: Key>(keys: &[K], from: usize, wanted: K) -> usize {
    let below: usize = keys[from..from + WINDOW].iter().map(|&key| usize::from(key < wanted)).sum();
    if below < WINDOW { from + below } else { gallop(keys, from + WINDOW, wanted) }
}

/// Crosses a gap of any length in logarithmic time.
fn gallop<K: Key>(keys: &[K], mut from: usize, wanted: K) -> usize {
    let mut reach = 2 * WINDOW;
    while from + reach < keys.len() && keys[from + reach] < wanted {
        from += reach;
        reach *= 2;
    }
    from + keys[from..keys.len().min(from + reach)].partition_point(|&key| key < wanted)
}

/// Lists the targets whose cursor is at their neighbour, and moves those cursors past it.
fn take_matches<K: Key>(
    keys: &[K],
    targets: &[K],
    offset: K,
    cursors: &mut [u32],
    positions: &mut [u32],
    slots: &mut [u16],
) -> usize {
    let mut found = 0;
    for (slot, (target, cursor)) in targets.iter().zip(cursors).enumerate() {
        let matches = keys[*cursor as usize] == target.plus(offset);
        (positions[found], slots[found]) = (*cursor, slot as u16);
        found += usize::from(matches);
        *cursor += u32::from(matches);
    }
    found
}
