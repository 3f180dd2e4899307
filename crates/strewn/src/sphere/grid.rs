//! Latitude-longitude grids and their quadrature weights.

use std::f64::consts::PI;
use std::fmt;
use std::str::FromStr;

use libm::{acos, cos};

use crate::error::ensure;
use crate::exec::{self, Chunks, Executor};
use crate::{Error, MAX_ROWS, Result};

/// The size of a grid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// Rows, from north to south.
    pub latitudes: usize,
    /// Equally spaced points in a row, eastward from longitude zero.
    pub longitudes: usize,
}

impl Shape {
    /// The number of points.
    pub(super) fn points(self) -> usize {
        self.latitudes.saturating_mul(self.longitudes)
    }

    pub(super) fn check(self) -> Result<()> {
        ensure!(self.points() > 0, Argument, "a grid of {self} has no points");
        ensure!(
            self.points() <= MAX_ROWS,
            Overflow,
            "a grid of {self} has more points than the limit of {MAX_ROWS}"
        );
        Ok(())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} x {}", self.latitudes, self.longitudes)
    }
}

/// Where a grid's latitudes lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quadrature {
    /// `equiangular`: equally spaced angles, poles included.
    ClenshawCurtis,
    /// `legendre-gauss`: the zeros of a Legendre polynomial.
    LegendreGauss,
    /// `lobatto`: the extremes of a Legendre polynomial, poles included.
    Lobatto,
    /// `equiangular-trapezoidal`: equally spaced heights, poles included.
    Trapezoidal,
}

impl FromStr for Quadrature {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [
            ("equiangular", Self::ClenshawCurtis),
            ("legendre-gauss", Self::LegendreGauss),
            ("lobatto", Self::Lobatto),
            ("equiangular-trapezoidal", Self::Trapezoidal),
        ];
        super::by_name("grid", name, &known)
    }
}

impl Quadrature {
    /// The colatitude and weight of one of `count` rows, which lies in the northern half.
    fn node(self, row: usize, count: usize) -> (f64, f64) {
        let gaps = count - 1;
        let at_pole = row == 0;
        let angle = PI * row as f64 / gaps.max(1) as f64;
        match self {
            Self::ClenshawCurtis => {
                let term = |wave: usize| {
                    let share = if 2 * wave == gaps { 1.0 } else { 2.0 };
                    let turns = (wave * row % gaps) as f64 / gaps as f64;
                    share * cos(2.0 * PI * turns) / (4 * wave * wave - 1) as f64
                };
                let series: f64 = (1..=gaps / 2).rev().map(term).sum();
                (angle, (1.0 - series) * if at_pole { 1.0 } else { 2.0 } / gaps as f64)
            }
            Self::LegendreGauss => {
                let value_and_slope = |x: f64| {
                    let (value, lower) = legendre(count, x);
                    (value, count as f64 * (lower - x * value) / ((1.0 - x) * (1.0 + x)))
                };
                let guess = cos(PI * (row as f64 + 0.75) / (count as f64 + 0.5));
                let x = newton(guess, value_and_slope);
                (acos(x), 2.0 / ((1.0 - x) * (1.0 + x) * value_and_slope(x).1.powi(2)))
            }
            Self::Lobatto => {
                // The nodes are the zeros of x P(n) - P(n - 1), whose slope is (n + 1) P(n).
                let x = newton(cos(angle), |x| {
                    let (value, lower) = legendre(gaps, x);
                    (x * value - lower, count as f64 * value)
                });
                let x = if at_pole { 1.0 } else { x };
                (acos(x), 2.0 / ((gaps * count) as f64 * legendre(gaps, x).0.powi(2)))
            }
            Self::Trapezoidal => {
                let height = (gaps - 2 * row) as f64 / gaps as f64;
                (acos(height), if at_pole { 1.0 } else { 2.0 } / gaps as f64)
            }
        }
    }
}

/// The Legendre polynomials of this degree and of the one below.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    (1..degree).fold((x, 1.0), |(value, lower), n| {
        (x * value + (x * value - lower) * (n as f64 / (n + 1) as f64), value)
    })
}

/// The zero near `guess` of a function that gives its value and slope.
fn newton(guess: f64, function: impl Fn(f64) -> (f64, f64)) -> f64 {
    let mut x = guess;
    for _ in 0..32 {
        let (value, slope) = function(x);
        x -= value / slope;
        if (value / slope).abs() <= 2.0 * f64::EPSILON {
            break;
        }
    }
    x
}

/// Points on the sphere, with the weights that integrate over them.
#[derive(Debug, Clone)]
pub struct Grid {
    colatitudes: Vec<f64>,
    weights: Vec<f64>,
    longitudes: usize,
}

impl Grid {
    /// The most latitudes, which would lie 600 m apart on the Earth. Weights take quadratic time.
    pub const MAX_LATITUDES: usize = 1 << 15;

    /// Computes the latitudes and their weights.
    ///
    /// # Errors
    /// [`Error::Argument`] for too few points, and [`Error::Overflow`] for too many.
    pub fn new(quadrature: Quadrature, shape: Shape, exec: &dyn Executor) -> Result<Self> {
        shape.check()?;
        let count = shape.latitudes;
        let most = Self::MAX_LATITUDES;
        ensure!(count <= most, Overflow, "{count} latitudes are more than the limit of {most}");
        ensure!(
            count > 1 || quadrature == Quadrature::LegendreGauss,
            Argument,
            "this grid includes both poles, so it needs at least 2 latitudes"
        );
        let chunks = Chunks::by_cost(count.div_ceil(2), count);
        let nodes = |chunk| chunks.range(chunk).map(|row| quadrature.node(row, count)).collect();
        let north = exec::map::<Vec<_>>(exec, chunks.count(), nodes).concat();
        let south = north[..count / 2].iter().rev().map(|&(angle, weight)| (PI - angle, weight));
        let (colatitudes, weights) = north.iter().copied().chain(south).unzip();
        Ok(Self { colatitudes, weights, longitudes: shape.longitudes })
    }

    /// The size.
    pub fn shape(&self) -> Shape {
        Shape { latitudes: self.colatitudes.len(), longitudes: self.longitudes }
    }

    /// Each row's angle from the north pole, ascending.
    pub fn colatitudes(&self) -> &[f64] {
        &self.colatitudes
    }

    /// Each row's weight in an integral over the cosine of the colatitude. They sum to 2.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The largest angle between adjacent rows, if there are two.
    pub fn spacing(&self) -> Option<f64> {
        self.colatitudes.windows(2).map(|pair| pair[1] - pair[0]).reduce(f64::max)
    }
}
