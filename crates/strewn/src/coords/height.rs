//! Heights above the local ground, the usual input feature for LiDAR.
//!
//! Points are grouped by square blocks of columns, and each block is drawn on a small raster that
//! stays in cache. Only the columns that hold a point are visited, so time and memory follow the
//! points however far apart they lie. A cloud with more points than columns needs no grouping, and
//! is drawn on one raster.

use std::array;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::error::ensure;
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::{Error, Result, Rows, memory};

/// The distance, in columns.
const REACH: usize = 4;
/// The side of a block in columns, without and with the border that its discs reach.
const BLOCK: i64 = 128;
const SIDE: usize = BLOCK as usize + 2 * REACH;
/// Blocks this many apart share a list, so that the lists need not know the cloud's extent.
const PERIOD: i64 = 32;
const LISTS: usize = (PERIOD * PERIOD) as usize;
/// The rows that one task sorts into lists.
const CHUNK: usize = 1 << 17;
/// The [`rank`] of a column with no point.
const EMPTY: i64 = i64::MAX;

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
    let parts = exec::try_map(exec, chunks.count(), |chunk| {
        Columns::new(positions, chunks.range(chunk), distance)
    })?;
    let Some([low, high]) = parts.iter().map(|part| part.ends).reduce(enclose) else {
        return Ok(Vec::new());
    };
    let spans = [0, 1].map(|axis| high[axis].abs_diff(low[axis]) as usize);
    let size = spans.map(|span| span.saturating_add(1 + 2 * REACH));
    if size[0].saturating_mul(size[1]) <= count {
        return on_one_raster(positions, &parts, low, size, exec);
    }
    // Unless the cloud comes near a period's width, each list has one block.
    let is_wrapped = spans.iter().any(|&span| span >= ((PERIOD - 2) * BLOCK) as usize);
    in_blocks(positions, &parts, is_wrapped, exec)
}

/// The raster has this `size` with its border, and `low` is the first column inside that.
fn on_one_raster(
    positions: &[[f64; 3]],
    parts: &[Columns],
    low: [i32; 2],
    [lines, stride]: [usize; 2],
    exec: &dyn Executor,
) -> Result<Vec<f64>> {
    // The first column of the square around a column.
    let corner =
        |[x, y]: [i32; 2]| x.abs_diff(low[0]) as usize * stride + y.abs_diff(low[1]) as usize;
    let centre = REACH * (stride + 1);
    let mut own = Vec::new();
    memory::reserve(&mut own, lines * stride)?;
    own.resize_with(lines * stride, || AtomicI64::new(EMPTY));
    exec::for_each(exec, parts.len(), &|part| {
        for (&column, position) in parts[part].columns.iter().zip(&positions[part * CHUNK..]) {
            let lowest = &own[corner(column) + centre];
            let z = rank_of(position[2]);
            // A minimum is the same in any order, and few points lower it.
            if z < lowest.load(Relaxed) {
                lowest.fetch_min(z, Relaxed);
            }
        }
    });
    let own: Vec<i64> = own.into_iter().map(AtomicI64::into_inner).collect();
    let mut around = memory::zeros::<f64>(own.len() - 2 * centre)?;
    exec::for_each_chunk_mut(exec, &mut around, SIDE * SIDE, |chunk, part| {
        for (corner, lowest) in (chunk * SIDE * SIDE..).zip(part) {
            if own[corner + centre] != EMPTY {
                *lowest = f64::from_bits(rank(lowest_in_disc(&own[corner..], stride)) as u64);
            }
        }
    });
    let mut heights = memory::zeros(positions.len())?;
    exec::for_each_chunk_mut(exec, &mut heights, CHUNK, |part, heights| {
        let points = parts[part].columns.iter().zip(&positions[part * CHUNK..]);
        for (height, (&column, position)) in heights.iter_mut().zip(points) {
            *height = position[2] - around[corner(column)];
        }
    });
    Ok(heights)
}

fn in_blocks(
    positions: &[[f64; 3]],
    parts: &[Columns],
    is_wrapped: bool,
    exec: &dyn Executor,
) -> Result<Vec<f64>> {
    let lists = exec::try_map(exec, parts.len(), |part| parts[part].lists(part * CHUNK))?;
    let column = |row: u32| parts[row as usize / CHUNK].columns[row as usize % CHUNK];
    let mut heights = exec::zeros(exec, positions.len())?;
    let slots = SharedMut::new(&mut heights);
    exec::try_for_each_with(exec, LISTS, Raster::new, |raster, list| {
        let mut rows = Vec::new();
        memory::reserve(&mut rows, lists.iter().map(|part| part[list].len()).sum())?;
        lists.iter().for_each(|part| rows.extend(&part[list]));
        // A row is in or beside only one of the list's blocks.
        let block = |&row: &u32| {
            let [low, high] = blocks_near(column(row));
            let wanted = [list as i64 / PERIOD, list as i64 % PERIOD];
            array::from_fn::<_, 2, _>(|axis| {
                if low[axis].rem_euclid(PERIOD) == wanted[axis] { low[axis] } else { high[axis] }
            })
        };
        if is_wrapped {
            rows.sort_unstable_by_key(block);
        }
        let mut rest = &rows[..];
        let mut points = Vec::new();
        while let Some(own) = rest.first().map(block) {
            let rows;
            (rows, rest) = rest.split_at(rest.partition_point(|row| block(row) == own));
            let place = |row| {
                let [x, y] = column(row).map(|at| i64::from(at) + REACH as i64);
                [(x - own[0] * BLOCK) as usize, (y - own[1] * BLOCK) as usize]
            };
            // Rows lie far apart, and a loop with no branch waits for many at once.
            points.clear();
            memory::reserve(&mut points, rows.len())?;
            points.extend(rows.iter().map(|&row| (place(row), positions[row as usize][2])));
            points.iter().for_each(|&(place, z)| raster.lower(place, z));
            for (&row, &(place, z)) in rows.iter().zip(&points) {
                if let Some(lowest) = raster.lowest_around(place) {
                    // SAFETY: a row is inside one block, and on the border of any other.
                    unsafe { slots.set(row as usize, z - lowest) };
                }
            }
            raster.clear();
        }
        Ok::<_, Error>(())
    })?;
    Ok(heights)
}

