//! The steps that points go through. A stage knows nothing of files.

mod network;
mod stage;

pub use network::Network;
pub use stage::Stage;
