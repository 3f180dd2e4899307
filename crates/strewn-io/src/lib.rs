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
mod error;
mod las;
mod names;
mod options;
mod output;
mod pcd;
mod ply;
mod records;
mod source;
mod stream;
mod sweep;
mod system;
mod text;

use std::path::Path;

pub use attribute::Attribute;
pub use cloud::{Cloud, Metadata};
use error::ensure;
pub use error::{Cause, Error};
pub use options::{Encoding, Format, ReadOptions, WriteOptions};
pub use output::write_atomically;
use source::Source;
use strewn::exec::Executor;
pub use system::{CoordinateSystem, Unit};

/// Reads a point-cloud file. LAS, LAZ, PLY and PCD are known by their contents, the other formats
/// by their extension.
///
/// # Errors
/// If the file cannot be read, is truncated or corrupt, or is ambiguous without an option.
pub fn read(
    path: impl AsRef<Path>,
    options: &ReadOptions,
    exec: &dyn Executor,
) -> Result<Cloud<'static>, Error> {
    let path = path.as_ref();
    let read = || {
        let source = Source::open(path)?;
        ensure!(source.len() > 0, "it is empty");
        let known = options.format.or(Format::from_contents(&source.head(1024)?));
        match Format::given_or_named(known, path)? {
            Format::Las | Format::Laz => las::read(&source, exec),
            Format::Ply => ply::read(&source, exec),
            Format::Pcd => pcd::read(&source, exec),
            format @ (Format::Kitti | Format::Nuscenes) => {
                sweep::read(&source, format, options, exec)
            }
            Format::Xyz | Format::Pts | Format::Csv | Format::Tsv => {
                text::read(&source, options, exec)
            }
        }
    };
    read().map_err(|cause| Error::new(path, cause))
}

/// Writes a cloud in the format that the extension names. The file appears when it is complete.
///
/// # Errors
/// If the file cannot be written, or the format cannot hold the cloud. Whatever was at `path` is
/// then left as it was.
pub fn write(
    path: impl AsRef<Path>,
    cloud: &Cloud<'_>,
    options: &WriteOptions,
    exec: &dyn Executor,
) -> Result<(), Error> {
    let format = options.format_for(&path)?;
    write_atomically(path, |file| match format {
        Format::Las | Format::Laz => las::write(file, cloud, format == Format::Laz, exec),
        Format::Ply => ply::write(file, cloud, options.encoding.unwrap_or(Encoding::Binary), exec),
        Format::Pcd => pcd::write(file, cloud, options.encoding, exec),
        Format::Kitti | Format::Nuscenes => sweep::write(file, cloud, format, exec),
        Format::Xyz | Format::Pts | Format::Csv | Format::Tsv => {
            text::write(file, cloud, format, exec)
        }
    })
}
