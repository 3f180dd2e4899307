//! The two vector kernels that all convolutions on the sphere are built from.
//!
//! Vectors run along a latitude, so fields keep their layout and one channel is as efficient as
//! many. Contracting with psi, mixing channels and folding the two are all a [`Product`], which
//! differ only in their table of offsets.

use super::steps::{Offsets, Steps};
use crate::Float;
use crate::gemm::Packing;
use crate::gemm::tile::{Operands, TALL, accumulate};
use crate::simd::{Kernel, Lanes, TileShape};

/// No vector has more values, so buffers are padded to multiples of this.
pub(super) const WIDEST: usize = 16;
/// Where fresh sums start: a row of the widest tile, of eight vectors.
static ZEROS: [f64; 8 * WIDEST] = [0.0; 8 * WIDEST];

/// A distance between rows of `width` values. An odd number of cache lines uses all cache sets.
pub(super) fn pitch(width: usize) -> usize {
    (width.div_ceil(WIDEST) | 1) * WIDEST
}

/// The starts of `count` rows that lie `pitch` apart.
pub(super) fn evenly(count: usize, pitch: usize) -> Vec<usize> {
    (0..count).map(|row| row * pitch).collect()
}

/// The time that one step of a product takes for each column, in multiply-adds. An unaligned load
/// of the source is hidden only behind enough rows.
pub(super) fn step_cost(rows: usize) -> f64 {
    (rows as f64).max(2.4)
}

fn rows_fit(rows: usize, pitch: usize, width: usize, len: usize) -> bool {
    rows == 0 || (rows - 1).saturating_mul(pitch).saturating_add(width) <= len
}

/// `result[row][column] = sum(scalars[row][step] * source[offsets[step] + column])`.
///
/// Each sum runs through the steps in order, so its bits do not depend on `rows` or `width`.
#[derive(Clone, Copy)]
pub(super) struct Product<'a, T, S> {
    pub(super) rows: usize,
    /// The columns wanted. They are read and written in whole vectors.
    pub(super) width: usize,
    /// The matrix, and the distance between its rows.
    pub(super) scalars: (&'a [T], usize),
    pub(super) source: &'a [T],
    pub(super) offsets: S,
}

impl<T: Float, S: Steps> Product<'_, T, S> {
    /// Writes the result to rows that lie `pitch` apart, or with `adds` adds it to them.
    ///
    /// # Panics
    /// If a slice is too short.
    pub(super) fn store(self, out: &mut [T], pitch: usize, adds: bool) {
        TileShape::native().run(Multiply { product: self, out, pitch, adds });
    }
}

struct Multiply<'a, T, S> {
    product: Product<'a, T, S>,
    out: &'a mut [T],
    pitch: usize,
    adds: bool,
}

impl<T: Float, S: Steps> Kernel<T> for Multiply<'_, T, S> {
    type Output = ();

    fn run<L: Lanes<T>>(mut self, lanes: L) {
        let Product { rows, width, scalars: (scalars, stride), source, offsets } = self.product;
        let width = width.next_multiple_of(L::LANES);
        assert!(rows_fit(rows, stride, offsets.first().len(), scalars.len()));
        assert!(rows_fit(offsets.places(rows), self.pitch, width, self.out.len()));
        assert!(offsets.fit(width, source.len()));
        let mut first = 0;
        while first < rows {
            // Tiles of fewer than three rows are bound by their loads, and those of four by latency.
            let height = match rows - first {
                7 => 4,
                8 | 10 => 5,
                left => left.min(TALL),
            };
            // SAFETY: these rows are among those that the assertions cover.
            unsafe {
                match height {
                    1 => self.sweep::<L, 1>(lanes, first, width),
                    2 => self.sweep::<L, 2>(lanes, first, width),
                    3 => self.sweep::<L, 3>(lanes, first, width),
                    4 => self.sweep::<L, 4>(lanes, first, width),
                    5 => self.sweep::<L, 5>(lanes, first, width),
                    _ => self.sweep::<L, TALL>(lanes, first, width),
                }
            }
            first += height;
        }
    }
}

