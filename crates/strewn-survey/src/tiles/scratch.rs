//! Bytes that wait on disk, so that memory does not follow the size of a file.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use strewn::memory;
use tempfile::SpooledTempFile;

use crate::error::{Error, Result};

/// A nameless temporary file, which stays in memory while it is small.
#[derive(Debug)]
pub(crate) struct Scratch(Mutex<SpooledTempFile>);

/// Some bytes of a [`Scratch`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) start: u64,
    pub(crate) len: usize,
}

impl Scratch {
    pub(crate) fn new(bytes_in_memory: usize) -> Self {
        Self(Mutex::new(SpooledTempFile::new(bytes_in_memory)))
    }

    pub(crate) fn append(&self, bytes: &[u8]) -> Result<Extent> {
        self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(bytes).map(|()| Extent { start, len: bytes.len() })
        })
    }

    /// The bytes of these extents, one after another.
    pub(crate) fn read(&self, extents: &[Extent]) -> Result<Vec<u8>> {
        let mut bytes = memory::zeros(extents.iter().map(|extent| extent.len).sum())?;
        let mut filled = 0;
        for &Extent { start, len } in extents {
            self.with_file(|file| {
                file.seek(SeekFrom::Start(start))?;
                file.read_exact(&mut bytes[filled..][..len])
            })?;
            filled += len;
        }
        Ok(bytes)
    }

    fn with_file<R>(&self, work: impl FnOnce(&mut SpooledTempFile) -> io::Result<R>) -> Result<R> {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)).map_err(|cause| {
            let folder = std::env::temp_dir();
            let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
            Error::Input(format!(
                "its points do not go into a temporary file in {}: {cause}; {variable} names \
                 another folder",
                folder.display()
            ))
        })
    }
}
