//! Psi: a basis sampled around longitude zero of each latitude.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use libm::{asin, atan2, cos, sin};

use super::{Basis, Grid, Normalization, Shape};
use crate::error::ensure;
use crate::exec::{self, Executor, SharedMut};
use crate::segment::running_totals;
use crate::{MAX_ROWS, Result, memory};

/// Which way psi is applied. Its rows are on the grid with fewer longitudes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From psi's columns to its rows.
    Forward,
    /// From psi's rows to its columns.
    Transposed,
}

impl Direction {
    /// Of a layer's input and output, the one on psi's rows and the one on its columns.
    pub(super) fn rows_and_columns<T>(self, input: T, output: T) -> (T, T) {
        match self {
            Self::Forward => (output, input),
            Self::Transposed => (input, output),
        }
    }

    pub(super) fn check(self, input: Shape, output: Shape) -> Result<()> {
        input.check()?;
        output.check()?;
        let (rows, columns) = self.rows_and_columns(input.longitudes, output.longitudes);
        let (fewer, more) = self.rows_and_columns("input", "output");
        ensure!(
            columns.is_multiple_of(rows),
            Argument,
            "the {more} has {columns} longitudes, which is not a multiple of the {fewer}'s {rows}"
        );
        Ok(())
    }
}

/// A sparse tensor of shape (functions, latitudes, points), sorted by those three indices.
#[derive(Debug, Clone, PartialEq)]
pub struct Psi {
    /// Each entry's basis function.
    pub functions: Vec<i64>,
    /// The latitude that the function is centred on.
    pub rows: Vec<i64>,
    /// The point where it is sampled: the latitude times the number of longitudes, plus the longitude.
    pub columns: Vec<i64>,
    /// Its normalised value, times the point's quadrature weight.
    pub values: Vec<f64>,
}

/// The indices of a [`Psi`], or of any tensor like it, in any order.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "each field is that of `Psi`")]
pub struct PsiIndices<'a> {
    pub functions: &'a [i64],
    pub rows: &'a [i64],
    pub columns: &'a [i64],
}

impl Psi {
    /// The three index arrays.
    pub fn indices(&self) -> PsiIndices<'_> {
        PsiIndices { functions: &self.functions, rows: &self.rows, columns: &self.columns }
    }
}

impl PsiIndices<'_> {
    /// Refuses arrays of unequal length, and indices outside a tensor of this shape.
    pub(super) fn check(self, shape: [usize; 3], exec: &dyn Executor) -> Result<()> {
        let arrays =
            [("ker_idx", self.functions), ("row_idx", self.rows), ("col_idx", self.columns)];
        let entries = self.functions.len();
        for ((name, indices), len) in arrays.into_iter().zip(shape) {
            let found = indices.len();
            ensure!(found == entries, Shape, "{name} has {found} entries, but ker_idx {entries}");
            crate::segment::check_indices(name, indices, len, exec)?;
        }
        Ok(())
    }
}

/// Everything that determines a layer's psi.
#[derive(Debug, Clone, Copy)]
pub struct Filter<'a> {
    /// The functions to sample.
    pub basis: &'a Basis,
    /// The angle in radians that they reach, less [`Self::MARGIN`].
    pub cutoff: f64,
    /// How their samples are scaled.
    pub normalization: Normalization,
    /// Which way the layer applies psi.
    pub direction: Direction,
    /// The grid of the layer's input.
    pub input: &'a Grid,
    /// The grid of the layer's output.
    pub output: &'a Grid,
}

impl Filter<'_> {
    /// The share by which the disc exceeds the cutoff, so that rounding drops no point on its rim.
    pub const MARGIN: f64 = 1e-3;

    /// About how many bytes psi, its taps in both directions and a stencil take together. This is
    /// quick at any size.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) if the cutoff is not positive and finite, or the
    /// longitudes do not divide.
    pub fn footprint(&self) -> Result<u128> {
        let per_point = 40 * self.basis.overlap() + 16 * self.basis.size() + 24;
        Ok(Discs::new(self)?.estimate_points() * per_point as u128)
    }

    /// Builds psi.
    ///
    /// # Errors
    /// As for [`Self::footprint`], and [`Error::Overflow`](crate::Error::Overflow) if psi would
    /// have more than [`MAX_ROWS`] entries.
    pub fn sample(&self, exec: &dyn Executor) -> Result<Psi> {
        let (discs, size) = (Discs::new(self)?, self.basis.size());
        let check = |entries: u128| {
            ensure!(
                entries <= MAX_ROWS as u128,
                Overflow,
                "psi would have about {entries} entries, more than the limit of {MAX_ROWS}: \
                 use a smaller cutoff or grid"
            );
            Ok(())
        };
        check(discs.estimate_points() * self.basis.overlap() as u128)?;

        let rows = discs.centres.len();
        let counts = exec::map(exec, rows, |row| {
            let mut counts = vec![0; size];
            discs.sample(row, self.basis, |function, _, _| counts[function] += 1);
            counts
        });
        let by_function = (0..size).flat_map(|function| counts.iter().map(move |of| of[function]));
        let starts = running_totals(by_function.collect());
        let entries = starts[size * rows];
        check(entries as u128)?;

        let mut psi = Psi {
            functions: memory::zeros(entries)?,
            rows: memory::zeros(entries)?,
            columns: memory::zeros(entries)?,
            values: memory::zeros(entries)?,
        };
        let indices = [&mut psi.functions, &mut psi.rows, &mut psi.columns];
        let (indices, values) =
            (indices.map(|all| SharedMut::new(all)), SharedMut::new(&mut psi.values));
        exec::for_each(exec, rows, &|row| {
            let mut cursors: Vec<usize> = starts[row..].iter().step_by(rows).copied().collect();
            discs.sample(row, self.basis, |function, column, value| {
                let at = cursors[function];
                cursors[function] += 1;
                assert!(at < starts[function * rows + row + 1], "a sample was not counted");
                // SAFETY: by the assertion, the place is among this row's own.
                unsafe {
                    values.set(at, value);
                    for (all, index) in indices.iter().zip([function, row, column]) {
                        all.set(at, index as i64);
                    }
                }
            });
        });
        // SAFETY: the places follow the functions' order.
        unsafe { super::normalization::normalize(&mut psi, self, exec) };
        Ok(psi)
    }
}

