//! Grouping and gather-reduce: reductions over irregular sets of rows.
//!
//! [`Keys`] says which group each row belongs to. [`Segments`] says which rows each group reads.
//! [`reduce`] walks segments, [`scatter`] takes keys, and [`gather`] goes the other way.
//! [`Partition`] does the same along any axis of an array, with an index that broadcasts.

mod bounds;
mod distinct;
mod edge_products;
mod fold;
mod gather;
mod gather_reduce;
mod grouping;
mod indices;
mod key_source;
mod keys;
mod output;
mod partition;
mod place;
mod privatized;
mod reducer;
mod runs;
mod scatter;
mod segments;
mod statistics;
mod terms;

pub use bounds::Bounds;
pub(crate) use distinct::Distinct;
pub use edge_products::edge_products;
pub use gather::gather;
pub use gather_reduce::{reduce, reduce_weighted, sum_selected};
pub(crate) use grouping::{counting_sort, group, running_totals, select};
pub(crate) use indices::check_indices;
pub use indices::groups_needed;
pub use keys::Keys;
pub use output::Output;
pub use partition::{Form, Partition};
pub use place::place_at_arguments;
pub use reducer::Reduction;
pub use scatter::scatter;
pub use segments::Segments;
pub use statistics::{log_softmax, log_sum_exp, softmax, squared_deviations};