/// The columns of some consecutive rows.
struct Columns {
    /// Counted from the first point's, which keeps survey coordinates inside `i32`.
    columns: Vec<[i32; 2]>,
    /// The lowest of them on each axis, and the highest.
    ends: [[i32; 2]; 2],
}

impl Columns {
    fn new(positions: &[[f64; 3]], rows: std::ops::Range<usize>, distance: f64) -> Result<Self> {
        let column = |row: usize| {
            [0, 1].map(|axis| (positions[row][axis] * REACH as f64 / distance).floor())
        };
        let first = column(0);
        let mut columns = memory::zeros::<[i32; 2]>(rows.len())?;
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
        let ends = columns.iter().map(|&column| [column; 2]).reduce(enclose).unwrap_or_default();
        Ok(Self { columns, ends })
    }

    /// The rows, which start at `first`, each in the list of every block that it is in or beside.
    fn lists(&self, first: usize) -> Result<Vec<Vec<u32>>> {
        let mut lists = vec![Vec::new(); LISTS];
        for (row, &column) in (first..).zip(&self.columns) {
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
        Ok(lists)
    }
}

/// The box around two boxes of columns.
#[inline(always)]
fn enclose(a: [[i32; 2]; 2], b: [[i32; 2]; 2]) -> [[i32; 2]; 2] {
    [[a[0][0].min(b[0][0]), a[0][1].min(b[0][1])], [a[1][0].max(b[1][0]), a[1][1].max(b[1][1])]]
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
    fn new() -> Result<Self> {
        let empty = || vec![EMPTY; SIDE * SIDE];
        Ok(Self { own: empty(), around: empty(), occupied: Vec::new() })
    }

    #[inline(always)]
    fn lower(&mut self, [x, y]: [usize; 2], z: f64) {
        let at = x * SIDE + y;
        if self.own[at] == EMPTY {
            self.occupied.push(at);
        }
        self.own[at] = self.own[at].min(rank_of(z));
    }

    /// `None` for a column of the border.
    #[inline(always)]
    fn lowest_around(&mut self, [x, y]: [usize; 2]) -> Option<f64> {
        let inside = REACH..SIDE - REACH;
        if !inside.contains(&x) || !inside.contains(&y) {
            return None;
        }
        let lowest = &mut self.around[x * SIDE + y];
        if *lowest == EMPTY {
            *lowest = lowest_in_disc(&self.own[(x - REACH) * SIDE + y - REACH..], SIDE);
        }
        Some(f64::from_bits(rank(*lowest) as u64))
    }

    fn clear(&mut self) {
        for at in self.occupied.drain(..) {
            (self.own[at], self.around[at]) = (EMPTY, EMPTY);
        }
    }
}

/// The least value within [`REACH`] of the centre of the square that starts these lines.
#[inline(always)]
fn lowest_in_disc(square: &[i64], stride: usize) -> i64 {
    let line = |number: usize| &square[number * stride..][..2 * REACH + 1];
    let narrow = middle::<1>(line(0)).min(middle::<1>(line(8)));
    let short = middle::<5>(line(1)).min(middle::<5>(line(7)));
    let above = middle::<7>(line(2)).min(middle::<7>(line(3)));
    let below = middle::<7>(line(5)).min(middle::<7>(line(6)));
    narrow.min(short).min(above.min(below)).min(middle::<9>(line(4)))
}

/// The least of the middle `N` values of a line. A known length unrolls the loop.
#[inline(always)]
fn middle<const N: usize>(line: &[i64]) -> i64 {
    let mut least = EMPTY;
    for &value in &line[REACH - N / 2..][..N] {
        least = least.min(value);
    }
    least
}

/// A NaN ranks lowest, so that it reaches every height that it could have changed.
#[inline(always)]
fn rank_of(z: f64) -> i64 {
    if z.is_nan() { i64::MIN } else { rank(z.to_bits() as i64) }
}

/// Turns a float's bits into an integer of the same order, and back.
#[inline(always)]
fn rank(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
