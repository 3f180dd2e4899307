//! Point-cloud files as columns, with positions in `f64`.

mod cloud;
mod error;
mod las;

use std::path::Path;

pub use cloud::{Attribute, PointCloud};
pub use error::{Cause, Error};
use strewn::exec::Executor;

/// Reads a LAS or LAZ file.
///
/// # Errors
/// If the file cannot be read, or is truncated or corrupt.
pub fn read(path: &Path, exec: &dyn Executor) -> Result<PointCloud, Error> {
    let read = || las::read(&std::fs::read(path)?, exec);
    read().map_err(|cause| Error { path: path.to_owned(), cause })
}
