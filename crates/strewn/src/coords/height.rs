//! Heights above the local ground, the usual input feature for LiDAR.
//!
//! Points are grouped by square blocks of columns, and each block is drawn on a small raster that
//! stays in cache. Only the columns that hold a point are visited, so time and memory follow the
//! points however far apart they lie.

use std::array;

use crate::error::ensure;
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::{Error, Result, Rows, memory};

/// The distance, in columns.
const REACH: usize = 4;
/// How far the disc of that radius reaches along each of its lines.
const DISC: [usize; 2 * REACH + 1] = [0, 2, 3, 3, 4, 3, 3, 2, 0];
/// The side of a block in columns, without and with the border that its discs reach.
const BLOCK: i64 = 128;
const SIDE: usize = BLOCK as usize + 2 * REACH;
/// Blocks this many apart share a list, so that the lists need not know the cloud's extent.
const PERIOD: i64 = 32;
const LISTS: usize = (PERIOD * PERIOD) as usize;
/// The rows that one task sorts into lists.
const CHUNK: usize = 1 << 17;

/// Each point's z less the lowest z within `distance` of it horizontally.
///
/// Distance is measured between the centres of square columns a quarter as wide, on a grid through
/// the origin. So a point's height depends only on the points within 1.25 times the distance.
///
/// # Errors
/// If `positions` is not three wide, x or y is not finite, or `distance` is not positive.
pub fn height_above_lowest(
    positions: Rows<'_, f64>,
    distance: f64,
    exec: &dyn Executor,
) -> Result<Vec<f64>> {
    let count = positions.rows();
    positions.expect_shape("the positions", count, 3)?;
    check_row_count("points", count)?;
    ensure!(
        distance > 0.0 && distance.is_finite(),
        Argument,
        "the distance is {distance}, but must be positive and finite"
    );
    let positions = positions.data().as_chunks::<3>().0;
    let chunks = Chunks::of_size(count, CHUNK);
    let binned = exec::try_map(exec, chunks.count(), |chunk| {
        Binned::new(positions, chunks.range(chunk), distance)
    })?;
    let column = |row: u32| binned[row as usize / CHUNK].columns[row as usize % CHUNK];

    let mut heights = exec::zeros(exec, count)?;
    let slots = SharedMut::new(&mut heights);
    exec::try_for_each_with(exec, LISTS, Raster::new, |raster, list| {
        let mut rows = Vec::new();
        memory::reserve(&mut rows, binned.iter().map(|part| part.lists[list].len()).sum())?;
        binned.iter().for_each(|part| rows.extend(&part.lists[list]));
        // A row is in or beside only one of the list's blocks.
        let block = |&row: &u32| {
            let [low, high] = blocks_near(column(row));
            let wanted = [list as i64 / PERIOD, list as i64 % PERIOD];
            array::from_fn::<_, 2, _>(|axis| {
                if low[axis].rem_euclid(PERIOD) == wanted[axis] { low[axis] } else { high[axis] }
            })
        };
        rows.sort_unstable_by_key(block);
        let mut rest = &rows[..];
        while let Some(own) = rest.first().map(block) {
            let rows;
            (rows, rest) = rest.split_at(rest.partition_point(|row| block(row) == own));
            let place = |row| {
                let [x, y] = column(row).map(|at| i64::from(at) + REACH as i64);
                [(x - own[0] * BLOCK) as usize, (y - own[1] * BLOCK) as usize]
            };
            let z = |row: u32| positions[row as usize][2];
            rows.iter().for_each(|&row| raster.lower(place(row), z(row)));
            for &row in rows {
                if let Some(lowest) = raster.lowest_around(place(row)) {
                    // SAFETY: a row is inside one block, and on the border of any other.
                    unsafe { slots.set(row as usize, z(row) - lowest) };
                }
            }
            raster.clear();
        }
        Ok::<_, Error>(())
    })?;
    Ok(heights)
}

/// Some consecutive rows, each in the list of every block that it is in or beside.
struct Binned {
    /// Counted from the first point's, which keeps survey coordinates inside `i32`.
    columns: Vec<[i32; 2]>,
    lists: Vec<Vec<u32>>,
}

