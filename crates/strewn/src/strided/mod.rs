//! Strided iteration: broadcasting, reductions and indexing over any layout.
//!
//! A [`View`] or [`ViewMut`] is an array with any strides. The operations take views, follow
//! NumPy's rules, and give the same bits at any thread count.
//!
//! ```
//! use strewn::exec::Serial;
//! use strewn::strided::{self, Binary, Reduction, View, ViewMut};
//!
//! // Move three points so that their bounding box starts at the origin.
//! let mut points = [1.0f32, 5.0, 2.0, 3.0, 4.0, 9.0];
//! let mut cloud = ViewMut::new(&mut points, &[3, 2])?;
//! let mut lowest = [0.0f32; 2];
//! let mut corner = ViewMut::new(&mut lowest, &[2])?;
//! strided::reduce(Reduction::Min, &cloud.view(), &[0], &mut corner, &Serial)?;
//! strided::binary_in_place(Binary::Subtract, &mut cloud, &corner.view(), &Serial)?;
//!
//! // Transpose them into integers.
//! let mut columns = [0i32; 6];
//! let transposed = View::new(&points, &[3, 2])?.permute(&[1, 0])?;
//! strided::copy(&transposed, &mut ViewMut::new(&mut columns, &[2, 3])?, &Serial)?;
//! assert_eq!(columns, [0, 1, 3, 2, 0, 6]);
//! # Ok::<(), strewn::Error>(())
//! ```
//!
//! # Your own operation
//!
//! A [`Plan`] runs a closure as it runs the built-in loops. It cuts the arrays into tiles that fit
//! the cache, and packs the operands that are broadcast, transposed or otherwise not consecutive.
//! So the closure sees plain slices, and they are long even if the innermost axis is short.
//!
//! ```
//! use strewn::exec::Serial;
//! use strewn::strided::{DTypePolicy, Plan, View, ViewMut};
//!
//! let lengths = View::new(&[3.0f32, 6.0], &[2, 1])?;
//! let widths = View::new(&[0.0f32, 4.0, 8.0], &[3])?;
//! let mut diagonals = [0.0f32; 6];
//! let mut out = ViewMut::new(&mut diagonals, &[2, 3])?;
//!
//! let plan = Plan::new(&[&lengths, &widths], &[&out], DTypePolicy::AllSame)?;
//! plan.run(&[&lengths, &widths], &mut [&mut out], &Serial, |run| {
//!     let a = run.input::<f32>(0);
//!     let b = run.input::<f32>(1);
//!     for ((out, a), b) in run.output::<f32>().iter_mut().zip(a).zip(b) {
//!         *out = (a * a + b * b).sqrt();
//!     }
//! })?;
//! assert_eq!((diagonals[1], diagonals[5]), (5.0, 10.0));
//! # Ok::<(), strewn::Error>(())
//! ```

mod cast;
mod copy_axis;
mod elementwise;
mod folds;
mod kernel;
mod layout;
mod locate;
mod math;
mod moves;
mod offsets;
mod plan;
mod reduce;
mod run;
mod selection;
mod split;
mod stage;
mod sweep;
mod table;
mod tiles;
mod transfer;
mod transposes;
mod view;

pub use elementwise::{
    binary, binary_as, binary_in_place, copy, fill, select, unary, unary_in_place,
};
pub use layout::{Layout, MAX_DIMS};
pub use plan::{DTypePolicy, MAX_INPUTS, MAX_OUTPUTS, Operand, Plan};
pub use reduce::{Reduction, reduce};
pub use run::Run;
pub use selection::{Selection, Selector};
pub use table::{Binary, Unary};
pub use view::{Scalar, View, ViewMut};

pub use crate::simd::exp;
