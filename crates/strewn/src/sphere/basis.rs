//! The functions on a disc that filters are made of.

use std::f64::consts::{PI, TAU};

use libm::{cos, jn, sin};

use crate::Result;
use crate::error::ensure;

/// A list of functions on the unit disc.
#[derive(Debug, Clone)]
pub struct Basis {
    family: Family,
    /// What each function is divided by.
    divisors: Vec<f64>,
    isotropic: Vec<bool>,
}

#[derive(Debug, Clone)]
enum Family {
    PiecewiseLinear { across: usize, around: usize },
    Harmonic { columns: usize },
    Zernike { degrees: usize },
    FourierBessel(Vec<BesselMode>),
}

#[derive(Debug, Clone, Copy)]
struct BesselMode {
    order: i32,
    zero: f64,
    is_sine: bool,
}

pub(super) fn check_size(size: usize) -> Result<()> {
    let most = Basis::MAX_SIZE;
    ensure!(size > 0, Argument, "the kernel shape gives no basis functions");
    ensure!(size <= most, Overflow, "the kernel shape gives more than {most} basis functions");
    Ok(())
}

impl Basis {
    /// The most functions in a basis.
    pub const MAX_SIZE: usize = 4096;

    /// Hat functions: `across` along a diameter, and `around` on each ring.
    ///
    /// # Errors
    /// If that gives no functions, or more than [`Self::MAX_SIZE`]. So do all constructors.
    pub fn piecewise_linear(across: usize, around: usize) -> Result<Self> {
        ensure!(around > 0, Argument, "the kernel shape gives no basis functions on a ring");
        let size = (across / 2).saturating_mul(around).saturating_add(across % 2);
        check_size(size)?;
        let isotropic = (0..size).map(|function| around == 1 || function < across % 2).collect();
        let family = Family::PiecewiseLinear { across, around };
        Ok(Self { family, divisors: vec![1.0; size], isotropic })
    }

    /// Products of sines and cosines along two axes, under a Hann window.
    ///
    /// # Errors
    /// As for [`Self::piecewise_linear`].
    pub fn morlet(rows: usize, columns: usize) -> Result<Self> {
        let size = rows.saturating_mul(columns);
        check_size(size)?;
        let isotropic = (0..size).map(|function| function == 0).collect();
        Ok(Self { family: Family::Harmonic { columns }, divisors: vec![1.0; size], isotropic })
    }

    /// [`Self::morlet`], with each function divided by its norm.
    ///
    /// # Errors
    /// As for [`Self::piecewise_linear`].
    pub fn harmonic(rows: usize, columns: usize) -> Result<Self> {
        let basis = Self::morlet(rows, columns)?;
        // Trained weights depend on these norms, so the coarse rule is part of the definition.
        Ok(Self { divisors: basis.norms(50, 200), ..basis })
    }

    /// The orthonormal Zernike polynomials of the first `degrees` degrees.
    ///
    /// # Errors
    /// As for [`Self::piecewise_linear`].
    pub fn zernike(degrees: usize) -> Result<Self> {
        check_size(degrees.saturating_mul(degrees.saturating_add(1)) / 2)?;
        let describe = |(degree, order): (usize, isize)| {
            let angular = if order == 0 { TAU } else { PI };
            ((angular / (2 * degree + 2) as f64).sqrt(), order == 0)
        };
        let (divisors, isotropic) = zernike_indices(degrees).map(describe).unzip();
        Ok(Self { family: Family::Zernike { degrees }, divisors, isotropic })
    }

    /// The orthonormal Fourier-Bessel modes, by ascending frequency up to the `radial`-th isotropic one, with
    /// at most `angular` waves around.
    ///
    /// # Errors
    /// As for [`Self::piecewise_linear`].
    pub fn fourier_bessel(radial: usize, angular: usize) -> Result<Self> {
        check_size(radial)?;
        let highest = bessel_zeros(0).take(radial).last().unwrap_or_default();
        let mut modes = Vec::new();
        // Every zero of a Bessel function is above its order.
        for order in 0..=angular.min(highest as usize) as i32 {
            for zero in bessel_zeros(order).take_while(|&zero| zero <= highest) {
                modes.push(BesselMode { order, zero, is_sine: false });
                modes.extend((order > 0).then_some(BesselMode { order, zero, is_sine: true }));
                check_size(modes.len())?;
            }
        }
        modes.sort_by(|a, b| a.zero.total_cmp(&b.zero));
        let describe = |&BesselMode { order, zero, .. }: &BesselMode| {
            let angular = if order == 0 { TAU } else { PI };
            ((angular / 2.0).sqrt() * jn(order + 1, zero).abs(), order == 0)
        };
        let (divisors, isotropic) = modes.iter().map(describe).unzip();
        Ok(Self { family: Family::FourierBessel(modes), divisors, isotropic })
    }

    /// The number of functions.
    pub fn size(&self) -> usize {
        self.divisors.len()
    }

    /// Whether each function is the same in every direction.
    pub fn isotropic(&self) -> &[bool] {
        &self.isotropic
    }

    /// The norm that each function was divided by, or 1.
    pub fn divisors(&self) -> &[f64] {
        &self.divisors
    }

    /// About how many functions have a given point in their support.
    pub(super) fn overlap(&self) -> usize {
        match self.family {
            Family::PiecewiseLinear { around, .. } => self.size().min(2 * around.min(2)),
            _ => self.size(),
        }
    }

