//! Arrays of rows, heads and channels, and copies of one head in the type of its sums.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::exec::SharedMut;
use crate::simd::{prefetch_row, vectorized};
use crate::{Element, Float};

/// Rows are fetched this many ahead of their copy.
const AHEAD: usize = 8;

/// A borrowed array of shape (rows, heads, channels), whose channels are contiguous.
#[derive(Debug, Clone, Copy)]
pub struct Heads<'a, S> {
    data: &'a [S],
    pub(super) shape: [usize; 3],
    strides: [usize; 2],
}

impl<'a, S: Element> Heads<'a, S> {
    /// Views `data`, in which a row and a head are `strides` values from the one before.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if a value would lie outside `data`.
    pub fn new(data: &'a [S], shape: [usize; 3], strides: [usize; 2]) -> Result<Self> {
        let reach = |axis: usize| (shape[axis] - 1).saturating_mul(strides[axis]);
        let len = data.len();
        ensure!(
            shape.contains(&0) || reach(0).saturating_add(reach(1)).saturating_add(shape[2]) <= len,
            Shape,
            "shape {shape:?} with strides {strides:?} does not stay inside {len} values"
        );
        Ok(Self { data, shape, strides: if shape.contains(&0) { [0; 2] } else { strides } })
    }

    pub(super) fn expect_shape(&self, name: &str, needed: [usize; 3]) -> Result<()> {
        ensure!(
            self.shape == needed,
            Shape,
            "{name} have shape {:?}, but need {needed:?}",
            self.shape
        );
        Ok(())
    }
}

/// Hides the stored type, so that a kernel is compiled once for all that share a type of sum.
pub(super) trait Source<T>: Sync {
    fn width(&self) -> usize;
    /// Copies a head of some rows, times `scale`, to rows that are `pitch` apart.
    fn read(&self, rows: Range<usize>, head: usize, scale: T, out: &mut [T], pitch: usize);
    /// The same with a row of `out` for each channel, which ends in zeros.
    fn read_turned(&self, rows: Range<usize>, head: usize, scale: T, out: &mut [T], pitch: usize);
}

impl<T: Float, S: Element<Wide = T>> Heads<'_, S> {
    #[inline(always)]
    fn channels(&self, row: usize, head: usize) -> &[S] {
        let first = row * self.strides[0] + head * self.strides[1];
        prefetch_row(
            self.data.as_ptr().wrapping_add(first + AHEAD * self.strides[0]),
            self.shape[2],
        );
        &self.data[first..][..self.shape[2]]
    }
}

impl<T: Float, S: Element<Wide = T>> Source<T> for Heads<'_, S> {
    fn width(&self) -> usize {
        self.shape[2]
    }

    fn read(&self, rows: Range<usize>, head: usize, scale: T, out: &mut [T], pitch: usize) {
        vectorized(
            #[inline(always)]
            || {
                for (at, row) in rows.enumerate() {
                    let (blocks, rest) = self.channels(row, head).as_chunks::<8>();
                    let (places, last) = out[at * pitch..][..self.shape[2]].as_chunks_mut::<8>();
                    for (to, &from) in places.iter_mut().zip(blocks) {
                        for at in 0..8 {
                            to[at] = from[at].widen() * scale;
                        }
                    }
                    last.iter_mut().zip(rest).for_each(|(to, from)| *to = from.widen() * scale);
                }
            },
        );
    }

    fn read_turned(&self, rows: Range<usize>, head: usize, scale: T, out: &mut [T], pitch: usize) {
        let out = &mut out[..self.shape[2] * pitch];
        if rows.len() < pitch {
            out.fill(T::ZERO);
        }
        for (at, row) in rows.enumerate() {
            for (line, value) in out.chunks_exact_mut(pitch).zip(self.channels(row, head)) {
                line[at] = value.widen() * scale;
            }
        }
    }
}

/// A contiguous output that tasks share.
pub(super) struct SharedHeads<'a, S> {
    pub(super) values: SharedMut<'a, S>,
    pub(super) shape: [usize; 3],
}

pub(super) trait Sink<T>: Sync {
    /// Writes a head of some rows, times `scale`. In `from`, a row and a channel are `strides` apart.
    ///
    /// # Safety
    /// No other task may have this head of these rows.
    unsafe fn write(
        &self,
        rows: Range<usize>,
        head: usize,
        scale: T,
        from: &[T],
        strides: [usize; 2],
    );
}

impl<T: Float, S: Element<Wide = T>> Sink<T> for SharedHeads<'_, S> {
    unsafe fn write(
        &self,
        rows: Range<usize>,
        head: usize,
        scale: T,
        from: &[T],
        strides: [usize; 2],
    ) {
        let [_, heads, width] = self.shape;
        for (at, row) in rows.enumerate() {
            // SAFETY: the caller's promise.
            let out = unsafe { self.values.part((row * heads + head) * width, width) };
            for (channel, out) in out.iter_mut().enumerate() {
                *out = S::narrow(from[at * strides[0] + channel * strides[1]] * scale);
            }
        }
    }
}
