//! The files of one run.

use std::path::PathBuf;

use strewn::exec::Executor;

use super::catalog::Catalog;
use super::options::InputOptions;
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
    pub(crate) catalog: Option<Catalog>,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(
        files: &'a [PathBuf],
        mut options: InputOptions,
        buffer: f64,
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let mut catalog = None;
        if options.user.seamless {
            ensure!(
                buffer.is_finite(),
                "this model cannot be run seamlessly: with global pooling or instance norm, every \
                 label depends on all files"
            );
            let catalog = catalog.insert(Catalog::read(files, &options, buffer, exec)?);
            let shared = catalog.reference.clone().map(|(_, units)| units);
            options.user.units = options.user.units.or(shared);
        }
        Ok(Self { files, pending: Vec::from_iter(0..files.len()), observer, options, catalog })
    }

    pub(crate) fn open(&self, file: usize, exec: &dyn Executor) -> Result<Source> {
        Source::open(&self.files[file], &self.options, exec)
    }

    /// The inputs, in order and with `file` among them, that give `file` the same result as all do.
    pub fn needed_by(&self, file: usize) -> Vec<usize> {
        let mut needed = vec![file];
        if let Some(catalog) = &self.catalog {
            needed.extend(&catalog.neighbours[file]);
            needed.extend(catalog.reference.as_ref().map(|(number, _)| number));
        }
        needed.sort_unstable();
        needed.dedup();
        needed
    }
}
