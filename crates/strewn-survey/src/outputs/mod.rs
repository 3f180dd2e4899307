//! What becomes of the stages' results. An output knows nothing of networks.

mod classes;
mod confusion;
pub(crate) mod destinations;
mod ground;
mod parts;
mod points;
mod records;
mod scores;

pub use classes::{Changes, Confidence};
pub use confusion::{Confusion, Scores};
pub use ground::GroundScores;
pub use parts::{Output, Part, Parts};
pub use points::{OutputOptions, Written};
pub(crate) use points::{PointFiles, sample};
pub(crate) use records::Records;
pub(crate) use scores::{Scored, Scorer};