    /// Each function's L2 norm, by the midpoint rule on `radii` rings of `angles` points.
    pub fn norms(&self, radii: usize, angles: usize) -> Vec<f64> {
        let mut sums = vec![0.0; self.size()];
        let mut scratch = Vec::new();
        let cell = TAU / angles as f64 / radii as f64;
        for radius in (0..radii).map(|ring| (ring as f64 + 0.5) / radii as f64) {
            for angle in (0..angles).map(|step| TAU * step as f64 / angles as f64) {
                self.evaluate(radius, angle, &mut scratch, |function, value| {
                    sums[function] += value * value * radius * cell;
                });
            }
        }
        sums.into_iter().map(f64::sqrt).collect()
    }

    /// Calls `visit(function, value)`, in order, for each function whose support holds the point at
    /// this radius and angle. `scratch` only spares allocations.
    pub fn evaluate(
        &self,
        radius: f64,
        angle: f64,
        scratch: &mut Vec<f64>,
        mut visit: impl FnMut(usize, f64),
    ) {
        if radius > 1.0 || radius.is_nan() {
            return;
        }
        scratch.clear();
        let mut emit = |function: usize, value| visit(function, value / self.divisors[function]);
        match self.family {
            Family::PiecewiseLinear { across, around } => {
                for function in 0..self.size() {
                    if let Some(value) = hat_function(across, around, function, radius, angle) {
                        emit(function, value);
                    }
                }
            }
            Family::Harmonic { columns } => {
                let window = cos(PI / 2.0 * radius).powi(2);
                let x = radius * sin(angle);
                let y = radius * cos(angle);
                scratch.extend((0..columns).map(|column| wave(column, x)));
                for row in 0..self.size() / columns {
                    let factor = window * wave(row, y);
                    (0..columns).for_each(|at| emit(row * columns + at, factor * scratch[at]));
                }
            }
            Family::Zernike { degrees } => {
                for (function, (degree, order)) in zernike_indices(degrees).enumerate() {
                    let radial = zernike_radial(degree, order, radius, scratch);
                    scratch.push(radial);
                    let turn = order as f64 * angle;
                    emit(function, radial * if order < 0 { sin(turn) } else { cos(turn) });
                }
            }
            Family::FourierBessel(ref modes) => {
                for (function, mode) in modes.iter().enumerate() {
                    let turn = f64::from(mode.order) * angle;
                    let angular = if mode.is_sine { sin(turn) } else { cos(turn) };
                    emit(function, jn(mode.order, mode.zero * radius) * angular);
                }
            }
        }
    }
}

/// One piecewise linear function, or `None` outside its support.
fn hat_function(
    across: usize,
    around: usize,
    function: usize,
    radius: f64,
    angle: f64,
) -> Option<f64> {
    let hat = |distance: f64, reach: f64| (distance <= reach).then(|| 1.0 - distance / reach);
    let spacing = 2.0 / (across + 1) as f64;
    let has_centre = across % 2 == 1;
    let Some(on_rings) = function.checked_sub(usize::from(has_centre)) else {
        return hat(radius, spacing);
    };
    let ring = ((on_rings / around) as f64 + if has_centre { 1.0 } else { 0.5 }) * spacing;
    if around == 1 {
        return hat((radius - ring).abs(), spacing);
    }
    let sector = TAU / around as f64;
    let at = |radius: f64, angle: f64| {
        let turn = (angle - ((on_rings % around) as f64 * sector - PI)).abs();
        Some(hat((radius - ring).abs(), spacing)? * hat(turn.min((TAU - turn).abs()), sector)?)
    };
    // With no centre function, the innermost ring reaches across the centre.
    let opposite = if has_centre { None } else { at(-radius, angle - PI) };
    at(radius, angle).into_iter().chain(opposite).reduce(|a, b| a + b)
}

/// 1, sin(pi x), cos(pi x), sin(2 pi x), and so on.
fn wave(number: usize, x: f64) -> f64 {
    let turn = number.div_ceil(2) as f64 * PI * x;
    if number % 2 == 1 { sin(turn) } else { cos(turn) }
}

/// The degree and angular order of each Zernike polynomial.
fn zernike_indices(degrees: usize) -> impl Iterator<Item = (usize, isize)> {
    (0..degrees).flat_map(|n| (-(n as isize)..=n as isize).step_by(2).map(move |m| (n, m)))
}

/// A radial Zernike polynomial from the `earlier` ones. The explicit sum would cancel badly.
fn zernike_radial(degree: usize, order: isize, radius: f64, earlier: &[f64]) -> f64 {
    let below = |steps: usize, order: isize| match degree.checked_sub(steps) {
        Some(n) if order.unsigned_abs() <= n => {
            earlier[n * (n + 1) / 2 + n.saturating_add_signed(order) / 2]
        }
        _ => 0.0,
    };
    match degree {
        0 => 1.0,
        _ => radius * (below(1, order - 1) + below(1, order + 1)) - below(2, order),
    }
}

/// The positive zeros of a Bessel function, ascending. They lie more than 3 apart.
fn bessel_zeros(order: i32) -> impl Iterator<Item = f64> {
    let is_positive = move |x| jn(order, x) > 0.0;
    let brackets = (order..).step_by(2).map(|low| (f64::from(low), f64::from(low + 2)));
    brackets.filter(move |&(low, high)| is_positive(low) != is_positive(high)).map(move |bracket| {
        let sign = is_positive(bracket.0);
        let halve = |(low, high): (f64, f64), _| {
            let middle = low.midpoint(high);
            if is_positive(middle) == sign { (middle, high) } else { (low, middle) }
        };
        (0..f64::MANTISSA_DIGITS).fold(bracket, halve).0
    })
}
