//! Sparse convolution and its gradients, on the gather-GEMM primitive.
//!
//! Submanifold, strided, transposed and generative convolutions differ only in their
//! [`KernelMap`](crate::coords::KernelMap), and a matrix product is one with the identity map.
//!
//! | Result | Call |
//! |---|---|
//! | output | [`forward`] with [`PackedWeights::new`] and the map |
//! | the same with weights that change between calls | [`forward_unpacked`] |
//! | the same, faster and about as accurate as TF32 | [`forward_int16`] |
//! | the same with `bf16` weights, on x86-64 | `forward_bf16` |
//! | the same in int8 | [`forward_int8`] |
//! | input gradient | [`forward`] with [`PackedWeights::transposed`] and the transposed map |
//! | weight gradient | [`weight_gradient`], or [`weight_gradient_int16`] |
//! | bias gradient | [`column_sums`](crate::norm::column_sums) of the output gradient |

#[cfg(target_arch = "x86_64")]
mod bfloat16;
mod epilogue;
mod forward;
mod int16;
mod int16_staging;
#[cfg(test)]
mod int16_tests;
mod int8;
mod output;
mod source;
mod staging;
#[cfg(test)]
mod tests;
mod weight_gradient;

#[cfg(target_arch = "x86_64")]
pub use bfloat16::{Bf16Weights, forward_bf16};
pub use epilogue::Epilogue;
pub use forward::{forward, forward_unpacked};
pub use int8::{
    Int8Output, Int8Weights, MAX_INT8_TERMS, Rescaling, Residual, forward_int8, to_int8,
};
pub use int16::{Int16Weights, forward_int16};
pub use weight_gradient::{weight_gradient, weight_gradient_int16};

pub use crate::gemm::{PackedWeights, Weights};
