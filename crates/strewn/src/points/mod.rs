//! Exact neighbours, sampling, grids and curves, on batches of point clouds.
//!
//! A squared distance adds the squared differences axis by axis, with no fused multiply-add, and
//! one that would be NaN is infinite. Every tie goes to the lowest row. So every processor and
//! thread count gives the same result.
//!
//! ```
//! use strewn::points::Index;
//! use strewn::segment::Bounds;
//! use strewn::{Rows, RowsMut, exec::Serial};
//!
//! let line = Index::new(Rows::new(&[0.0f32, 1.0, 5.0], 3, 1)?, Bounds::whole(3)?, &Serial)?;
//! let mut rows = [0; 6];
//! let mut distances = [0.0; 6];
//! line.nearest(&line, RowsMut::new(&mut rows, 3, 2)?, RowsMut::new(&mut distances, 3, 2)?, &Serial)?;
//! assert_eq!((rows, distances), ([0, 1, 1, 0, 2, 1], [0.0, 1.0, 0.0, 1.0, 0.0, 16.0]));
//! # Ok::<(), strewn::Error>(())
//! ```

mod arrange;
mod blocks;
mod candidates;
mod curves;
mod farthest;
mod grid;
mod index;
mod nearest;
mod neighbourhood;
mod radius;
mod search;

pub use curves::{Curve, curve_codes};
pub use grid::grid_clusters;
pub use index::Index;
pub use radius::Neighbours;
