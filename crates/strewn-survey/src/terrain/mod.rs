//! The terrain under a cloud, from the lowest point of each cell.
//!
//! [`Cells`] holds those points and gives the features from which a coarse network decides which
//! are ground. [`Surface`] interpolates between the chosen ones, and describes each point to the
//! fine network. Lengths are in metres. Cells lie on one grid through the origin, and every value
//! depends on a bounded square around it, so any piece of a survey gives the whole survey's bits.

mod cell;
mod cells;
mod features;
mod planes;
mod raster;
mod surface;

pub(crate) use cell::Window;
pub use cell::{CELL, Cell, Returns};
pub use cells::Cells;
pub use features::FEATURES;
pub use surface::{ATTRIBUTES, Noise, Placement, Surface};

/// A signed logarithm of a length, so that a network sees centimetres and tens of metres at once.
/// It is linear between powers of two, which is quick and has the same bits on every machine.
#[inline]
fn squash(length: f32, unit: f32) -> f32 {
    let logarithm = (1.0 + length.abs() / unit).to_bits() - 1f32.to_bits();
    (logarithm as f32 / (1 << 25) as f32).copysign(length)
}
