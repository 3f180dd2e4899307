//! The neighbour search: merges the sorted keys of two maps, one tile of targets at a time.

use super::kernel_map::{Tile, TileBuilder};
use super::key::{Key, Packing, with_key_type};
use super::{CoordinateMap, Region};
use crate::Result;
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::simd::prefetch;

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
    with_key_type!(packing, K => search::<K>(source, target, region, &packing, tiling, exec))
}

/// An offset, as the search visits it.
struct Step<K> {
    index: u32,
    key: K,
    /// Its key is one more than the step before's, so its matches directly follow those.
    continues: bool,
}

fn search<K: Key>(
    source: &CoordinateMap,
    target: &CoordinateMap,
    region: &Region,
    packing: &Packing,
    tiling: Chunks,
    exec: &dyn Executor,
) -> Result<Vec<Tile>> {
    let source_keys = sorted_keys::<K>(source, packing, exec)?;
    let same_map = std::ptr::eq(source, target);
    let own_keys = (!same_map).then(|| sorted_keys(target, packing, exec)).transpose()?;
    let target_keys = own_keys.as_ref().unwrap_or(&source_keys);

    let mut steps: Vec<Step<K>> = Vec::with_capacity(region.volume());
    for index in region.ascending() {
        let key = packing.offset_key(region.offset(index as usize));
        let follows = steps.last().is_some_and(|last| last.key.plus(K::shifted(1, 0)) == key);
        steps.push(Step { index, key, continues: follows && !source.has_repeats });
    }

    let mut tiles: Vec<Tile> = (0..tiling.count()).map(|_| Tile::default()).collect();
    let slots = SharedMut::new(&mut tiles);
    let scratch = || Ok((TileBuilder::default(), vec![0u32; tiling.size()]));
    exec::try_for_each_with(exec, tiling.count(), scratch, |(builder, cursors), number| {
        let targets = &target_keys[tiling.range(number)];
        for step in &steps {
            if !step.continues {
                lower_bounds(&source_keys, targets, step.key, cursors);
            }
            builder.push_group(step.index, targets.len(), |positions, slots| {
                take_matches(&source_keys, targets, step.key, cursors, positions, slots)
            })?;
        }
        let tile = builder.finish(|position| source.order[position as usize])?;
        // SAFETY: each task has its own slot.
        unsafe { slots.set(number, tile) };
        Ok(())
    })?;
    Ok(tiles)
}

/// The map's keys in ascending order, and then a window of keys above them all.
fn sorted_keys<K: Key>(
    map: &CoordinateMap,
    packing: &Packing,
    exec: &dyn Executor,
) -> Result<Vec<K>> {
    let (coordinates, order) = (map.coordinates(), &map.order[..]);
    exec::fill_with(exec, map.len() + WINDOW, |at| {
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
    let (mut front, mut back) = (start(0), start(half.min(last)));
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
