//! A file whose points are read a part at a time.

use std::path::{Path, PathBuf};

use strewn::exec::Executor;

use crate::cloud::{Cloud, PATH};
use crate::error::{Error, ensure};
use crate::formats::codec::{Decoder, Summary};
use crate::formats::{codec, sniff};
use crate::options::{Format, ReadOptions, WriteOptions};
use crate::origin::Origin;
use crate::output::check_writable;
use crate::report::Report;
use crate::source::Source;

/// The points of a file that [`open`] gave, in its order.
pub struct Reader {
    path: PathBuf,
    origin: Origin,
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
        let origin = Origin::of_file(path, format);
        let decoder = codec(format).open(source, format, options, exec)?;
        Ok(Reader { path: path.to_owned(), origin, decoder })
    };
    open().map_err(|cause| Error::new(path, cause))
}

impl Reader {
    /// What is known without the points.
    pub fn summary(&self) -> Summary {
        self.decoder.summary()
    }

    /// A cloud with no points, but with the file's attributes and metadata. It tells their names and
    /// types, and the [`coordinate_system`](Cloud::coordinate_system). Ask before the last part.
    pub fn schema(&self) -> Cloud<'static> {
        self.decoder.schema()
    }

    /// Says that only the positions and these attributes are needed, which spares LAS and LAZ the
    /// work on the rest. Others may still come, and parts have the lengths that they would have had.
    pub fn narrow(&mut self, names: &[&str]) {
        self.decoder.narrow(names);
    }

    /// What is known so far to be odd or left out. Each part also carries its [`Cloud::report`].
    pub fn report(&self) -> Report {
        self.decoder.report()
    }

    /// Tells before long work whether its points can be written to `path`, as far as is known.
    ///
    /// # Errors
    /// As for [`check_writable`], or if `path` is this file and would be replaced with less than it
    /// holds.
    pub fn check_output(
        &self,
        path: impl AsRef<Path>,
        options: &WriteOptions,
    ) -> Result<(), Error> {
        let path = path.as_ref();
        let format = options.format_for(path)?;
        if self.origin.is_at(path) {
            let mut report = self.report();
            codec(format).report_early(&self.schema().metadata, &mut report);
            let outcome = self.origin.check_replacement(format, &report.omissions);
            outcome.map_err(|cause| Error::new(path, cause))?;
        }
        check_writable(path)
    }

    /// Says, before [`narrow`](Self::narrow), that all its points will be written to `path` in their
    /// order, with new values in only the `changed` attributes.
    ///
    /// # Errors
    /// If `path` and the options name no format.
    pub fn prepare_rewrite(
        &mut self,
        path: impl AsRef<Path>,
        options: &WriteOptions,
        changed: &[&str],
    ) -> Result<(), Error> {
        self.decoder.prepare_rewrite(&options.settled_for(path.as_ref())?, changed);
        Ok(())
    }

    /// Whether the rewrite that was prepared copies LAZ layers: those of point formats 6 to 10, if
    /// only the classes change or attributes are added. Narrowed parts then make a whole file.
    pub fn copies_layers(&self) -> bool {
        self.decoder.copies_layers()
    }

    /// Says, after [`narrow`](Self::narrow), that it will be [rewound](Self::rewind). LAZ then keeps
    /// what it decodes in a temporary file. False if it must be opened again, as when no
    /// rewrite was prepared.
    ///
    /// # Errors
    /// If no temporary file can be made.
    pub fn expect_second_pass(&mut self) -> Result<bool, Error> {
        self.decoder.expect_second_pass().map_err(|cause| Error::new(&self.path, cause))
    }

    /// Starts again, after the last part. From here on, parts have all that a rewrite needs.
    pub fn rewind(&mut self) {
        self.decoder.rewind();
    }

    /// About `rows` more points with the file's metadata, or none after the last. The first call
    /// gives a cloud even if the file has no points. LAS and LAZ give whole chunks, of about 50,000
    /// points, and each is one thread's task.
    ///
    /// # Errors
    /// If they cannot be read, or are truncated or corrupt.
    pub fn next(
        &mut self,
        rows: usize,
        exec: &dyn Executor,
    ) -> Result<Option<Cloud<'static>>, Error> {
        let part = self.decoder.next(rows.max(1), exec);
        let mut part = part.map_err(|cause| Error::new(&self.path, cause))?;
        if let Some(part) = &mut part {
            self.origin.stamp(part);
            let path = std::path::absolute(&self.path).unwrap_or_default();
            part.metadata.extend(path.to_str().map(|path| (PATH.into(), path.into())));
        }
        Ok(part)
    }
}
