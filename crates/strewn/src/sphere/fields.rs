//! Batches of fields on a grid, and their rows in the type that sums are held in.

use std::ops::Range;

use super::Shape;
use crate::error::ensure;
use crate::exec::SharedMut;
use crate::simd::{prefetch_row, vectorized};
use crate::{Accumulator, Element, Result};

/// The size of a batch of fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Extent {
    pub(super) batch: usize,
    pub(super) channels: usize,
    pub(super) shape: Shape,
}

impl Extent {
    fn of(len: usize, batch: usize, channels: usize, shape: Shape) -> Result<Self> {
        ensure!(
            batch.saturating_mul(channels).saturating_mul(shape.points()) == len,
            Shape,
            "{len} values are not {batch} x {channels} fields of {shape}"
        );
        Ok(Self { batch, channels, shape })
    }

    /// Where a row starts. A plane is one channel of one sample.
    fn start(self, plane: usize, row: usize) -> usize {
        (plane * self.shape.latitudes + row) * self.shape.longitudes
    }
}

/// A contiguous array of shape (batch, channels, latitudes, longitudes).
#[derive(Debug, Clone, Copy)]
pub struct Fields<'a, E> {
    data: &'a [E],
    pub(super) extent: Extent,
}

impl<'a, E> Fields<'a, E> {
    /// Views `data` with this size.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if `data` has another length.
    pub fn new(data: &'a [E], batch: usize, channels: usize, shape: Shape) -> Result<Self> {
        Ok(Self { extent: Extent::of(data.len(), batch, channels, shape)?, data })
    }
}

/// [`Fields`] that a kernel writes.
#[derive(Debug)]
pub struct FieldsMut<'a, E> {
    data: &'a mut [E],
    pub(super) extent: Extent,
}

impl<'a, E> FieldsMut<'a, E> {
    /// Views `data` with this size.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if `data` has another length.
    pub fn new(data: &'a mut [E], batch: usize, channels: usize, shape: Shape) -> Result<Self> {
        Ok(Self { extent: Extent::of(data.len(), batch, channels, shape)?, data })
    }

    pub(super) fn shared(self) -> SharedFields<'a, E> {
        SharedFields { data: SharedMut::new(self.data), extent: self.extent }
    }
}

pub(super) struct SharedFields<'a, E> {
    data: SharedMut<'a, E>,
    extent: Extent,
}

/// Fields of any stored type, so that kernels are compiled only for the types of their sums.
pub(super) trait Source<T>: Sync {
    /// Deinterleaves a row into `phases` lines that lie `pitch` apart.
    fn read(&self, plane: usize, row: usize, phases: usize, lines: &mut [T], pitch: usize);
}

/// Some columns of the `phases` lines of a row. They lie `pitch` apart in `values`.
pub(super) struct Lines<'a, T> {
    pub(super) values: &'a [T],
    pub(super) pitch: usize,
    pub(super) phases: usize,
    pub(super) columns: Range<usize>,
}

/// The counterpart of [`Source`].
pub(super) trait Sink<T>: Sync {
    /// Interleaves lines into a row, and adds `bias`.
    ///
    /// # Safety
    /// No other task may write these columns of this row.
    unsafe fn write(&self, plane: usize, row: usize, lines: Lines<'_, T>, bias: T);
}

impl<E: Element> Source<E::Wide> for Fields<'_, E> {
    fn read(&self, plane: usize, row: usize, phases: usize, lines: &mut [E::Wide], pitch: usize) {
        let row = &self.data[self.extent.start(plane, row)..][..self.extent.shape.longitudes];
        // The next channel comes next, and lies too far away for the processor to guess.
        prefetch_row(row.as_ptr().wrapping_add(self.extent.shape.points()), row.len().min(256));
        // The usual ratios have loops of their own, which vectorise.
        vectorized(
            #[inline(always)]
            || match phases {
                1 => lines.iter_mut().zip(row).for_each(|(to, from)| *to = from.widen()),
                2 => {
                    let (even, odd) = lines.split_at_mut(pitch);
                    for ((even, odd), [a, b]) in even.iter_mut().zip(odd).zip(row.as_chunks().0) {
                        (*even, *odd) = (a.widen(), b.widen());
                    }
                }
                _ => {
                    for (phase, line) in lines.chunks_mut(pitch).take(phases).enumerate() {
                        let pairs = line.iter_mut().zip(row.chunks_exact(phases));
                        pairs.for_each(|(to, from)| *to = from[phase].widen());
                    }
                }
            },
        );
    }
}

impl<E: Element> Sink<E::Wide> for SharedFields<'_, E> {
    unsafe fn write(&self, plane: usize, row: usize, lines: Lines<'_, E::Wide>, bias: E::Wide) {
        let Lines { values, pitch, phases, columns } = lines;
        let first = self.extent.start(plane, row) + columns.start * phases;
        // SAFETY: the caller's promise.
        let row = unsafe { self.data.part(first, columns.len() * phases) };
        let line = |phase: usize| &values[phase * pitch..][columns.clone()];
        let finish = |sum: &E::Wide| E::narrow(sum.plus(bias));
        vectorized(
            #[inline(always)]
            || match phases {
                1 => row.iter_mut().zip(line(0)).for_each(|(to, sum)| *to = finish(sum)),
                2 => {
                    let pairs = row.as_chunks_mut().0.iter_mut().zip(line(0)).zip(line(1));
                    pairs.for_each(|((to, even), odd)| *to = [finish(even), finish(odd)]);
                }
                _ => {
                    for phase in 0..phases {
                        let pairs = row.chunks_exact_mut(phases).zip(line(phase));
                        pairs.for_each(|(to, sum)| to[phase] = finish(sum));
                    }
                }
            },
        );
    }
}
