//! Decoded records in a temporary file, which a second pass reads instead of decoding them again.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use crate::error::{Result, in_temporary_file};
use crate::source::Source;

pub(super) struct Spool {
    file: Mutex<File>,
    /// How many of each record's first bytes are kept.
    pub(super) kept_len: usize,
}

impl Spool {
    pub(super) fn new(kept_len: usize) -> Result<Self> {
        Ok(Self { file: Mutex::new(tempfile::tempfile().map_err(in_temporary_file)?), kept_len })
    }

    /// Keeps records of `record_len` bytes, which are the file's from `row` on.
    pub(super) fn keep(&self, records: &[u8], record_len: usize, row: usize) -> Result<()> {
        let mut kept = Vec::with_capacity(records.len());
        records.chunks(record_len).for_each(|one| kept.extend_from_slice(&one[..self.kept_len]));
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(row as u64 * self.kept_len as u64))?;
        file.write_all(&kept).map_err(in_temporary_file)
    }

    /// The `count` records that were kept.
    pub(super) fn into_source(self, count: usize) -> Source {
        let file = self.file.into_inner().unwrap_or_else(PoisonError::into_inner);
        Source::File { file, len: count * self.kept_len }
    }
}
