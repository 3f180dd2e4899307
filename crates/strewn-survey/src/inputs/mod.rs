//! Finding files, and reading their headers, units, neighbours and statistics.

mod catalog;
mod coverage;
mod epochs;
mod filter;
mod find;
mod marks;
mod options;
mod source;
mod statistics;
mod survey;
mod units;
mod vicinity;

pub(crate) use coverage::Coverage;
pub(crate) use filter::{CLASSIFICATION, FIRST_WIDE_FORMAT, Field, PointFilter, column};
pub use find::Inputs;
pub(crate) use options::InputOptions;
pub use options::Options;
pub(crate) use source::Source;
pub use statistics::Statistics;
pub use survey::Survey;
pub(crate) use survey::groups;
pub use units::Units;
pub(crate) use vicinity::Vicinity;
