//! Bytes that wait on disk, so that memory does not follow the size of a file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use strewn::memory;

use crate::error::{Error, Result};

/// Bytes in memory up to a limit, and beyond that in a nameless temporary file.
#[derive(Debug)]
pub(crate) struct Scratch(Mutex<Store>);

#[derive(Debug)]
struct Store {
    limit: usize,
    /// The first bytes. It stops growing once there is a file.
    memory: Vec<u8>,
    file: Option<File>,
    len: u64,
}

/// Some bytes of a [`Scratch`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) start: u64,
    pub(crate) len: usize,
}

impl Scratch {
    pub(crate) fn new(bytes_in_memory: usize) -> Self {
        Self(Mutex::new(Store { limit: bytes_in_memory, memory: Vec::new(), file: None, len: 0 }))
    }

    pub(crate) fn len(&self) -> u64 {
        self.lock().len
    }

    pub(crate) fn append(&self, bytes: &[u8]) -> Result<Extent> {
        let Store { limit, memory, file, len } = &mut *self.lock();
        let fits = file.is_none() && bytes.len() <= *limit - memory.len();
        if fits {
            memory::reserve(memory, bytes.len())?;
            memory.extend_from_slice(bytes);
        } else {
            let file = match file {
                Some(file) => file,
                None => file.insert(tempfile::tempfile().map_err(on_disk)?),
            };
            let end = SeekFrom::Start(*len - memory.len() as u64);
            file.seek(end).and_then(|_| file.write_all(bytes)).map_err(on_disk)?;
        }
        let extent = Extent { start: *len, len: bytes.len() };
        *len += bytes.len() as u64;
        Ok(extent)
    }

    /// The bytes of these extents, one after another.
    pub(crate) fn read(&self, extents: &[Extent]) -> Result<Vec<u8>> {
        let mut bytes = memory::zeros(extents.iter().map(|extent| extent.len).sum())?;
        let mut filled = 0;
        for &Extent { start, len } in extents {
            let Store { memory, file, .. } = &mut *self.lock();
            let target = &mut bytes[filled..][..len];
            match start.checked_sub(memory.len() as u64).zip(file.as_mut()) {
                Some((offset, file)) => {
                    file.seek(SeekFrom::Start(offset))
                        .and_then(|_| file.read_exact(target))
                        .map_err(on_disk)?;
                }
                None => target.copy_from_slice(&memory[start as usize..][..len]),
            }
            filled += len;
        }
        Ok(bytes)
    }

    fn lock(&self) -> MutexGuard<'_, Store> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn on_disk(cause: io::Error) -> Error {
    let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
    Error::Input(format!(
        "its points do not go into a temporary file in {}: {cause}; {variable} names another folder",
        std::env::temp_dir().display()
    ))
}
