//! A file whose points are written a part at a time.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use strewn::exec::Executor;

use crate::cloud::Cloud;
use crate::error::{Cause, Error, ensure};
use crate::formats::codec::Encoder;
use crate::formats::{codec, foreign_to, whole};
use crate::meaning::Conversion;
use crate::options::{Format, WriteOptions};
use crate::origin::{Origin, is_same_file};
use crate::output::{Output, write_atomically};
use crate::report::Report;

/// A file that [`create`] began. It appears when it is finished, and never if this is dropped.
pub struct Writer {
    path: PathBuf,
    encoder: Box<dyn Encoder>,
    output: Output,
    losses: Losses,
    /// Gone once the first points have come.
    options: Option<WriteOptions>,
    has_failed: bool,
}

/// All that is lost on the way from the sources to one file.
struct Losses {
    format: Format,
    report: Report,
    /// The source that the file would replace, and what its reader said.
    replaced: Option<(Origin, Report)>,
    /// A file beside the source that the output needs beside it too.
    sidecar: Option<PathBuf>,
}

impl Losses {
    fn enter(&mut self, cloud: &Cloud<'_>, path: &Path) -> Result<(), Cause> {
        foreign_to(self.format, &cloud.metadata).for_each(|what| self.report.omit(what));
        codec(self.format).report_early(&cloud.metadata, &mut self.report);
        if self.sidecar.is_none() {
            self.sidecar = codec(self.format).sidecar(&cloud.metadata);
        }
        if let Some(origin) = Origin::of_cloud(cloud).filter(|origin| origin.is_at(path)) {
            self.report.is_in_place = true;
            self.replaced.get_or_insert((origin, Report::default())).1.merge(&cloud.report());
        }
        self.check()
    }

    fn check(&self) -> Result<(), Cause> {
        let Some((origin, read)) = &self.replaced else { return Ok(()) };
        origin
            .check_replacement(self.format, &[&read.omissions[..], &self.report.omissions].concat())
    }
}

/// Copies a file to the name of `path` with its own extension.
fn copy_beside(sidecar: &Path, path: &Path) -> Result<(), Cause> {
    let copy = path.with_extension(sidecar.extension().unwrap_or_default());
    if is_same_file(sidecar, &copy) {
        return Ok(());
    }
    let write = |file: &mut File| io::copy(&mut File::open(sidecar)?, file).map(drop);
    write_atomically(copy, write).map_err(|error| error.cause)
}

/// Begins a file in the format that the extension names. A format that cannot be written in parts
/// holds them until the last has come.
///
/// # Errors
/// If no format is named, or no file can be written there.
pub fn create(path: impl AsRef<Path>, options: &WriteOptions) -> Result<Writer, Error> {
    let path = path.as_ref().to_owned();
    let format = options.format_for(&path)?;
    let options = &options.settled_for(&path)?;
    let output = Output::create(&path).map_err(|cause| Error::new(&path, cause.into()))?;
    let losses = Losses { format, report: Report::default(), replaced: None, sidecar: None };
    Ok(Writer {
        path,
        encoder: codec(format).create(format, options),
        output,
        losses,
        options: Some(options.clone()),
        has_failed: false,
    })
}

impl Writer {
    /// Adds points, which have the same attributes as those before them. The file gets the first
    /// part's metadata.
    ///
    /// # Errors
    /// As for [`write`](crate::write()).
    pub fn append(&mut self, cloud: &Cloud<'_>, exec: &dyn Executor) -> Result<(), Error> {
        self.begin(cloud);
        let Self { path, encoder, output, losses, .. } = self;
        let mut append = || {
            losses.enter(cloud, path)?;
            encoder.append(output.file(), cloud, &mut losses.report, exec)?;
            losses.check()
        };
        let outcome = append().map_err(|cause| Error::new(&*path, cause));
        self.has_failed |= outcome.is_err();
        outcome
    }

    /// Completes the file, puts it in its place, and tells what it could not hold.
    ///
    /// # Errors
    /// As for [`write`](crate::write()).
    pub fn finish(self, exec: &dyn Executor) -> Result<Report, Error> {
        self.finish_with(None, exec)
    }

    /// Puts a conversion before the encoder, if the first points show that one is needed.
    fn begin(&mut self, cloud: &Cloud<'_>) {
        let format = self.losses.format;
        if let Some(options) = self.options.take().filter(|options| !options.raw_values)
            && let Some(conversion) = Conversion::of(cloud, format)
        {
            self.encoder = whole::encoder(move |file, cloud, report, exec| {
                let cloud = conversion.apply(cloud, report)?;
                codec(format).create(format, &options).finish(file, Some(&cloud), report, exec)
            });
        }
    }

    pub(crate) fn finish_with(
        mut self,
        last: Option<&Cloud<'_>>,
        exec: &dyn Executor,
    ) -> Result<Report, Error> {
        last.inspect(|cloud| self.begin(cloud));
        let Self { path, encoder, mut output, mut losses, has_failed, .. } = self;
        let finish = || {
            ensure!(!has_failed, "some of its points could not be written");
            last.map_or(Ok(()), |cloud| losses.enter(cloud, &path))?;
            encoder.finish(output.file(), last, &mut losses.report, exec)?;
            losses.check()?;
            if let Some(sidecar) = &losses.sidecar {
                copy_beside(sidecar, &path)?;
            }
            output.publish()?;
            Ok(losses.report)
        };
        finish().map_err(|cause| Error::new(path, cause))
    }
}
