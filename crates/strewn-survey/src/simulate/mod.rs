//! Airborne scans of generated landscapes, with every point's true class.
//!
//! The ready model learns from these what few real tiles show: cliffs, levees, wide halls, closed
//! forest, bridges and noise, at any density. A seed decides the landscape and the scanner.
//!
//! ```
//! use strewn_survey::simulate::{Settings, simulate};
//!
//! let scan = simulate(&Settings { side: 40.0, density: 2.0, ..Settings::default() })?;
//! assert_eq!(scan.positions.len(), scan.classes.len());
//! # Ok::<(), strewn_survey::Error>(())
//! ```

mod buildings;
mod earthworks;
mod furniture;
mod geometry;
mod ground;
mod landscape;
mod outliers;
mod plants;
mod random;
mod routes;
mod scan;
mod scanner;
mod scene;
mod station;
mod town;

pub use landscape::Landscape;
pub use scan::Scan;

use crate::error::{Error, Result};
use random::Random;

const WIDEST: f64 = 1000.0;
const MOST_PULSES: f64 = 5e7;

/// What to simulate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Settings {
    /// Decides all that the other fields leave open.
    pub seed: u64,
    /// The side of the square that is scanned, in metres.
    pub side: f64,
    /// The pulses on a square metre.
    pub density: f64,
    /// The kind of landscape, unless the seed is to choose.
    pub landscape: Option<Landscape>,
    /// Whether the scan may have the flaws of real files: noise, gaps, cut edges, poorly aligned
    /// flight lines, and no returns or intensity. A small, dense one may then be taken from the ground.
    pub flaws: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 0, side: 100.0, density: 10.0, landscape: None, flaws: true }
    }
}

/// Generates a landscape and scans it. Its corner is at x = y = 0.
///
/// # Errors
/// If the side is not from 1 to 1,000 m, or the pulses would be none or over 50 million.
pub fn simulate(settings: &Settings) -> Result<Scan> {
    let Settings { side, density, .. } = *settings;
    if !(1.0..=WIDEST).contains(&side) {
        return Err(Error::Input(format!("the side is {side} m, but must be 1 to {WIDEST}")));
    }
    if !(density > 0.0 && density * side * side <= MOST_PULSES) {
        return Err(Error::Input(format!(
            "the density is {density}, but must be positive and give at most {MOST_PULSES} pulses"
        )));
    }
    let random = &mut Random::new(settings.seed);
    let landscape = settings.landscape.unwrap_or_else(|| Landscape::any(random));
    // The ground needs no finer grid than the pulses can show.
    let spacing = (0.8 / density.sqrt()).clamp(0.3, 1.0) as f32;
    let scene = landscape.generate(side as f32, spacing, random);
    let mut scan = if settings.flaws && density > 4.0 && side < 130.0 && random.chance(0.12) {
        station::scan(&scene, (density * side * side) as f32, random)
    } else {
        scanner::scan(&scene, density as f32, settings.flaws, random)
    };
    if settings.flaws {
        outliers::add(&mut scan, &scene, random);
    }
    Ok(scan)
}
