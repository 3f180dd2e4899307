//! A file that many threads read pieces of, so that none has to hold all of it.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use strewn::memory;

use crate::error::{Result, ensure};

pub(crate) enum Source {
    File {
        file: File,
        len: usize,
    },
    /// The contents of a pipe, which cannot be read out of order.
    Bytes(Vec<u8>),
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let details = file.metadata()?;
        if let (true, Ok(len)) = (details.is_file(), usize::try_from(details.len())) {
            return Ok(Self::File { file, len });
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self::Bytes(bytes))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::File { len, .. } => *len,
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    /// A copy of these bytes.
    pub(crate) fn read(&self, range: Range<usize>) -> Result<Vec<u8>> {
        ensure!(
            range.start <= range.end && range.end <= self.len(),
            "it ends at byte {}, too early: it is truncated or corrupt",
            self.len()
        );
        match self {
            Self::File { file, .. } => {
                let mut bytes = memory::zeros(range.len())?;
                read_at(file, &mut bytes, range.start as u64)?;
                Ok(bytes)
            }
            Self::Bytes(bytes) => Ok(memory::copied(&bytes[range])?),
        }
    }

    /// The first `len` bytes, or all if there are fewer.
    pub(crate) fn head(&self, len: usize) -> Result<Vec<u8>> {
        self.read(0..len.min(self.len()))
    }
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], start: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, start)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, bytes: &mut [u8], start: u64) -> io::Result<()> {
    static CURSOR: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _held = CURSOR.lock();
    io::Seek::seek(&mut file, io::SeekFrom::Start(start))?;
    file.read_exact(bytes)
}
