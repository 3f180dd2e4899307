//! The steps that points go through. A stage knows nothing of files.

mod network;
mod repeats;
mod stage;

pub use network::Network;
pub(crate) use repeats::Repeats;
pub use stage::Stage;
