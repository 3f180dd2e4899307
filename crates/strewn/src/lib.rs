//! Sparse and irregular tensor kernels.
//!
//! Every operation is a *plan* and a *kernel*. A plan is integer structure, validated when it is
//! built; a kernel walks it by output row. Kernels take typed views, write into an output that the
//! caller supplies, run on the [`Executor`](exec::Executor) they are given, and produce the same
//! bits at any thread count.
//!
//! ```
//! use strewn::conv::{self, Epilogue, PackedWeights, Weights};
//! use strewn::coords::{CoordinateMap, KernelMap, Region};
//! use strewn::{Rows, RowsMut, exec::Serial};
//!
//! // Three voxels on a line: a batch column and one axis.
//! let voxels = CoordinateMap::insert(Rows::new(&[0, 4, 0, 5, 0, 7], 3, 2)?, &[1], &Serial)?.map;
//! let neighbours = KernelMap::between(&voxels, &voxels, &Region::cube(&[3], &[1])?, &Serial)?;
//! let weights = PackedWeights::new(Weights::new(&[1.0f32, 10.0, 100.0], 3, 1, 1)?, &Serial)?;
//!
//! let mut out = [0.0; 3];
//! let input = Rows::new(&[1.0, 2.0, 3.0], 3, 1)?;
//! let output = RowsMut::new(&mut out, 3, 1)?;
//! conv::forward(input, &weights, &neighbours, Epilogue::default(), output, &Serial)?;
//! assert_eq!(out, [210.0, 21.0, 30.0]);
//! # Ok::<(), strewn::Error>(())
//! ```

pub mod attention;
pub mod boxes;
pub mod conv;
pub mod coords;
mod dtype;
mod element;
mod error;
pub mod exec;
mod gemm;
pub mod memory;
pub mod norm;
pub mod points;
mod rows;
pub mod segment;
pub mod simd;
pub mod sphere;
pub mod strided;

pub use dtype::DType;
pub use element::{Accumulator, Element, Float, Index, SummedIn};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use rows::{MAX_ROWS, Rows, RowsMut};

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
