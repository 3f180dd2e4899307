//! Sparse convolution and its gradients, on the gather-GEMM primitive.
//!
//! Submanifold, strided, transposed and generative convolutions differ only in their
//! [`KernelMap`](crate::coords::KernelMap), and a matrix product is one with the identity map.
//!
//! | Result | Call |
//! |---|---|
//! | output | [`forward`] with [`PackedWeights::new`] and the map |
//! | the same in int8 | [`forward_int8`] |
//! | input gradient | [`forward`] with [`PackedWeights::transposed`] and the transposed map |
//! | weight gradient | [`weight_gradient`] |
//! | bias gradient | [`column_sums`](crate::norm::column_sums) of the output gradient |

mod epilogue;
mod forward;
mod int8;
mod output;
mod source;
mod staging;
#[cfg(test)]
mod tests;
mod weight_gradient;

pub use epilogue::Epilogue;
pub use forward::forward;
pub use int8::{
    Int8Output, Int8Weights, MAX_INT8_TERMS, Rescaling, Residual, forward_int8, to_int8,
};
pub use weight_gradient::weight_gradient;

pub use crate::gemm::{PackedWeights, Weights};
