//! Register tiles and packed weights: the arithmetic of every matrix product.
//!
//! A number type is a [`Precision`], and a [`Microkernel`] for each instruction set. `floats.rs`
//! has `f32` and `f64`, `bfloat16.rs` its own, and `int16/` and `int8/` the integers. All share the packing and the
//! convolution's loop.

mod batch;
#[cfg(target_arch = "x86_64")]
pub(crate) mod bfloat16;
mod floats;
pub(crate) mod int16;
pub(crate) mod int8;
mod lookahead;
mod packing;
mod panels;
mod precision;
pub(crate) mod tile;

pub(crate) use batch::{BATCH, Batch, PanelStep};
pub(crate) use lookahead::{Lookahead, Prefetcher};
pub(crate) use packing::{Matrices, check_len};
pub use packing::{PackedWeights, Weights};
pub(crate) use panels::{Panel, Panels, check_groups, joined};
pub(crate) use precision::{Job, Microkernel, Packing, Precision};
