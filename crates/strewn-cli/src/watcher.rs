//! Shows how a run over many files goes.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use strewn_survey::{Observer, Phase};

use crate::report::{Progress, warn};

/// What each phase is called, and about its share of the time.
const PHASES: [(&str, f64); 3] = [("reading", 0.15), ("labelling", 0.65), ("writing", 0.2)];

/// One bar for all files and phases, with warnings above it.
pub(crate) struct Watcher<'a> {
    files: &'a [PathBuf],
    pub(crate) bar: Progress,
    /// For each phase, how many files are through it.
    done: Mutex<[f64; 3]>,
}

impl<'a> Watcher<'a> {
    pub(crate) fn new(files: &'a [PathBuf]) -> Self {
        Self { files, bar: Progress::measured(PHASES[0].0, &files[0]), done: Mutex::default() }
    }
}

impl Observer for Watcher<'_> {
    fn warn(&self, path: &Path, message: &str) {
        self.bar.suspend(|| warn(path, message));
    }

    fn progress(&self, phase: Phase, file: usize, share: f64) -> ControlFlow<()> {
        let mut done = self.done.lock().unwrap_or_else(PoisonError::into_inner);
        done[phase as usize] = file as f64 + share;
        // The phases overlap, so the others are named only while the network waits.
        if phase == Phase::Labelling || done[Phase::Labelling as usize].fract() == 0.0 {
            self.bar.rename(PHASES[phase as usize].0, &self.files[file]);
        }
        let weighted = PHASES.iter().zip(*done).map(|((_, weight), done)| weight * done);
        self.bar.set(weighted.sum::<f64>() / self.files.len() as f64);
        ControlFlow::Continue(())
    }
}
