//! The tiler: bins on disk, blocks with their buffers, and the way back to a file's order.

mod bins;
mod block;
mod loader;
mod overview;
mod plan;
mod reorder;
mod scratch;
mod tile;

pub(crate) use bins::Bin;
pub use bins::Grid;
pub use block::Block;
pub(crate) use block::Neighbourhood;
pub(crate) use loader::{Again, Loaded, Loader};
pub(crate) use overview::Overview;
pub(crate) use reorder::{Queue, ReorderBuffer};
pub(crate) use scratch::{Extent, Scratch};
pub(crate) use tile::Tile;
