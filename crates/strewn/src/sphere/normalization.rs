//! How sampled basis functions are scaled.

use std::str::FromStr;

use super::{Direction, Filter, Psi};
use crate::exec::{self, Executor, SharedMut};
use crate::{Error, Result};

/// A function that a coarse grid misses is not blown up beyond this divisor.
const SMALLEST_DIVISOR: f64 = 1e-9;

/// What each basis function is divided by. Integrals are quadratures over its stored samples, as
/// shares of the sphere, and are taken for each latitude of the output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Normalization {
    /// `nodal` or `individual`: the integral of its magnitude.
    Nodal,
    /// `mean`: that integral, averaged over the latitudes.
    Mean,
    /// `modal`: as `nodal`, after an anisotropic function has lost its mean.
    Modal,
    /// `support`: the area of its support.
    Support,
    /// `geometric` or `area ratio`: half the area within the cutoff.
    Geometric,
    /// `none`: one.
    None,
}

impl FromStr for Normalization {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [
            ("nodal", Self::Nodal),
            ("individual", Self::Nodal),
            ("mean", Self::Mean),
            ("modal", Self::Modal),
            ("support", Self::Support),
            ("geometric", Self::Geometric),
            ("area ratio", Self::Geometric),
            ("none", Self::None),
        ];
        super::by_name("basis_norm_mode", name, &known)
    }
}

/// Divides psi's raw samples as the filter says, and multiplies them by the quadrature weights.
///
/// # Safety
/// Psi must be sorted by function.
pub(super) unsafe fn normalize(psi: &mut Psi, filter: &Filter<'_>, exec: &dyn Executor) {
    let Filter { direction, input, output, .. } = *filter;
    let (of_rows, of_columns) = direction.rows_and_columns(input.shape(), output.shape());
    let (longitudes, latitudes) = (of_columns.longitudes, output.shape().latitudes);
    // A transposed layer's output gets only one in so many of a row's samples.
    let gain = match direction {
        Direction::Forward => 1.0,
        Direction::Transposed => (longitudes / of_rows.longitudes) as f64,
    };
    // An entry's output latitude, and the share of the sphere that its input stands for.
    let place = |entry: usize| {
        let (row, column) = (psi.rows[entry] as usize, psi.columns[entry] as usize / longitudes);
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
            let (sums, areas) = (integrals(values, |value| value), integrals(values, |_| 1.0));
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
