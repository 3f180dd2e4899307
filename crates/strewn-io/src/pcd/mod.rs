//! PCD, the Point Cloud Library's format: ASCII, binary and compressed.

mod header;
mod lzf;
mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

/// The keys of the metadata that holds the sensor's pose, and the size of an organised cloud.
const VIEWPOINT: &str = "pcd.viewpoint";
const SHAPE: &str = "pcd.shape";

/// The channels of a packed colour, from its lowest byte.
const CHANNELS: [&str; 4] = ["blue", "green", "red", "alpha"];
/// The name of a field that only takes up room.
const PADDING: &str = "_";