impl<T: Float, S: Steps> Multiply<'_, T, S> {
    /// Computes `ROWS` rows from `first` on, in the widest tiles that the registers hold.
    ///
    /// # Safety
    /// All slices must hold those rows at this width, which is a whole number of vectors.
    #[inline(always)]
    unsafe fn sweep<L: Lanes<T>, const ROWS: usize>(
        &mut self,
        lanes: L,
        first: usize,
        width: usize,
    ) {
        let Product { scalars: (scalars, stride), source, offsets, .. } = self.product;
        let out = self.out.as_mut_ptr();
        let pitch = self.pitch;
        let out: [_; ROWS] =
            std::array::from_fn(|row| out.wrapping_add(offsets.place(first + row) * pitch));
        let scalars = scalars.as_ptr().wrapping_add(first * stride);
        let adds = self.adds;
        let zeros = ZEROS.as_ptr().cast::<T>();
        lanes.enter(
            #[inline(always)]
            move || {
                let mut column = 0;
                macro_rules! tiles {
                    ($($vectors:literal),+) => {$(
                        if const { fits_registers::<T, L, S>(ROWS, $vectors) } {
                            while column + $vectors * L::LANES <= width {
                                let source = source.as_ptr().wrapping_add(column);
                                let tile = Tile { scalars, stride, source, offsets };
                                let to = |row: usize| out[row].wrapping_add(column);
                                let from = |row| if adds { to(row).cast_const() } else { zeros };
                                // SAFETY: the caller's promise, and `zeros` holds the widest tile.
                                unsafe { accumulate::<T, L, _, ROWS, $vectors>(lanes, tile, from, to) };
                                column += $vectors * L::LANES;
                            }
                        }
                    )+};
                }
                tiles!(8, 4, 3, 2, 1);
            },
        );
    }
}

const fn fits_registers<T, L: Lanes<T>, S: Steps>(rows: usize, vectors: usize) -> bool {
    match vectors {
        // A lone row needs no copy of the source.
        _ if rows == 1 && !S::IS_PAIRED => true,
        5.. => false,
        _ if L::KEEPS_ORDER => rows * vectors <= TALL * L::PANEL,
        // Sums, a row of the source and two scalars.
        _ => (rows + 1) * vectors + 2 <= 8 * L::PANEL,
    }
}

#[derive(Clone, Copy)]
struct Tile<T, S> {
    scalars: *const T,
    stride: usize,
    source: *const T,
    offsets: S,
}

impl<T: Copy, S: Steps> Operands<T> for Tile<T, S> {
    // A filter has few taps.
    const UNROLLED: usize = 4;

    #[inline(always)]
    fn depth(self) -> usize {
        self.offsets.first().len()
    }

    #[inline(always)]
    unsafe fn scalar(self, step: usize, row: usize) -> *const T {
        self.scalars.wrapping_add(row * self.stride + step)
    }

    #[inline(always)]
    unsafe fn vectors(self, step: usize, _: usize) -> *const T {
        // SAFETY: the caller's promise.
        self.source.wrapping_add(unsafe { *self.offsets.first().get_unchecked(step) })
    }

    #[inline(always)]
    unsafe fn load<L: Lanes<T>>(self, lanes: L, step: usize, address: *const T) -> L::Vector {
        // SAFETY: the caller's promise, and the product checked that all its steps fit the source.
        unsafe { self.offsets.load(lanes, step, address) }
    }
}

/// `out[step] = sum(line[column] * source[offsets[step] + column])`, with the sum over the lanes of
/// a vector left undone: each result is [`Correlation::lanes`] values, and they lie `pitch` apart.
pub(super) struct Correlation<'a, T> {
    /// A whole number of vectors.
    pub(super) line: &'a [T],
    pub(super) source: &'a [T],
    pub(super) offsets: Offsets<'a>,
    pub(super) out: &'a mut [T],
    pub(super) pitch: usize,
}

impl<T: Float> Correlation<'_, T> {
    pub(super) fn lanes() -> usize {
        Packing::of::<T>(TileShape::native()).lanes
    }

    /// # Panics
    /// If a slice is too short.
    pub(super) fn store(self) {
        TileShape::native().run(self);
    }
}

