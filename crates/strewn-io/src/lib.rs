//! Point-cloud files as columns, with positions in `f64`.
//!
//! ```
//! use strewn::exec::Serial;
//! use strewn_io::{Attribute, Cloud, ReadOptions, WriteOptions};
//!
//! let mut cloud = Cloud::new(vec![[770_500.25, 6_277_548.5, 20.0], [770_501.0, 6_277_549.0, 28.5]]);
//! cloud.set_attribute(Attribute::from_values("classification", 1, &[2u8, 6])?)?;
//!
//! let path = std::env::temp_dir().join(format!("strewn-{}.laz", std::process::id()));
//! strewn_io::write(&path, &cloud, &WriteOptions::default(), &Serial)?;
//! let again = strewn_io::read(&path, &ReadOptions::default(), &Serial)?;
//! assert_eq!(again.positions(), cloud.positions());
//! assert_eq!(again.attribute("classification"), cloud.attribute("classification"));
//! # std::fs::remove_file(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attribute;
mod cloud;
mod colours;
mod error;
mod formats;
mod meaning;
mod names;
mod notes;
mod numbers;
mod options;
mod origin;
mod output;
mod raster;
mod reader;
mod records;
mod report;
mod source;
mod stream;
mod system;
mod writer;

use std::path::Path;

pub use attribute::Attribute;
pub use cloud::{Cloud, Metadata};
pub use error::{Cause, Error, printable};
pub use formats::codec::Summary;
pub use options::{Encoding, Format, ReadOptions, WriteOptions};
pub use origin::is_same_file;
pub use output::{check_writable, write_atomically};
pub use raster::{Fill, NO_DATA, RasterGrid, write_geotiff};
pub use reader::{Reader, open};
pub use report::Report;
use strewn::exec::Executor;
pub use system::{CoordinateSystem, Unit};
pub use writer::{Writer, create};

/// Reads a point-cloud file. LAS, LAZ, PLY and PCD are known by their contents, the other formats
/// by their extension. Whatever was not taken is in [`Cloud::omissions`].
///
/// # Errors
/// If the file cannot be read, is truncated or corrupt, or is ambiguous without an option.
pub fn read(
    path: impl AsRef<Path>,
    options: &ReadOptions,
    exec: &dyn Executor,
) -> Result<Cloud<'static>, Error> {
    Ok(open(path, options, exec)?.next(usize::MAX, exec)?.unwrap_or_default())
}

/// Writes a cloud in the format that the extension names. The file appears when it is complete.
/// The report tells what the format could not hold.
///
/// # Errors
/// If the file cannot be written, if the format cannot hold the cloud, or if the cloud was read
/// from this file and would replace it with less than it held. Whatever was at `path` is then left
/// as it was.
pub fn write(
    path: impl AsRef<Path>,
    cloud: &Cloud<'_>,
    options: &WriteOptions,
    exec: &dyn Executor,
) -> Result<Report, Error> {
    create(path, options)?.finish_with(Some(cloud), exec)
}
