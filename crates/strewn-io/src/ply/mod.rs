//! PLY, in ASCII and both byte orders. Of a mesh, the vertices are the points.

mod body;
mod halves;
mod header;
mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;

/// The key of the metadata that holds the header's comments, a line each.
const COMMENTS: &str = "ply.comments";
