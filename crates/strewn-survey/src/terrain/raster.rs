//! A grid of values, and minima and maxima over squares of it.

use std::ops::{Index, IndexMut};

use bytemuck::Pod;
use strewn::exec::{self, Executor};
use strewn::{Result, memory};

#[derive(Debug, Clone)]
pub(super) struct Raster<T> {
    /// Its columns and rows.
    pub(super) size: [usize; 2],
    pub(super) values: Vec<T>,
}

impl<T: Pod + Send> Raster<T> {
    pub(super) fn zeros(size: [usize; 2]) -> Result<Self> {
        Ok(Self { size, values: memory::zero_rows(size[1], size[0])? })
    }

    pub(super) fn from_fn(
        size: [usize; 2],
        exec: &dyn Executor,
        value: impl Fn([usize; 2]) -> T + Sync,
    ) -> Result<Self> {
        const ROWS: usize = 16;
        let mut raster = Self::zeros(size)?;
        exec::for_each_chunk_mut(exec, &mut raster.values, ROWS * size[0].max(1), |chunk, rows| {
            for (y, row) in (chunk * ROWS..).zip(rows.chunks_exact_mut(size[0])) {
                row.iter_mut().enumerate().for_each(|(x, out)| *out = value([x, y]));
            }
        });
        Ok(raster)
    }

    /// The value that is this step away, unless that is outside.
    #[inline]
    pub(super) fn beside(&self, at: [usize; 2], step: [isize; 2]) -> Option<&T> {
        beside(self.size, at, step).map(|at| &self[at])
    }
}

impl<T> Index<[usize; 2]> for Raster<T> {
    type Output = T;

    #[inline]
    fn index(&self, [x, y]: [usize; 2]) -> &T {
        &self.values[y * self.size[0] + x]
    }
}

impl<T> IndexMut<[usize; 2]> for Raster<T> {
    #[inline]
    fn index_mut(&mut self, [x, y]: [usize; 2]) -> &mut T {
        &mut self.values[y * self.size[0] + x]
    }
}

/// The cell that is this step away, unless that is outside a raster of this size.
#[inline]
pub(super) fn beside(size: [usize; 2], at: [usize; 2], step: [isize; 2]) -> Option<[usize; 2]> {
    let at = [0, 1].map(|axis| at[axis].wrapping_add_signed(step[axis]));
    (at[0] < size[0] && at[1] < size[1]).then_some(at)
}

/// The steps to the cells within `radius` on both axes, row by row.
#[inline]
pub(super) fn square(radius: isize) -> impl Iterator<Item = [isize; 2]> {
    (-radius..=radius).flat_map(move |dy| (-radius..=radius).map(move |dx| [dx, dy]))
}

/// Heights, with infinity in the empty cells. Those stay empty, and no filter looks through them,
/// so the raster's extent changes no value.
impl Raster<f32> {
    /// The lowest height within `radius` cells.
    pub(super) fn eroded(&self, radius: usize) -> Result<Self> {
        let [width, height] = self.size;
        let mut lowest = memory::copied(&self.values)?;
        let mut spare = memory::zeros(lowest.len())?;
        let mut reached = 0;
        // Three windows side by side make one that is three times as wide.
        while reached < radius {
            let step = (2 * reached + 1).min(radius - reached);
            for (row, out) in lowest.chunks_exact(width).zip(spare.chunks_exact_mut(width)) {
                let inside = width.saturating_sub(step);
                out.copy_from_slice(row);
                lower(&mut out[..inside], &row[width - inside..]);
                lower(&mut out[width - inside..], &row[..inside]);
                out[inside..].iter_mut().for_each(|z| *z = z.min(row[width - 1]));
                out[..width - inside].iter_mut().for_each(|z| *z = z.min(row[0]));
            }
            for (y, out) in lowest.chunks_exact_mut(width).enumerate() {
                let row = |y: usize| &spare[y * width..][..width];
                out.copy_from_slice(row(y));
                lower(out, row(y.saturating_sub(step)));
                lower(out, row((y + step).min(height - 1)));
            }
            reached += step;
        }
        for (z, &own) in lowest.iter_mut().zip(&self.values) {
            *z = if own == f32::INFINITY { own } else { *z };
        }
        Ok(Self { size: self.size, values: lowest })
    }

    /// Without the bumps that are narrower than a square of this radius.
    pub(super) fn opened(&self, radius: usize) -> Result<Self> {
        Ok(self.eroded(radius)?.inverted().eroded(radius)?.inverted())
    }

    /// Without the pits that are narrower than a square of this radius.
    pub(super) fn closed(&self, radius: usize) -> Result<Self> {
        Ok(self.clone().inverted().opened(radius)?.inverted())
    }

    fn inverted(mut self) -> Self {
        self.values.iter_mut().for_each(|z| *z = if *z == f32::INFINITY { *z } else { -*z });
        self
    }
}

fn lower(heights: &mut [f32], others: &[f32]) {
    for (z, &other) in heights.iter_mut().zip(others) {
        *z = if other < *z { other } else { *z };
    }
}

#[cfg(test)]
mod tests {
    use strewn::exec::Serial;

    use super::{Raster, square};

    #[test]
    fn erosion_is_the_minimum_of_a_square_of_any_size() {
        for (size, radius) in [([1, 1], 3), ([40, 7], 1), ([5, 33], 6), ([50, 60], 24)] {
            let height = |[x, y]: [usize; 2]| match (x * 7919 + y * 104_729) % 101 {
                0..40 => f32::INFINITY,
                z => (z * (x + 3) % 997) as f32,
            };
            let raster = Raster::from_fn(size, &Serial, height).unwrap();
            let naive = |at| {
                let near = square(radius).filter_map(|step| raster.beside(at, step).copied());
                if raster[at].is_finite() { near.fold(f32::MAX, f32::min) } else { raster[at] }
            };
            let expected = Raster::from_fn(size, &Serial, naive).unwrap();
            assert_eq!(raster.eroded(radius as usize).unwrap().values, expected.values);
        }
    }
}