impl<T: Float> Kernel<T> for Correlation<'_, T> {
    type Output = ();

    fn run<L: Lanes<T>>(self, lanes: L) {
        /// Enough independent sums to hide the latency of two multiply-add units.
        const TOGETHER: usize = 8;
        let Self { line, source, offsets, out, pitch } = self;
        assert!(line.len().is_multiple_of(L::LANES) && offsets.fit(line.len(), source.len()));
        lanes.enter(
            #[inline(always)]
            || {
                for (chunk, some) in offsets.first().chunks(TOGETHER).enumerate() {
                    let starts: [usize; TOGETHER] =
                        std::array::from_fn(|at| some[at.min(some.len() - 1)]);
                    let mut sums = [lanes.splat(T::ZERO); TOGETHER];
                    for column in (0..line.len()).step_by(L::LANES) {
                        // SAFETY: the assertion covers a line's length from every offset.
                        unsafe {
                            let left = lanes.load(line.as_ptr().add(column));
                            for (sum, start) in sums.iter_mut().zip(starts) {
                                let right = lanes.load(source.as_ptr().add(start + column));
                                *sum = lanes.mul_add(left, right, *sum);
                            }
                        }
                    }
                    for (at, sum) in sums.into_iter().enumerate().take(some.len()) {
                        let to = &mut out[(chunk * TOGETHER + at) * pitch..][..L::LANES];
                        // SAFETY: `to` is one vector long.
                        unsafe { lanes.store(to.as_mut_ptr(), sum) };
                    }
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::super::steps::Pairs;
    use super::*;

    const SHAPES: [TileShape; 4] =
        [TileShape::Sse2, TileShape::Neon, TileShape::Avx2, TileShape::Avx512];
    const OFFSETS: [usize; 11] = [3, 0, 40, 41, 42, 7, 7, 90, 1, 2, 64];

    /// Small integers, whose sums are exact.
    fn numbers(len: usize) -> Vec<f32> {
        (0..len).map(|at| (at * at % 13) as f32 - 6.0).collect()
    }

    #[test]
    fn every_tile_of_every_instruction_set_multiplies() {
        let scalars = numbers(25 * 12);
        let source = numbers(400);
        let offsets = Offsets::new(&OFFSETS);
        for (shape, rows) in SHAPES.into_iter().flat_map(|shape| (1..=25).map(move |n| (shape, n)))
        {
            for (width, adds) in [(1, false), (24, true), (48, false), (173, true), (240, false)] {
                let mut out = vec![1.0; rows * 240];
                let product =
                    Product { rows, width, scalars: (&scalars, 12), source: &source, offsets };
                shape.run(Multiply { product, out: &mut out, pitch: 240, adds });
                for (row, column) in (0..rows * width).map(|at| (at / width, at % width)) {
                    let terms = OFFSETS.iter().zip(&scalars[row * 12..]);
                    let sum: f32 = terms.map(|(at, scalar)| scalar * source[at + column]).sum();
                    assert_eq!(out[row * 240 + column], sum + f32::from(adds), "{shape:?}");
                }
            }
        }
    }

    #[test]
    fn every_instruction_set_pairs_its_steps_and_places_its_rows() {
        let scalars = numbers(7 * 5);
        let source = &numbers(400)[..];
        let east = &OFFSETS[..5];
        let west = &OFFSETS[6..];
        let places = [9, 0, 2, 3, 5, 6, 8];
        let [first, second, rows] = [east, west, &places].map(Offsets::new);
        for shape in SHAPES {
            let mut out = [0.0; 10 * 112];
            let offsets = Pairs::<true>::new(first, second, rows);
            let product = Product { rows: 7, width: 112, scalars: (&scalars, 5), source, offsets };
            shape.run(Multiply { product, out: &mut out, pitch: 112, adds: false });
            for (row, at) in (0..7 * 112).map(|at| (at / 112, at % 112)) {
                let term =
                    |i: usize| scalars[row * 5 + i] * (source[east[i] + at] - source[west[i] + at]);
                assert_eq!(out[places[row] * 112 + at], (0..5).map(term).sum::<f32>(), "{shape:?}");
            }
        }
    }

    #[test]
    fn every_instruction_set_correlates() {
        let line = &numbers(48);
        let source = &numbers(138);
        let offsets = Offsets::new(&OFFSETS);
        for shape in SHAPES {
            let mut out = [0.0; OFFSETS.len() * WIDEST];
            shape.run(Correlation { line, source, offsets, out: &mut out, pitch: WIDEST });
            for (lanes, at) in out.chunks(WIDEST).zip(OFFSETS) {
                let sum: f32 = line.iter().zip(&source[at..]).map(|(a, b)| a * b).sum();
                assert_eq!(lanes.iter().sum::<f32>(), sum, "{shape:?}");
            }
        }
    }
}
