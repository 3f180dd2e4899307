//! Grouping and gather-reduce: reductions over irregular sets of rows.
//!
//! [`Keys`] says which group each row belongs to. [`Segments`] says which rows each group reads.
//! [`reduce`] walks segments, [`scatter`] takes keys, and [`gather`] goes the other way.

mod edge_products;
mod gather;
mod gather_reduce;
mod grouping;
mod keys;
mod reducer;
mod scatter;
mod segments;
mod terms;

pub use edge_products::edge_products;
pub use gather::gather;
pub use gather_reduce::{reduce, reduce_weighted, sum_selected};
pub(crate) use grouping::{counting_sort, group, running_totals, select};
pub use keys::Keys;
pub(crate) use keys::check_indices;
pub use reducer::{Output, Reduction};
pub use scatter::scatter;
pub use segments::Segments;
