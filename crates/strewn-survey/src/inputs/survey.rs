//! The files of one run.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use strewn::exec::Executor;

use super::catalog::Catalog;
use super::options::{InputOptions, Options};
use super::source::Source;
use crate::error::{Result, ensure};
use crate::observer::Observer;

/// Files whose headers have been read, so that each one's neighbours are known.
pub struct Survey<'a> {
    /// The inputs. A file's number is its place here.
    pub files: &'a [PathBuf],
    /// The ascending numbers of the files that go through the pipeline: at first, all. The others
    /// only lend buffers.
    pub pending: Vec<usize>,
    /// Hears of the run.
    pub observer: &'a dyn Observer,
    pub(crate) options: InputOptions,
    pub(crate) catalog: Catalog,
    /// What was said of each file and its output.
    warnings: Mutex<Vec<Vec<String>>>,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(
        files: &'a [PathBuf],
        mut options: InputOptions,
        buffer: f64,
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let Options { seamless, separate, .. } = options.user;
        ensure!(!(seamless && separate), "the files cannot be both seamless and separate");
        ensure!(
            !seamless || buffer.is_finite(),
            "this model cannot be run seamlessly: with global pooling or instance norm, every \
             label depends on all files"
        );
        let catalog = Catalog::read(files, &mut options, buffer, exec)?;
        let pending = Vec::from_iter(0..files.len());
        let warnings = Mutex::new(vec![Vec::new(); files.len()]);
        Ok(Self { files, pending, observer, options, catalog, warnings })
    }

    /// Tells the observer about `path`, which is this input or its output, and keeps the messages.
    pub(crate) fn warn(
        &self,
        file: usize,
        path: &Path,
        messages: impl IntoIterator<Item = String>,
    ) {
        for message in messages {
            self.observer.warn(path, &message);
            self.warnings.lock().unwrap_or_else(PoisonError::into_inner)[file].push(message);
        }
    }

    pub(crate) fn warnings(&self, file: usize) -> Vec<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner)[file].clone()
    }

    /// For each file, a number that it shares with those that are in one survey with it.
    pub(crate) fn surveys(&self) -> Vec<usize> {
        match self.options.user.seamless {
            true => vec![0; self.files.len()],
            false => groups(self.files.len(), |file| self.neighbours(file).iter().copied()),
        }
    }

    pub(crate) fn open(&self, file: usize, exec: &dyn Executor) -> Result<Source> {
        Source::open(&self.files[file], &self.options, exec)
    }

    /// The other inputs from which `file` takes its buffer, in order.
    pub fn neighbours(&self, file: usize) -> &[usize] {
        &self.catalog.neighbours[file]
    }

    /// The inputs, in order and with `file` among them, that give `file` the same result as all do.
    pub fn needed_by(&self, file: usize) -> Vec<usize> {
        let mut needed = vec![file];
        needed.extend(self.neighbours(file));
        needed.extend(self.catalog.reference);
        needed.sort_unstable();
        needed.dedup();
        needed
    }
}

/// For each of `count` files, the first that it is linked to, directly or through others.
pub(crate) fn groups<I: Iterator<Item = usize>>(
    count: usize,
    linked: impl Fn(usize) -> I,
) -> Vec<usize> {
    let mut firsts = vec![None; count];
    for first in 0..count {
        let mut pending = vec![first];
        while let Some(file) = pending.pop() {
            if firsts[file].is_none() {
                firsts[file] = Some(first);
                pending.extend(linked(file));
            }
        }
    }
    firsts.into_iter().flatten().collect()
}
