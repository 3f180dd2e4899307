//! Multilinear interpolation between voxels and points.

use super::{CoordinateMap, MAX_DIMENSION, Region, quantize, with_width};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::segment::running_totals;
use crate::{Float, Result, Rows};

/// The corners of a cell of the grid `tensor_stride`, last axis fastest.
fn corners(tensor_stride: &[i32]) -> Result<Region> {
    let dimension = tensor_stride.len();
    let steps: Vec<i32> = (0..1 << dimension)
        .flat_map(|corner| (0..dimension).rev().map(move |axis| (corner >> axis) & 1))
        .collect();
    Region::explicit(Rows::new(&steps, 1 << dimension, dimension)?, tensor_stride)
}

/// Every corner of every point's cell on the finest grid: the map that a splat fills.
///
/// # Errors
/// As for [`quantize`].
pub fn splat_sites<T: Float>(points: Rows<'_, T>, exec: &dyn Executor) -> Result<CoordinateMap> {
    let ones = vec![1; points.width().saturating_sub(1)];
    let cells = quantize(points, &ones, exec)?;
    let cells =
        CoordinateMap::insert(Rows::new(&cells, points.rows(), points.width())?, &ones, exec)?;
    cells.map.expand_transposed(&corners(&ones)?, &ones, exec)
}

/// The terms of a multilinear interpolation, by point and then by corner. Corners that the map
/// lacks have no term, and the others' weights do not make up for them.
#[derive(Debug, Clone, PartialEq)]
pub struct Interpolation<T> {
    /// Where each point's terms start, and then the number of terms.
    pub offsets: Vec<u32>,
    /// Each term's row of the map.
    pub rows: Vec<u32>,
    /// Each term's weight.
    pub weights: Vec<T>,
}

impl<T: Float> Interpolation<T> {
    /// Finds the corners of each point's cell in `map`.
    ///
    /// # Errors
    /// As for [`quantize`], and if the points have another dimension than the map.
    pub fn new(map: &CoordinateMap, points: Rows<'_, T>, exec: &dyn Executor) -> Result<Self> {
        map.expect_width("points", points.width())?;
        let stride = map.tensor_stride();
        let volume = 1 << map.dimension();
        let cells = quantize(points, stride, exec)?;
        let cells = Rows::new(&cells, points.rows(), points.width())?;
        let found = map.find_around(cells, &corners(stride)?, exec)?;

        let chunks = Chunks::by_cost(points.rows(), volume);
        let found_in = |chunk| {
            &found[chunks.range(chunk).start * volume..][..chunks.range(chunk).len() * volume]
        };
        let count = |chunk| found_in(chunk).iter().filter(|&&row| row >= 0).count();
        let firsts = running_totals(exec::map(exec, chunks.count(), count));
        let terms = firsts[chunks.count()];
        check_row_count("interpolation terms", terms)?;

        let mut offsets = exec::zeros(exec, points.rows() + 1)?;
        let mut rows = exec::zeros(exec, terms)?;
        let mut weights = exec::zeros(exec, terms)?;
        let shared =
            (SharedMut::new(&mut offsets), SharedMut::new(&mut rows), SharedMut::new(&mut weights));
        let inverses: Vec<f64> = stride.iter().map(|&size| f64::from(size).recip()).collect();
        exec::for_each(exec, chunks.count(), &|chunk| {
            let range = chunks.range(chunk);
            let first = firsts[chunk];
            let len = firsts[chunk + 1] - firsts[chunk];
            // SAFETY: chunks have points of their own, and by the running totals terms of their own.
            let (ends, rows, weights) = unsafe {
                (
                    shared.0.part(range.start + 1, range.len()),
                    shared.1.part(first, len),
                    shared.2.part(first, len),
                )
            };
            with_width(
                points.width(),
                #[inline(always)]
                |width| {
                    let mut shares = [0.0; 1 << MAX_DIMENSION];
                    let mut next = 0;
                    let volume = 1 << (width - 1);
                    let corners = found_in(chunk).chunks_exact(volume);
                    for ((point, end), found) in range.clone().zip(&mut *ends).zip(corners) {
                        let position = &points.row(point)[1..width];
                        let cell = &cells.row(point)[1..width];
                        corner_weights(position, cell, &inverses[..width - 1], &mut shares);
                        for (&row, &share) in found[..volume].iter().zip(&shares) {
                            // A missing corner is written and then overwritten, which needs no guessing.
                            if next < len {
                                (rows[next], weights[next]) = (row as u32, T::from_f64(share));
                            }
                            next += usize::from(row >= 0);
                        }
                        *end = (first + next) as u32;
                    }
                },
            );
        });
        Ok(Self { offsets, rows, weights })
    }
}

/// Writes the weight of each of [`corners`]. Each axis in turn splits the weights so far in two.
#[inline(always)]
fn corner_weights<T: Float>(point: &[T], cell: &[i32], inverses: &[f64], weights: &mut [f64]) {
    weights[0] = 1.0;
    for (axis, inverse) in inverses.iter().enumerate() {
        let along = (point[axis].to_f64() - f64::from(cell[axis])) * inverse;
        for corner in (0..1 << axis).rev() {
            let whole = weights[corner];
            (weights[2 * corner], weights[2 * corner + 1]) = (whole * (1.0 - along), whole * along);
        }
    }
}
