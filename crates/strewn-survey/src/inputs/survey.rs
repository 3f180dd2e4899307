//! The files of one run.

use std::path::PathBuf;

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
        Ok(Self { files, pending: Vec::from_iter(0..files.len()), observer, options, catalog })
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
