//! What the command says: results on standard output, and everything else on standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub(crate) use strewn_io::printable;
use strewn_survey::Inputs;

/// How to get what the standalone binary lacks.
pub(crate) const WHEEL: &str = "is part of the command that strewn's Python package installs: in a clone of \
                     strewn, run";

/// Prints a line of results. A reader that has had enough, such as `head`, is no failure.
pub(crate) fn print(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("standard output"),
    }
}

/// Prints a whole line of complaint.
pub(crate) fn relay(line: impl Display) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

pub(crate) fn error(error: &impl Display) {
    relay(format_args!("strewn: error: {error:#}"));
}

pub(crate) fn warn(path: &Path, message: impl Display) {
    relay(format_args!("strewn: warning: {}: {message}", path.display()));
}

/// The files that the arguments stand for. Those that are passed over are named.
pub(crate) fn find_inputs(arguments: &[PathBuf]) -> Result<Inputs> {
    let inputs = Inputs::find(arguments)?;
    inputs.warnings.iter().for_each(|(folder, message)| warn(folder, message));
    Ok(inputs)
}

/// Prints rows of cells in columns, the first to the left and the others to the right.
pub(crate) fn print_table(rows: &[Vec<String>]) -> Result<()> {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(printable).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).filter_map(width).collect();
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column == 0 { format!("{cell:width$}") } else { format!("{cell:>width$}") }
        });
        print(Vec::from_iter(cells).join("  ").trim_end())
    })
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
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar = ProgressBar::new(Self::STEPS).with_style(style);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        let progress = Self(bar.with_finish(ProgressFinish::AndClear));
        progress.rename(verb, path);
        progress
    }

    pub(crate) fn set(&self, share: f64) {
        self.0.set_position((share * Self::STEPS as f64) as u64);
    }

    /// Says what is being done now.
    pub(crate) fn rename(&self, verb: &str, path: &Path) {
        let name = printable(path.file_name().unwrap_or_default().display());
        self.0.set_message(format!("{verb} {name}"));
    }

    /// Hides the bar while `speak` prints.
    pub(crate) fn suspend<R>(&self, speak: impl FnOnce() -> R) -> R {
        self.0.suspend(speak)
    }

    /// Shows the bar while `work` runs.
    pub(crate) fn during<R>(self, work: impl FnOnce(&Self) -> R) -> R {
        work(&self)
    }
}
