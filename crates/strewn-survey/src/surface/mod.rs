//! Surfaces through the points of classified files: rasters, heights above ground, and checks.

mod buckets;
mod cells;
mod files;
mod heights;
mod inspect;
mod raster;
mod samples;
mod tin;

pub use heights::Heights;
pub use inspect::{Inspection, MOST_PEAKS, Maps, Peak, inspect};
pub use raster::{RasterKind, RasterOptions, Rasters};
