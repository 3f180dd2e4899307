//! A grid of values, and minima and maxima over squares of it.

use std::ops::{Index, IndexMut};

use bytemuck::Pod;
use strewn::exec::{self, Executor};
use strewn::simd::vectorized;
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

    /// The least height that a walk must climb to each cell, from `base` at any cell within `steps`.
    /// Up to `allowed` of each step is free, so a hill or a ramp costs nothing and a roof its walls.
    /// The outermost cells must be empty.
    pub(super) fn climbs(&self, base: &Self, allowed: f32, steps: usize) -> Result<Self> {
        let width = self.size[0];
        let mut climbs = memory::copied(&self.values)?;
        for (z, &base) in climbs.iter_mut().zip(&base.values).filter(|(z, _)| z.is_finite()) {
            *z = (*z - base).max(0.0);
        }
        let mut next = memory::copied(&climbs)?;
        for _ in 0..steps {
            for start in (1..self.size[1] - 1).map(|y| y * width + 1) {
                let row = start..start + width - 2;
                next[row.clone()].copy_from_slice(&climbs[row.clone()]);
                for [dx, dy] in square(1).filter(|&step| step != [0, 0]) {
                    let other = start.wrapping_add_signed(dy * width as isize + dx);
                    let own = next[row.clone()].iter_mut().zip(&self.values[row.clone()]);
                    let beside = climbs[other..].iter().zip(&self.values[other..]);
                    vectorized(
                        #[inline(always)]
                        || {
                            for ((least, z), (climb, from)) in own.zip(beside) {
                                let wall = (z - from).abs() - allowed;
                                let total = climb + if wall > 0.0 { wall } else { 0.0 };
                                *least = if total < *least { total } else { *least };
                            }
                        },
                    );
                }
            }
            std::mem::swap(&mut climbs, &mut next);
        }
        Ok(Self { size: self.size, values: climbs })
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

    #[test]
    fn a_roof_costs_its_wall_and_a_ramp_in_reach_nothing() {
        // Two tops of 8 m in rows of their own. A ramp of eight cells leads to the second.
        let height = |[x, y]: [usize; 2]| match (x, y) {
            (0 | 21, _) | (_, 0 | 2 | 4) => f32::INFINITY,
            (..10, 1) => 0.0,
            _ if y == 1 => 8.0,
            _ => (x as f32 - 2.0).clamp(0.0, 8.0),
        };
        let raster = Raster::from_fn([22, 5], &Serial, height).unwrap();
        let climbs = raster.climbs(&Raster::zeros([22, 5]).unwrap(), 1.0, 12).unwrap();
        assert_eq!([9, 10, 20].map(|x| climbs[[x, 1]]), [0.0, 7.0, 7.0]);
        assert_eq!([10, 14, 15, 20].map(|x| climbs[[x, 3]]), [0.0, 0.0, 1.0, 6.0]);
        assert_eq!(climbs[[10, 2]], f32::INFINITY);
    }
}
