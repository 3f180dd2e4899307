//! What the command says: results on standard output, and everything else on standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Text from a file must not break the line or steer the terminal.
pub(crate) fn printable(text: impl Display) -> String {
    text.to_string().replace(char::is_control, "?")
}

/// Prints a line of results. A reader that has had enough, such as `head`, is no failure.
pub(crate) fn print(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("standard output"),
    }
}

fn complain(kind: &str, message: impl Display) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(io::stderr(), "strewn: {kind}: {}", printable(message));
}

pub(crate) fn error(error: &anyhow::Error) {
    complain("error", format_args!("{error:#}"));
}

pub(crate) fn warn(path: &Path, message: impl Display) {
    complain("warning", format_args!("{}: {message}", path.display()));
}

/// Puts a file's name before what went wrong with it.
pub(crate) fn about<E: Display>(path: &Path) -> impl FnOnce(E) -> anyhow::Error {
    move |cause| anyhow!("{}: {cause}", path.display())
}

/// A bar on a terminal, and nothing elsewhere. It vanishes when it is dropped.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    const STEPS: u64 = 1000;

    /// Work whose length is not known.
    pub(crate) fn of(verb: &str, path: &Path) -> Self {
        Self::start(verb, path, "{spinner} {msg} {elapsed}")
    }

    /// Work that reports its share done.
    pub(crate) fn measured(verb: &str, path: &Path) -> Self {
        Self::start(verb, path, "{msg} {wide_bar} {percent:>3}% {elapsed}")
    }

    fn start(verb: &str, path: &Path, template: &str) -> Self {
        let name = printable(path.file_name().unwrap_or_default().display());
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar =
            ProgressBar::new(Self::STEPS).with_style(style).with_message(format!("{verb} {name}"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    pub(crate) fn set(&self, share: f64) {
        self.0.set_position((share * Self::STEPS as f64) as u64);
    }

    /// Shows the bar while `work` runs.
    pub(crate) fn during<R>(self, work: impl FnOnce(&Self) -> R) -> R {
        work(&self)
    }
}
