//! What a caller says about a run, and how it hears of it.

use std::ops::ControlFlow;
use std::path::Path;

use strewn_io::ReadOptions;
use strewn_model::Tiles;

use crate::error::{Error, Result};
use crate::units::Units;

/// How files are read and shown to the network.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// What settles a file that is ambiguous.
    pub read: ReadOptions,
    /// The units of all files, whatever they state.
    pub units: Option<Units>,
    /// Classes whose points are hidden from the network, and keep their class.
    pub ignore: Vec<u16>,
    /// How the network cuts up what is in memory. It changes no label.
    pub tiles: Tiles,
    /// Whether the files are one survey, and get the labels that they would get merged in order.
    pub seamless: bool,
}

/// One of the three things that happen to each file, which overlap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its points are sorted into bins.
    Reading,
    /// The network runs.
    Labelling,
    /// The labels are written or scored.
    Writing,
}

/// Hears how a run goes, from any of its threads.
pub trait Observer: Sync {
    /// Something about a file that its user should know.
    fn warn(&self, path: &Path, message: &str);

    /// `share` of a stage is done for the input with this number. `Break` stops the run, and must
    /// then be the answer to every later call.
    fn progress(&self, stage: Stage, file: usize, share: f64) -> ControlFlow<()>;
}

impl dyn Observer + '_ {
    pub(crate) fn report(
        &self,
        stage: Stage,
        file: usize,
        done: usize,
        total: usize,
    ) -> Result<()> {
        let flow = self.progress(stage, file, done as f64 / total.max(1) as f64);
        flow.continue_value().ok_or(Error::STOPPED)
    }
}
