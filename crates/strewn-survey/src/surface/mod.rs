//! Surfaces through the points of classified files: rasters, heights above ground, and checks.

mod buckets;
mod cells;
mod files;
mod heights;
mod inspect;
mod raster;
mod samples;
mod tin;

pub(crate) use files::{GROUND, Selection};
pub use heights::Heights;
pub(crate) use inspect::{Inspection, Maps, PROFILE, Peak, inspect};
pub use raster::{RasterKind, RasterOptions, Rasters};
pub(crate) use tin::interpolate;