/// The disc around longitude zero of each of psi's rows, on the grid of its columns.
struct Discs<'a> {
    centres: &'a [f64],
    colatitudes: &'a [f64],
    longitudes: usize,
    radius: f64,
}

impl<'a> Discs<'a> {
    fn new(filter: &Filter<'a>) -> Result<Self> {
        let Filter { cutoff, direction, input, output, .. } = *filter;
        ensure!(
            cutoff > 0.0 && cutoff.is_finite(),
            Argument,
            "theta_cutoff is {cutoff}, but must be a positive angle in radians"
        );
        direction.check(input.shape(), output.shape())?;
        let (rows, columns) = direction.rows_and_columns(input, output);
        Ok(Self {
            centres: rows.colatitudes(),
            colatitudes: columns.colatitudes(),
            longitudes: columns.shape().longitudes,
            radius: cutoff * (1.0 + Filter::MARGIN),
        })
    }

    /// A little more than the radius, so that the bounds below miss no point through rounding.
    fn reach(&self) -> f64 {
        self.radius * (1.0 + 1e-9) + 1e-14
    }

    /// The latitudes that a disc touches.
    fn band(&self, centre: f64) -> Range<usize> {
        let below = |angle: f64| self.colatitudes.partition_point(|&other| other < angle);
        below(centre - self.reach())..below(centre + self.reach())
    }

    /// The longitudes that a disc covers on one latitude: some from zero on, and some before it.
    fn arc(&self, centre: f64, colatitude: f64) -> [Range<usize>; 2] {
        let haversine = |angle: f64| sin(angle.min(PI) / 2.0).powi(2);
        let spare = haversine(self.reach()) - haversine((centre - colatitude).abs());
        let (scale, all) = (sin(centre) * sin(colatitude), self.longitudes);
        if spare + 1e-15 >= scale {
            return [0..all, all..all];
        }
        let half = 2.0 * asin((spare.max(0.0) / scale).sqrt()) / TAU * all as f64;
        [0..half as usize + 1, (all - half as usize).max(half as usize + 1)..all]
    }

    /// The points in all discs. A tall disc is measured on some of its latitudes.
    fn estimate_points(&self) -> u128 {
        let in_disc = |&centre: &f64| {
            let band = &self.colatitudes[self.band(centre)];
            let on_arc = |some: &[f64]| {
                let [east, west] = self.arc(centre, some[some.len() / 2]);
                (some.len() * (east.len() + west.len())) as u128
            };
            band.chunks(band.len() / 64 + 1).map(on_arc).sum::<u128>()
        };
        self.centres.iter().map(in_disc).sum()
    }

    /// Calls `visit(function, column, value)` on one row's samples, by ascending column.
    fn sample(&self, row: usize, basis: &Basis, mut visit: impl FnMut(usize, usize, f64)) {
        let (centre, mut scratch) = (self.centres[row], Vec::new());
        let (centre_sin, centre_cos) = (sin(centre), cos(centre));
        for latitude in self.band(centre) {
            let colatitude = self.colatitudes[latitude];
            let (ring, height) = (sin(colatitude), cos(colatitude));
            for longitude in self.arc(centre, colatitude).into_iter().flatten() {
                let turn = TAU / self.longitudes as f64 * longitude as f64;
                // The point, after the rotation that takes the centre to the north pole.
                let x = centre_cos * ring * cos(turn) - centre_sin * height;
                let y = ring * sin(turn);
                let z = centre_sin * ring * cos(turn) + centre_cos * height;
                let (distance, bearing) = (atan2((x * x + y * y).sqrt(), z), atan2(y, x));
                let angle = if bearing < 0.0 { bearing + TAU } else { bearing };
                basis.evaluate(distance / self.radius, angle, &mut scratch, |function, value| {
                    visit(function, latitude * self.longitudes + longitude, value);
                });
            }
        }
    }
}
