//! The points around a whole leaf of queries, which are found and sorted by row once for all of them.

use super::blocks::{Line, NONE, WIDTH, not_above, to_points};
use super::index::{MOST_TREE_AXES, Tree};
use crate::simd::Lanes;
use crate::{Float, Result, memory};

/// Each axis's lowest and highest value.
type Extent<T> = [[T; 2]];

pub(super) struct Neighbourhood<T> {
    /// Each point's row in the upper 32 bits, and its place among the leaves in the lower.
    keys: Vec<u64>,
    pending: Vec<(usize, usize)>,
    /// Blocks of the points in order of row.
    lines: Vec<Line<T>>,
    rows: Vec<Line<i32>>,
}

impl<T: Float> Neighbourhood<T> {
    pub(super) fn new() -> Self {
        Self { keys: Vec::new(), pending: Vec::new(), lines: Vec::new(), rows: Vec::new() }
    }

    /// Takes every point within the squared distance `reach` of the box around `count` queries,
    /// unless there are more than `most`, or a query is not finite.
    #[inline(always)]
    pub(super) fn gather<L: Lanes<T>>(
        &mut self,
        lanes: L,
        tree: &Tree<T>,
        queries: &[Line<T>],
        count: usize,
        reach: T,
        most: usize,
    ) -> Result<bool> {
        let axes = queries.len();
        let leaves = tree.leaves();
        let extent = &mut [[T::TOP, T::BOTTOM]; MOST_TREE_AXES][..axes];
        for ([low, high], line) in extent.iter_mut().zip(queries) {
            for &value in &line[..count] {
                *low = if value < *low { value } else { *low };
                *high = if value > *high { value } else { *high };
            }
        }
        if extent[0][1] == T::TOP || reach == T::TOP || leaves.len() == 0 {
            return Ok(false);
        }
        self.keys.clear();
        memory::reserve(&mut self.keys, most + WIDTH)?;
        self.pending.clear();
        self.pending.push((tree.levels.len() - 1, 0));
        while let Some((level, block)) = self.pending.pop() {
            let lines = tree.levels[level].lines(block);
            let distances = gaps(lanes, lines, 1 + usize::from(level > 0), extent);
            let near = not_above(lanes, &distances, &[reach; WIDTH]);
            if level > 0 {
                self.pending.extend(near.map(|place| (level - 1, block * WIDTH + place)));
                continue;
            }
            let key =
                |place| (leaves.rows[block][place] as u64) << 32 | (block * WIDTH + place) as u64;
            self.keys.extend(near.map(key));
            if self.keys.len() > most {
                return Ok(false);
            }
        }
        self.keys.sort_unstable();

        let blocks = self.keys.len().div_ceil(WIDTH);
        self.lines.clear();
        self.rows.clear();
        memory::reserve(&mut self.lines, blocks * axes)?;
        memory::reserve(&mut self.rows, blocks)?;
        self.lines.resize(blocks * axes, [T::TOP; WIDTH]);
        self.rows.resize(blocks, [NONE; WIDTH]);
        let own = self.lines.chunks_exact_mut(axes).zip(&mut self.rows);
        for ((lines, rows), keys) in own.zip(self.keys.chunks(WIDTH)) {
            for (at, &key) in keys.iter().enumerate() {
                let place = key as u32 as usize;
                rows[at] = (key >> 32) as i32;
                for (line, from) in lines.iter_mut().zip(leaves.lines(place / WIDTH)) {
                    line[at] = from[place % WIDTH];
                }
            }
        }
        Ok(true)
    }

    /// Appends the lowest `limit` rows that are nearer to one of the queries than `reach`.
    #[inline(always)]
    pub(super) fn select<L: Lanes<T>>(
        &self,
        lanes: L,
        query: &[T],
        reach: T,
        limit: usize,
        out: &mut Vec<i32>,
    ) -> Result<()> {
        let start = out.len();
        memory::reserve(out, self.rows.len() * WIDTH + 1)?;
        let room = out.spare_capacity_mut();
        let mut len = 0;
        for (lines, rows) in self.lines.chunks_exact(query.len()).zip(&self.rows) {
            let [distances] = to_points(lanes, lines, [query]);
            let inside = not_above(lanes, &[reach; WIDTH], &distances).others().0;
            if inside == 0 {
                continue;
            }
            // Writing every row, and keeping some, has no branch to mispredict.
            let room = &mut room[len..][..WIDTH];
            let mut kept = 0;
            for (place, &row) in rows.iter().enumerate() {
                room[kept % WIDTH].write(row);
                kept += (inside >> place & 1) as usize;
            }
            len += kept;
            if len >= limit {
                break;
            }
        }
        // SAFETY: `len` passed each value only after it was written.
        unsafe { out.set_len(start + len.min(limit)) };
        Ok(())
    }
}

/// The squared distances from an extent to a block of points or boxes, which have `ends` lines for
/// each axis. Rounding is monotonic, so no query inside is nearer to any point.
#[inline(always)]
fn gaps<T: Float, L: Lanes<T>>(
    lanes: L,
    lines: &[Line<T>],
    ends: usize,
    to: &Extent<T>,
) -> Line<T> {
    let zero = lanes.splat(T::ZERO);
    let mut out = [T::ZERO; WIDTH];
    for at in (0..WIDTH / L::LANES).map(|part| part * L::LANES) {
        let mut sum = zero;
        for (lines, &[low, high]) in lines.chunks_exact(ends).zip(to) {
            let above = lanes.sub(lanes.get(&lines[0], at), lanes.splat(high));
            let below = lanes.sub(lanes.splat(low), lanes.get(&lines[ends - 1], at));
            let gap = lanes.at_least(lanes.at_least(above, below), zero);
            sum = lanes.add(sum, lanes.mul(gap, gap));
        }
        lanes.set(&mut out, at, sum);
    }
    out
}
