//! A file whose points are written a part at a time.

use std::path::{Path, PathBuf};

use strewn::exec::Executor;

use crate::cloud::Cloud;
use crate::error::{Cause, Error, ensure};
use crate::formats::codec::Encoder;
use crate::formats::{codec, foreign_to, whole};
use crate::meaning::Translation;
use crate::options::{Format, WriteOptions};
use crate::origin::Origin;
use crate::output::Output;
use crate::report::Report;

/// A file that [`create`] began. It appears when it is finished, and never if this is dropped.
pub struct Writer {
    path: PathBuf,
    encoder: Box<dyn Encoder>,
    output: Output,
    account: Account,
    /// Gone once the first points have come.
    options: Option<WriteOptions>,
    has_failed: bool,
}

/// All that is lost on the way from the sources to one file.
struct Account {
    format: Format,
    report: Report,
    /// The source that the file would replace, and what its reader said.
    replaced: Option<(Origin, Report)>,
}

impl Account {
    fn enter(&mut self, cloud: &Cloud<'_>, path: &Path) -> Result<(), Cause> {
        foreign_to(self.format, &cloud.metadata).for_each(|what| self.report.omit(what));
        codec(self.format).foresee(path, &cloud.metadata, &mut self.report);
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

/// Begins a file in the format that the extension names. A format that cannot be written in parts
/// holds them until the last has come.
///
/// # Errors
/// If no format is named, or no file can be written there.
pub fn create(path: impl AsRef<Path>, options: &WriteOptions) -> Result<Writer, Error> {
    let path = path.as_ref().to_owned();
    let format = options.format_for(&path)?;
    let output = Output::create(&path).map_err(|cause| Error::new(&path, cause.into()))?;
    let account = Account { format, report: Report::default(), replaced: None };
    Ok(Writer {
        path,
        encoder: codec(format).create(format, options),
        output,
        account,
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
        let Self { path, encoder, output, account, .. } = self;
        let mut append = || {
            account.enter(cloud, path)?;
            encoder.append(&mut output.file, cloud, &mut account.report, exec)?;
            account.check()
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

    /// Puts a translation before the encoder, if the first points show that one is needed.
    fn begin(&mut self, cloud: &Cloud<'_>) {
        let format = self.account.format;
        if let Some(options) = self.options.take().filter(|options| !options.raw_values)
            && let Some(translation) = Translation::of(cloud, format, &mut self.account.report)
        {
            self.encoder = whole::encoder(move |file, cloud, report, exec| {
                let cloud = translation.apply(cloud, report)?;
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
        let Self { path, encoder, mut output, mut account, has_failed, .. } = self;
        let finish = || {
            ensure!(!has_failed, "some of its points could not be written");
            last.map_or(Ok(()), |cloud| account.enter(cloud, &path))?;
            encoder.finish(&mut output.file, last, &mut account.report, exec)?;
            account.check()?;
            output.publish()?;
            Ok(account.report)
        };
        finish().map_err(|cause| Error::new(path, cause))
    }
}
