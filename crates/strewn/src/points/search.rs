//! Offers each query the points that may be among its neighbours.

use std::ops::Range;

use super::blocks::{NONE, WIDTH, to_boxes, to_points};
use super::candidates::{Candidates, Key};
use super::index::{Index, MOST_TREE_AXES, Tree};
use crate::simd::Lanes;
use crate::{Float, Result, memory};

/// The queries that pass over a block of wide points together.
const TILE: usize = 4;
/// A search for the nearest starts within this multiple of the last query's reach, squared, which
/// mostly holds enough points and few more. Each failure widens it.
const GUESSES: [f64; 3] = [1.5, 4.0, f64::INFINITY];

/// A cloud, and some places among its queries.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) cloud: usize,
    pub(super) places: Range<usize>,
}

/// The tasks of a search.
pub(super) fn runs<T: Float>(queries: &Index<T>) -> Result<Vec<Run>> {
    let size = if queries.axes <= MOST_TREE_AXES { 32 * WIDTH } else { 2 * WIDTH };
    Ok(queries
        .clouds
        .runs(size)?
        .into_iter()
        .map(|(cloud, places)| Run { cloud, places })
        .collect())
}

/// A block that is still to be visited.
#[derive(Clone, Copy)]
struct Pending<T> {
    key: Key<T>,
    level: u32,
    block: u32,
}

/// What a thread keeps from query to query.
pub(super) struct Search<'a, T, const BY_ROW: bool> {
    points: &'a Index<T>,
    queries: &'a Index<T>,
    wanted: usize,
    /// With `BY_ROW`, the squared radius.
    reach: T,
    candidates: Vec<Candidates<T, BY_ROW>>,
    pending: Vec<Pending<T>>,
    coordinates: Vec<T>,
}

impl<'a, T: Float, const BY_ROW: bool> Search<'a, T, BY_ROW> {
    /// `wanted` must be positive, and `longest` the size of the largest cloud.
    pub(super) fn new(
        points: &'a Index<T>,
        queries: &'a Index<T>,
        wanted: usize,
        longest: usize,
        reach: T,
    ) -> Result<Self> {
        let together = if points.axes <= MOST_TREE_AXES { 1 } else { TILE };
        let candidates = (0..together).map(|_| Candidates::new(wanted, longest));
        let candidates = candidates.collect::<Result<_>>()?;
        let coordinates = memory::zero_rows(together, points.axes)?;
        Ok(Self { points, queries, wanted, reach, candidates, pending: Vec::new(), coordinates })
    }

    /// Calls `found(row, candidates)` for each query, which has still to keep the best of them.
    #[inline(always)]
    pub(super) fn run<L: Lanes<T>>(
        &mut self,
        lanes: L,
        run: &Run,
        mut found: impl FnMut(usize, &mut Candidates<T, BY_ROW>) -> Result<()>,
    ) -> Result<()> {
        let found: &mut dyn FnMut(usize, &mut Candidates<T, BY_ROW>) -> Result<()> = &mut found;
        lanes.enter(
            #[inline(always)]
            || match self.points.axes {
                3 => self.by_tree(lanes, run, &mut [T::ZERO; 3], found),
                axes @ ..=MOST_TREE_AXES => {
                    self.by_tree(lanes, run, &mut [T::ZERO; MOST_TREE_AXES][..axes], found)
                }
                _ => self.by_tiles(lanes, run, found),
            },
        )
    }

