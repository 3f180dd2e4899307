//! Builds psi: samples a basis on a disc around each latitude, and normalises it.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use libm::{asin, atan2, cos, sin};

use super::{Basis, Direction, Grid, Normalization, Psi};
use crate::error::ensure;
use crate::exec::{self, Executor, SharedMut};
use crate::segment::running_totals;
use crate::{MAX_ROWS, Result, memory};

/// A function that a coarse grid misses is not blown up beyond this divisor.
const SMALLEST_DIVISOR: f64 = 1e-9;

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
        let discs = Discs::new(self)?;
        let size = self.basis.size();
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
        let indices = indices.map(|all| SharedMut::new(all));
        let values = SharedMut::new(&mut psi.values);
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
        unsafe { normalize(&mut psi, self, exec) };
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
        let scale = sin(centre) * sin(colatitude);
        let all = self.longitudes;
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
        let centre = self.centres[row];
        let mut scratch = Vec::new();
        let centre_sin = sin(centre);
        let centre_cos = cos(centre);
        for latitude in self.band(centre) {
            let colatitude = self.colatitudes[latitude];
            let ring = sin(colatitude);
            let height = cos(colatitude);
            for longitude in self.arc(centre, colatitude).into_iter().flatten() {
                let turn = TAU / self.longitudes as f64 * longitude as f64;
                // The point, after the rotation that takes the centre to the north pole.
                let x = centre_cos * ring * cos(turn) - centre_sin * height;
                let y = ring * sin(turn);
                let z = centre_sin * ring * cos(turn) + centre_cos * height;
                let distance = atan2((x * x + y * y).sqrt(), z);
                let bearing = atan2(y, x);
                let angle = if bearing < 0.0 { bearing + TAU } else { bearing };
                basis.evaluate(distance / self.radius, angle, &mut scratch, |function, value| {
                    visit(function, latitude * self.longitudes + longitude, value);
                });
            }
        }
    }
}

/// Divides psi's raw samples as the filter says, and multiplies them by the quadrature weights.
///
/// # Safety
/// Psi must be sorted by function.
unsafe fn normalize(psi: &mut Psi, filter: &Filter<'_>, exec: &dyn Executor) {
    let Filter { direction, input, output, .. } = *filter;
    let (of_rows, of_columns) = direction.rows_and_columns(input.shape(), output.shape());
    let longitudes = of_columns.longitudes;
    let latitudes = output.shape().latitudes;
    // A transposed layer's output gets only one in so many of a row's samples.
    let gain = match direction {
        Direction::Forward => 1.0,
        Direction::Transposed => (longitudes / of_rows.longitudes) as f64,
    };
    // An entry's output latitude, and the share of the sphere that its input stands for.
    let place = |entry: usize| {
        let row = psi.rows[entry] as usize;
        let column = psi.columns[entry] as usize / longitudes;
        let (to, from) = direction.rows_and_columns(column, row);
        (to, input.weights()[from] / (2 * longitudes) as f64)
    };
    let values = SharedMut::new(&mut psi.values);
    exec::for_each(exec, filter.basis.size(), &|function| {
        let start = |function: usize| psi.functions.partition_point(|&at| at < function as i64);
        let entries = start(function)..start(function + 1);
        // SAFETY: psi is sorted by function, so each has a part of its own.
        let values = unsafe { values.part(entries.start, entries.len()) };
        let places = || entries.clone().map(place);
        let integrals = |values: &[f64], integrand: fn(f64) -> f64| {
            let mut sums = vec![0.0; latitudes];
            places()
                .zip(values)
                .for_each(|((to, area), &value)| sums[to] += area * integrand(value));
            sums
        };

        if filter.normalization == Normalization::Modal && !filter.basis.isotropic()[function] {
            let sums = integrals(values, |value| value);
            let areas = integrals(values, |_| 1.0);
            for ((to, _), value) in places().zip(&mut *values) {
                *value -= sums[to] / areas[to].max(SMALLEST_DIVISOR);
            }
        }
        let divisors = match filter.normalization {
            Normalization::Nodal | Normalization::Modal => integrals(values, f64::abs),
            Normalization::Mean => {
                vec![integrals(values, f64::abs).iter().sum::<f64>() / latitudes as f64; latitudes]
            }
            Normalization::Support => integrals(values, |_| 1.0),
            Normalization::Geometric => vec![(1.0 - libm::cos(filter.cutoff)) / 4.0; latitudes],
            Normalization::None => vec![1.0; latitudes],
        };
        for ((to, area), value) in places().zip(values) {
            *value *= gain * area / divisors[to].max(SMALLEST_DIVISOR);
        }
    });
}
