//! A file whose points are read a part at a time.

use std::path::{Path, PathBuf};

use strewn::exec::Executor;

use crate::cloud::Cloud;
use crate::error::{Error, ensure};
use crate::formats::codec::{Decoder, Summary};
use crate::formats::{codec, sniff};
use crate::options::{Format, ReadOptions};
use crate::source::Source;

/// The points of a file that [`open`] gave, in its order.
pub struct Reader {
    path: PathBuf,
    decoder: Box<dyn Decoder>,
}

/// Opens a point-cloud file. A format that cannot be read in parts is read whole here.
///
/// # Errors
/// As for [`read`](crate::read()).
pub fn open(
    path: impl AsRef<Path>,
    options: &ReadOptions,
    exec: &dyn Executor,
) -> Result<Reader, Error> {
    let path = path.as_ref();
    let open = || {
        let source = Source::open(path)?;
        ensure!(source.len() > 0, "it is empty");
        let format = Format::given_or_named(options.format.or(sniff(&source.head(1024)?)), path)?;
        let decoder = codec(format).open(source, format, options, exec)?;
        Ok(Reader { path: path.to_owned(), decoder })
    };
    open().map_err(|cause| Error::new(path, cause))
}

impl Reader {
    /// What is known without the points.
    pub fn summary(&self) -> Summary {
        self.decoder.summary()
    }

    /// About `rows` more points with the file's metadata, or none after the last. The first call
    /// gives a cloud even if the file has no points.
    ///
    /// # Errors
    /// If they cannot be read, or are truncated or corrupt.
    pub fn next(
        &mut self,
        rows: usize,
        exec: &dyn Executor,
    ) -> Result<Option<Cloud<'static>>, Error> {
        self.decoder.next(rows.max(1), exec).map_err(|cause| Error::new(&self.path, cause))
    }
}
