//! Sparse convolution and its gradients, on the gather-GEMM primitive.
//!
//! Submanifold, strided, transposed and generative convolutions differ only in their
//! [`KernelMap`](crate::coords::KernelMap), and a matrix product is one with the identity map.
//!
//! | Result | Call |
//! |---|---|
//! | output | [`forward`] with [`PackedWeights::new`] and the map |
//! | input gradient | [`forward`] with [`PackedWeights::transposed`] and the transposed map |
//! | weight gradient | [`weight_gradient`] |
//! | bias gradient | [`column_sums`](crate::norm::column_sums) of the output gradient |

mod epilogue;
mod forward;
mod staging;
#[cfg(test)]
mod tests;
mod weight_gradient;

pub use epilogue::Epilogue;
pub use forward::forward;
pub use weight_gradient::weight_gradient;

pub use crate::gemm::{PackedWeights, Weights};
