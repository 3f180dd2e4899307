//! A file that is open, and is read a part at a time.

use std::path::Path;

use strewn::exec::Executor;
use strewn_io::{Cloud, ReadOptions, Reader, Report};

use crate::error::Result;
use crate::lens::{Lens, Sight};

/// The rows that are decoded at a time for each thread: two chunks of a usual LAZ file.
const ROWS_PER_THREAD: usize = 100_000;

/// A reader, and the lens through which a network sees its points.
pub(crate) struct Source {
    pub(crate) reader: Reader,
    /// Its attributes and metadata, with no points.
    pub(crate) outline: Cloud<'static>,
    /// How a network sees it.
    pub(crate) lens: Lens,
    /// What was odd or left out in all that has been read.
    pub(crate) report: Report,
}

impl Source {
    /// Opens a file.
    pub(crate) fn open(
        path: &Path,
        read: &ReadOptions,
        sight: &Sight,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let reader = strewn_io::open(path, read, exec)?;
        let (outline, report) = (reader.schema(), reader.report());
        let lens = Lens::new(sight, &outline).map_err(|error| error.about(path))?;
        Ok(Self { reader, outline, lens, report })
    }

    /// The number of points.
    pub(crate) fn count(&self) -> usize {
        self.reader.summary().count
    }

    /// Lets the parts lack the attributes that the lens does not read.
    pub(crate) fn narrow(&mut self) {
        let read = self.lens.attributes.iter().map(String::as_str).chain(Lens::MARKS);
        self.reader.narrow(&read.collect::<Vec<_>>());
    }

    /// The next part. A file that its reader holds whole comes in one.
    pub(crate) fn next(&mut self, exec: &dyn Executor) -> Result<Option<Cloud<'static>>> {
        let part = next_part(&mut self.reader, exec)?;
        part.iter().for_each(|part| self.report.merge(&part.report()));
        Ok(part)
    }
}

/// Whether a file is large and streams, so that it is better read again than kept.
pub(crate) fn comes_in_parts(reader: &Reader, exec: &dyn Executor) -> bool {
    let summary = reader.summary();
    summary.streams && summary.count > part_rows(exec)
}

fn part_rows(exec: &dyn Executor) -> usize {
    ROWS_PER_THREAD * exec.threads().max(4)
}

pub(crate) fn next_part(
    reader: &mut Reader,
    exec: &dyn Executor,
) -> Result<Option<Cloud<'static>>> {
    let rows = if comes_in_parts(reader, exec) { part_rows(exec) } else { usize::MAX };
    Ok(reader.next(rows, exec)?)
}
