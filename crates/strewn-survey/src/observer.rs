//! How a caller hears of a run, and stops it.

use std::ops::ControlFlow;
use std::path::Path;

use crate::error::{Error, Result};

/// One of the three things that happen to each file. They overlap in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Its points are sorted into bins.
    Reading,
    /// The stages run.
    Labelling,
    /// The results are written or scored.
    Writing,
}

/// Hears how a run goes, from any of its threads.
pub trait Observer: Sync {
    /// Something about a file that its user should know.
    fn warn(&self, path: &Path, message: &str);

    /// `share` of a phase is done for the input with this number. `Break` stops the run, and must
    /// then be the answer to every later call.
    fn progress(&self, phase: Phase, file: usize, share: f64) -> ControlFlow<()>;
}

impl dyn Observer + '_ {
    pub(crate) fn report(&self, phase: Phase, file: usize, share: f64) -> Result<()> {
        self.progress(phase, file, share).continue_value().ok_or(Error::STOPPED)
    }

    pub(crate) fn warn_all(&self, path: &Path, messages: impl IntoIterator<Item = String>) {
        messages.into_iter().for_each(|message| self.warn(path, &message));
    }
}

/// Drops every warning, and never stops a run.
#[derive(Debug, Clone, Copy)]
pub struct Silent;

impl Observer for Silent {
    fn warn(&self, _: &Path, _: &str) {}

    fn progress(&self, _: Phase, _: usize, _: f64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}
