//! Points and boxes in blocks of sixteen, stored by column, and their distances from a query.

use crate::exec::{self, Executor, SharedMut};
use crate::memory::{self, Aligned};
use crate::simd::Lanes;
use crate::{Float, Result};

/// The points in a leaf, and the children of a node: one vector of the widest registers.
pub(super) const WIDTH: usize = 16;
/// The row of a place that holds nothing.
pub(super) const NONE: i32 = i32::MAX;

pub(super) type Line<T> = [T; WIDTH];

/// A block of points has a line for each axis. One of boxes has two, the lowest values and the
/// highest, and each box's row is the lowest within it.
///
/// An empty place, and a point that is not finite, lie at infinity on every axis.
#[derive(Debug)]
pub(super) struct Blocks<T> {
    values: Aligned<T>,
    pub(super) rows: Vec<Line<i32>>,
    height: usize,
}

impl<T: Float> Blocks<T> {
    /// `fill(block, lines, rows)` writes the places that are not empty, at about `cost` for each.
    pub(super) fn new(
        places: usize,
        height: usize,
        cost: usize,
        exec: &dyn Executor,
        fill: impl Fn(usize, &mut [Line<T>], &mut Line<i32>) + Sync,
    ) -> Result<Self> {
        let count = places.div_ceil(WIDTH);
        let mut values = Aligned::zeros(count, height * WIDTH)?;
        let mut rows = memory::zeros(count)?;
        let lines = SharedMut::new(values.as_chunks_mut().0);
        let size = exec::Chunks::by_cost(count, cost * WIDTH).size();
        exec::for_each_chunk_mut(exec, &mut rows, size, |chunk, part| {
            for (block, rows) in (chunk * size..).zip(part) {
                // SAFETY: each block is in one chunk.
                let lines = unsafe { lines.part(block * height, height) };
                lines.fill([T::TOP; WIDTH]);
                *rows = [NONE; WIDTH];
                fill(block, lines, rows);
            }
        });
        Ok(Self { values, rows, height })
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    pub(super) fn lines(&self, block: usize) -> &[Line<T>] {
        &self.values.as_chunks().0[block * self.height..][..self.height]
    }

    /// Copies a point. One at infinity goes to the other end, where no difference from it is NaN.
    #[inline(always)]
    pub(super) fn query(&self, place: usize, out: &mut [T]) {
        for (value, line) in out.iter_mut().zip(self.lines(place / WIDTH)) {
            *value = if line[place % WIDTH] == T::TOP { T::BOTTOM } else { line[place % WIDTH] };
        }
    }

    #[inline(always)]
    pub(super) fn row(&self, place: usize) -> usize {
        self.rows[place / WIDTH][place % WIDTH] as usize
    }
}

/// The squared distances of a block of points from each query.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
pub(super) fn to_points<T: Float, L: Lanes<T>, const QUERIES: usize>(
    lanes: L,
    lines: &[Line<T>],
    mut queries: [&[T]; QUERIES],
) -> [Line<T>; QUERIES] {
    let axes = queries[0].len();
    let lines = &lines[..axes];
    let mut out = [[T::ZERO; WIDTH]; QUERIES];
    for query in 0..QUERIES {
        queries[query] = &queries[query][..axes];
    }
    for part in 0..WIDTH / L::LANES {
        let mut sums = [lanes.splat(T::ZERO); QUERIES];
        for axis in 0..axes {
            let values = lanes.get(&lines[axis], part * L::LANES);
            for query in 0..QUERIES {
                let gap = lanes.sub(values, lanes.splat(queries[query][axis]));
                let square = lanes.mul(gap, gap);
                sums[query] = lanes.add(sums[query], square);
            }
        }
        for query in 0..QUERIES {
            lanes.set(&mut out[query], part * L::LANES, sums[query]);
        }
    }
    out
}

/// The same for the nearest corner of each box. Rounding is monotonic, so no point inside is nearer.
#[inline(always)]
pub(super) fn to_boxes<T: Float, L: Lanes<T>>(lanes: L, lines: &[Line<T>], query: &[T]) -> Line<T> {
    let ends = &lines.as_chunks::<2>().0[..query.len()];
    let mut out = [T::ZERO; WIDTH];
    for part in 0..WIDTH / L::LANES {
        let at = part * L::LANES;
        let mut sum = lanes.splat(T::ZERO);
        for ([low, high], &value) in ends.iter().zip(query) {
            let value = lanes.splat(value);
            let nearest =
                lanes.at_most(lanes.at_least(value, lanes.get(low, at)), lanes.get(high, at));
            let gap = lanes.sub(nearest, value);
            sum = lanes.add(sum, lanes.mul(gap, gap));
        }
        lanes.set(&mut out, at, sum);
    }
    out
}

/// A bit for each place where `a <= b`.
#[inline(always)]
pub(super) fn not_above<T: Float, L: Lanes<T>>(lanes: L, a: &Line<T>, b: &Line<T>) -> Places {
    let mut bits = 0;
    for part in 0..WIDTH / L::LANES {
        let at = part * L::LANES;
        bits |= lanes.not_above(lanes.get(a, at), lanes.get(b, at)) << at;
    }
    Places(bits)
}

/// Some places of a block, as bits.
#[derive(Clone, Copy)]
pub(super) struct Places(pub(super) u32);

impl Places {
    #[inline(always)]
    pub(super) fn others(self) -> Self {
        Self(self.0 ^ ((1 << WIDTH) - 1))
    }
}

impl Iterator for Places {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let bits = self.0;
        self.0 &= bits.wrapping_sub(1);
        (bits != 0).then(|| bits.trailing_zeros() as usize % WIDTH)
    }
}
