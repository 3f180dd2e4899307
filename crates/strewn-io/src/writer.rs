//! A file whose points are written a part at a time.

use std::path::{Path, PathBuf};

use strewn::exec::Executor;

use crate::cloud::Cloud;
use crate::error::Error;
use crate::formats::codec;
use crate::formats::codec::Encoder;
use crate::options::WriteOptions;
use crate::output::Output;

/// A file that [`create`] began. It appears when it is finished, and never if this is dropped.
pub struct Writer {
    path: PathBuf,
    encoder: Box<dyn Encoder>,
    output: Output,
}

/// Begins a file in the format that the extension names. A format that cannot be written in parts
/// holds them until the last has come.
///
/// # Errors
/// If no format is named, or no file can be written there.
pub fn create(path: impl AsRef<Path>, options: &WriteOptions) -> Result<Writer, Error> {
    let path = path.as_ref().to_owned();
    let format = options.format_for(&path)?;
    let output = Output::create(&path).map_err(|cause| Error::new(&path, cause.into()))?;
    Ok(Writer { path, encoder: codec(format).create(format, options), output })
}

impl Writer {
    /// Adds points, which have the same attributes as those before them. The file gets the first
    /// part's metadata.
    ///
    /// # Errors
    /// If they cannot be written, or the format cannot hold them.
    pub fn append(&mut self, cloud: &Cloud<'_>, exec: &dyn Executor) -> Result<(), Error> {
        let outcome = self.encoder.append(&mut self.output.file, cloud, exec);
        outcome.map_err(|cause| Error::new(&self.path, cause))
    }

    /// Completes the file, and puts it in its place.
    ///
    /// # Errors
    /// As for [`write`](crate::write()).
    pub fn finish(self, exec: &dyn Executor) -> Result<(), Error> {
        self.finish_with(None, exec)
    }

    pub(crate) fn finish_with(
        self,
        last: Option<&Cloud<'_>>,
        exec: &dyn Executor,
    ) -> Result<(), Error> {
        let Self { path, encoder, mut output } = self;
        let finish = || {
            encoder.finish(&mut output.file, last, exec)?;
            Ok(output.publish()?)
        };
        finish().map_err(|cause| Error::new(path, cause))
    }
}