    #[inline(always)]
    fn by_tree<L: Lanes<T>>(
        &mut self,
        lanes: L,
        run: &Run,
        query: &mut [T],
        found: &mut dyn FnMut(usize, &mut Candidates<T, BY_ROW>) -> Result<()>,
    ) -> Result<()> {
        let tree = &self.points.trees[run.cloud];
        let queries = self.queries.trees[run.cloud].leaves();
        let enough = self.wanted.min(self.points.clouds.part(run.cloud).len());
        let candidates = &mut self.candidates[0];
        let mut last = self.reach;
        for place in run.places.clone() {
            queries.query(place, query);
            for guess in GUESSES {
                let widened = last * T::from_f64(guess);
                candidates.begin(match BY_ROW {
                    true => self.reach,
                    false if widened.is_unordered() => T::TOP,
                    false => widened,
                });
                if enough > 0 {
                    descend(lanes, tree, query, candidates, &mut self.pending);
                }
                if BY_ROW || candidates.len >= enough {
                    break;
                }
            }
            found(queries.row(place), candidates)?;
            last = candidates.distances[enough.saturating_sub(1)];
        }
        Ok(())
    }

    #[inline(always)]
    fn by_tiles<L: Lanes<T>>(
        &mut self,
        lanes: L,
        run: &Run,
        found: &mut dyn FnMut(usize, &mut Candidates<T, BY_ROW>) -> Result<()>,
    ) -> Result<()> {
        let points = self.points.trees[run.cloud].leaves();
        let queries = self.queries.trees[run.cloud].leaves();
        let axes = self.points.axes;
        for first in run.places.clone().step_by(TILE) {
            let candidates = &mut self.candidates[..TILE.min(run.places.end - first)];
            for (at, candidates) in candidates.iter_mut().enumerate() {
                queries.query(first + at, &mut self.coordinates[at * axes..][..axes]);
                candidates.begin(self.reach);
            }
            let tile: [&[T]; TILE] =
                std::array::from_fn(|at| &self.coordinates[at * axes..][..axes]);
            for (block, rows) in points.rows.iter().enumerate() {
                let distances = to_points(lanes, points.lines(block), tile);
                for (candidates, distances) in candidates.iter_mut().zip(&distances) {
                    candidates.offer(lanes, distances, rows);
                }
            }
            for (at, candidates) in candidates.iter_mut().enumerate() {
                found(queries.row(first + at), candidates)?;
            }
        }
        Ok(())
    }
}

/// Offers every leaf whose box the candidates admit.
#[inline(always)]
fn descend<T: Float, L: Lanes<T>, const BY_ROW: bool>(
    lanes: L,
    tree: &Tree<T>,
    query: &[T],
    candidates: &mut Candidates<T, BY_ROW>,
    pending: &mut Vec<Pending<T>>,
) {
    let key = Key { distance: T::ZERO, row: 0 };
    let leaves = tree.leaves();
    pending.push(Pending { key, level: tree.levels.len() as u32 - 1, block: 0 });
    while let Some(Pending { key, level, block }) = pending.pop() {
        let blocks = &tree.levels[level as usize];
        let block = block as usize;
        if !candidates.admits(key) {
            continue;
        }
        if level == 0 {
            let [distances] = to_points(lanes, blocks.lines(block), [query]);
            candidates.offer(lanes, &distances, &blocks.rows[block]);
            continue;
        }
        let distances = to_boxes(lanes, blocks.lines(block), query);
        let rows = &blocks.rows[block];
        // While the first bound holds, every box within it is visited, in whatever order.
        let is_ordered = candidates.bound.row != NONE || candidates.bound.distance == T::TOP;
        let children = candidates.in_reach(lanes, &distances);
        if level == 1 && !is_ordered {
            for leaf in children.map(|place| block * WIDTH + place) {
                let [distances] = to_points(lanes, leaves.lines(leaf), [query]);
                candidates.offer(lanes, &distances, &leaves.rows[leaf]);
            }
            continue;
        }
        let first = pending.len();
        for place in children {
            let key = Key { distance: distances[place], row: rows[place] };
            if !candidates.admits(key) {
                continue;
            }
            let mut at = pending.len();
            pending.push(Pending { key, level: level - 1, block: (block * WIDTH + place) as u32 });
            while at > first && pending[at - 1].key.precedes::<BY_ROW>(key) {
                pending.swap(at - 1, at);
                at -= 1;
            }
        }
    }
}
