//! A file that is open, and is read a part at a time.

use std::path::Path;

use strewn::exec::Executor;
use strewn_io::{Cloud, Reader, Report};

use super::filter::PointFilter;
use super::options::InputOptions;
use crate::error::Result;

/// The rows that are decoded at a time for each thread: two chunks of a usual LAZ file.
const ROWS_PER_THREAD: usize = 100_000;

/// A reader, and the filter through which the stages see its points.
pub(crate) struct Source {
    pub(crate) reader: Reader,
    /// Its attributes and metadata, with no points.
    pub(crate) schema: Cloud<'static>,
    pub(crate) filter: PointFilter,
    /// What was odd or left out in all that has been read.
    pub(crate) report: Report,
    /// The rows of a part, if the file is large and streams. It is then read again, not kept.
    pub(crate) part_rows: Option<usize>,
    rows_read: usize,
}

impl Source {
    pub(crate) fn open(path: &Path, options: &InputOptions, exec: &dyn Executor) -> Result<Self> {
        let mut source = Self::open_on_map(path, options, exec)?;
        if source.filter.is_mercator() {
            let mut probe = strewn_io::open(path, &options.user.read, exec)?;
            source.filter.locate(probe.next(1, exec)?.unwrap_or_default().positions());
        }
        Ok(source)
    }

    /// Leaves a Mercator map's scale as it is.
    pub(crate) fn open_on_map(
        path: &Path,
        options: &InputOptions,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let reader = strewn_io::open(path, &options.user.read, exec)?;
        let schema = reader.schema();
        let summary = reader.summary();
        let rows = ROWS_PER_THREAD * exec.threads().max(4);
        Ok(Self {
            filter: PointFilter::new(options, &schema).map_err(|error| error.about(path))?,
            report: reader.report(),
            part_rows: (summary.streams && summary.count > rows).then_some(rows),
            rows_read: 0,
            reader,
            schema,
        })
    }

    /// Lets the parts lack the attributes that neither the filter nor the stages read.
    pub(crate) fn narrow(&mut self) {
        self.reader.narrow(&self.filter.reads());
    }

    /// The next part. A file that is small, or that its reader holds whole, comes in one.
    pub(crate) fn next(&mut self, exec: &dyn Executor) -> Result<Option<Cloud<'static>>> {
        let part = self.reader.next(self.part_rows.unwrap_or(usize::MAX), exec)?;
        if let Some(part) = &part {
            self.report.merge(&part.report());
            self.rows_read += part.len();
        }
        Ok(part)
    }

    pub(crate) fn share_read(&self) -> f64 {
        self.rows_read as f64 / self.reader.summary().count.max(1) as f64
    }
}
