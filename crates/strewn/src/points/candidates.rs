//! The points that one query has found so far, and the bound that further ones must be under.

use super::blocks::{Line, NONE, Places, WIDTH, not_above};
use crate::simd::Lanes;
use crate::{Float, Result, memory};

/// Up to this many are sorted by counting what precedes each, which has no branch to mispredict.
const MOST_COUNTED: usize = 160;

/// A squared distance and a row. For a box, the least of each.
#[derive(Debug, Clone, Copy)]
pub(super) struct Key<T> {
    pub(super) distance: T,
    pub(super) row: i32,
}

impl<T: Float> Key<T> {
    /// Whether it is preferred: as the lower row, or else as the nearer point and then the lower row.
    #[inline(always)]
    pub(super) fn precedes<const BY_ROW: bool>(self, other: Self) -> bool {
        let is_lower = self.row < other.row;
        if BY_ROW {
            return is_lower;
        }
        (self.distance < other.distance) | ((self.distance == other.distance) & is_lower)
    }
}

/// With `BY_ROW`, the lowest rows nearer than a distance. Otherwise the nearest points.
pub(super) struct Candidates<T, const BY_ROW: bool> {
    pub(super) distances: Vec<T>,
    pub(super) rows: Vec<i32>,
    pub(super) len: usize,
    spare: (Vec<T>, Vec<i32>),
    keys: Vec<Key<T>>,
    wanted: usize,
    pub(super) bound: Key<T>,
}

impl<T: Float, const BY_ROW: bool> Candidates<T, BY_ROW> {
    /// Room for `wanted` of at most `points`.
    pub(super) fn new(wanted: usize, points: usize) -> Result<Self> {
        let wanted = wanted.min(points);
        let room = (Self::most(wanted).min(points) + WIDTH).next_multiple_of(WIDTH);
        let mut keys = Vec::new();
        let bound = Key { distance: T::TOP, row: NONE };
        memory::reserve(&mut keys, room)?;
        let distances = memory::zeros(room)?;
        let rows = memory::zeros(room)?;
        let spare = (memory::zeros(room)?, memory::zeros(room)?);
        Ok(Self { distances, rows, len: 0, spare, keys, wanted, bound })
    }

    /// Past this many, the worst are dropped.
    #[inline(always)]
    fn most(wanted: usize) -> usize {
        2 * wanted + 8
    }

    #[inline(always)]
    pub(super) fn begin(&mut self, distance: T) {
        (self.len, self.bound) = (0, Key { distance, row: NONE });
    }

    /// Whether a point, or any point of a box, may be wanted.
    #[inline(always)]
    pub(super) fn admits(&self, key: Key<T>) -> bool {
        key.precedes::<BY_ROW>(self.bound) & (!BY_ROW | (key.distance < self.bound.distance))
    }

    /// The places of a block that are near enough for [`Self::admits`] to be asked.
    #[inline(always)]
    pub(super) fn in_reach<L: Lanes<T>>(&self, lanes: L, distances: &Line<T>) -> Places {
        not_above(lanes, distances, &[self.bound.distance; WIDTH])
    }

    #[inline(always)]
    pub(super) fn offer<L: Lanes<T>>(&mut self, lanes: L, distances: &Line<T>, rows: &Line<i32>) {
        let mut len = self.len;
        let places = self.in_reach(lanes, distances);
        for place in places {
            let key = Key { distance: distances[place], row: rows[place] };
            if !BY_ROW {
                self.distances[len] = key.distance;
            }
            self.rows[len] = key.row;
            len += usize::from(self.admits(key));
        }
        self.len = len;
        if len > Self::most(self.wanted) {
            self.keep_best(lanes);
            let last = self.wanted - 1;
            self.bound.row = self.rows[last];
            if !BY_ROW {
                self.bound.distance = self.distances[last];
            }
        }
    }

    /// Keeps those that are wanted, the best first.
    #[inline(never)]
    pub(super) fn keep_best<L: Lanes<T>>(&mut self, lanes: L) {
        if self.len <= MOST_COUNTED {
            lanes.enter(
                #[inline(always)]
                || self.sort_by_counting(),
            );
        } else {
            self.sort_by_comparing();
        }
        self.len = self.len.min(self.wanted);
    }

    #[inline(always)]
    fn sort_by_counting(&mut self) {
        let len = self.len;
        let (sorted_distances, sorted_rows) = &mut self.spare;
        let distances = &self.distances[..len];
        let rows = &self.rows[..len];
        let blocks =
            self.distances.as_chunks::<WIDTH>().0.iter().zip(self.rows.as_chunks::<WIDTH>().0);
        for (first, (own_distances, own_rows)) in (0..len).step_by(WIDTH).zip(blocks) {
            let mut ranks = [0u32; WIDTH];
            for (&distance, &row) in distances.iter().zip(rows) {
                // Otherwise the compiler vectorises the outer loop, which is too short for that.
                std::hint::black_box(());
                for place in 0..WIDTH {
                    let own = Key { distance: own_distances[place], row: own_rows[place] };
                    ranks[place] += u32::from(Key { distance, row }.precedes::<BY_ROW>(own));
                }
            }
            for place in 0..WIDTH.min(len - first) {
                if !BY_ROW {
                    sorted_distances[ranks[place] as usize] = own_distances[place];
                }
                sorted_rows[ranks[place] as usize] = own_rows[place];
            }
        }
        std::mem::swap(&mut self.distances, sorted_distances);
        std::mem::swap(&mut self.rows, sorted_rows);
    }

    fn sort_by_comparing(&mut self) {
        if BY_ROW {
            return self.rows[..self.len].sort_unstable();
        }
        let pairs = self.distances.iter().zip(&self.rows).take(self.len);
        self.keys.clear();
        self.keys.extend(pairs.map(|(&distance, &row)| Key { distance, row }));
        // The bits of a float that is not negative are in its order.
        self.keys.sort_unstable_by_key(|key| (key.distance.to_f64().to_bits(), key.row));
        for (place, key) in self.keys.iter().enumerate() {
            (self.distances[place], self.rows[place]) = (key.distance, key.row);
        }
    }
}