impl Binned {
    fn new(positions: &[[f64; 3]], rows: std::ops::Range<usize>, distance: f64) -> Result<Self> {
        let column = |row: usize| {
            [0, 1].map(|axis| (positions[row][axis] * REACH as f64 / distance).floor())
        };
        let (first, mut columns) = (column(0), memory::zeros::<[i32; 2]>(rows.len())?);
        let mut fits = true;
        crate::simd::vectorized(
            #[inline(always)]
            || {
                for (row, out) in rows.clone().zip(&mut columns) {
                    let [x, y] = column(row);
                    let apart = [x - first[0], y - first[1]];
                    fits &= apart.iter().all(|at| at.abs() <= f64::from(i32::MAX));
                    *out = apart.map(|at| at as i32);
                }
            },
        );
        let is_finite = |at: &[f64; 3]| at[0].is_finite() && at[1].is_finite();
        ensure!(
            fits || is_finite(&positions[0]) && positions[rows.clone()].iter().all(is_finite),
            Argument,
            "the positions' x and y must be finite"
        );
        ensure!(fits, Overflow, "the points span over 2³¹ columns for the distance {distance}");

        let mut lists = vec![Vec::new(); LISTS];
        for (row, &column) in rows.zip(&columns) {
            let [low, high] = blocks_near(column);
            for x in low[0]..high[0] + 1 {
                for y in low[1]..high[1] + 1 {
                    let number = x.rem_euclid(PERIOD) * PERIOD + y.rem_euclid(PERIOD);
                    let list = &mut lists[number as usize];
                    if list.len() == list.capacity() {
                        memory::reserve(list, list.len() + 16)?;
                    }
                    list.push(row as u32);
                }
            }
        }
        Ok(Self { columns, lists })
    }
}

/// The first and the last block, on each axis, that has a column within reach of this one.
#[inline(always)]
fn blocks_near(column: [i32; 2]) -> [[i64; 2]; 2] {
    let reach = REACH as i64;
    [-reach, reach].map(|step| column.map(|at| (i64::from(at) + step) >> BLOCK.ilog2()))
}

/// The columns of one block and its border. Each z is held as its [`rank`].
struct Raster {
    /// The lowest z in each column.
    own: Vec<i64>,
    /// The lowest z in the disc around each column, once it has been asked for.
    around: Vec<i64>,
    occupied: Vec<usize>,
}

impl Raster {
    const EMPTY: i64 = i64::MAX;

    fn new() -> Result<Self> {
        let empty = || vec![Self::EMPTY; SIDE * SIDE];
        Ok(Self { own: empty(), around: empty(), occupied: Vec::new() })
    }

    #[inline(always)]
    fn lower(&mut self, [x, y]: [usize; 2], z: f64) {
        let at = x * SIDE + y;
        if self.own[at] == Self::EMPTY {
            self.occupied.push(at);
        }
        // A NaN ranks lowest, so that it reaches every height that it could have changed.
        let z = if z.is_nan() { i64::MIN } else { rank(z.to_bits() as i64) };
        self.own[at] = self.own[at].min(z);
    }

    /// `None` for a column of the border.
    #[inline(always)]
    fn lowest_around(&mut self, [x, y]: [usize; 2]) -> Option<f64> {
        let inside = REACH..SIDE - REACH;
        if !inside.contains(&x) || !inside.contains(&y) {
            return None;
        }
        let lowest = &mut self.around[x * SIDE + y];
        if *lowest == Self::EMPTY {
            let square = &self.own[(x - REACH) * SIDE + y - REACH..][..2 * REACH * (SIDE + 1) + 1];
            let line = |number: usize| {
                let line = &square[number * SIDE + REACH - DISC[number]..][..2 * DISC[number] + 1];
                line.iter().fold(Self::EMPTY, |least, &z| least.min(z))
            };
            let lines =
                [line(0), line(1), line(2), line(3), line(4), line(5), line(6), line(7), line(8)];
            *lowest = lines.into_iter().fold(Self::EMPTY, i64::min);
        }
        Some(f64::from_bits(rank(*lowest) as u64))
    }

    fn clear(&mut self) {
        for at in self.occupied.drain(..) {
            (self.own[at], self.around[at]) = (Self::EMPTY, Self::EMPTY);
        }
    }
}

/// Turns a float's bits into an integer of the same order, and back.
#[inline(always)]
fn rank(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
