//! The steps that points go through. A stage knows nothing of files.

mod coarse;
mod network;
mod repeats;
mod stage;
mod terrain;
mod vegetation;

pub use network::Network;
pub(crate) use repeats::Repeats;
pub use stage::Stage;
pub(crate) use terrain::Squares;
pub use terrain::{HEIGHT, Terrain};
pub use vegetation::Vegetation;
