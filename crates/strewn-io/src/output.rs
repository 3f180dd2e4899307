//! Files that appear only when they are complete.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, is_separator};

use atomic_write_file::AtomicWriteFile;

use crate::error::{Cause, Error};

/// Has `write` fill a temporary file beside `path`, and renames it to `path` once it is on disk.
///
/// A file that is replaced keeps its permissions, and a symbolic link to one is followed. A device
/// or a pipe cannot be replaced, so it is written directly.
///
/// # Errors
/// If `write` or the system fails. The temporary file is then removed, and `path` is as it was.
pub fn write_atomically<E: Into<Cause>>(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), Error> {
    let path = path.as_ref();
    let attempt = || {
        let mut output = Output::create(path)?;
        write(output.file()).map_err(Into::into)?;
        Ok(output.publish()?)
    };
    attempt().map_err(|cause| Error::new(path, cause))
}

/// Tells before long work whether a file can be written at `path`. Nothing there is changed.
///
/// # Errors
/// If it is a folder, its folder is missing, its name is too long, or it, its folder or its file
/// system cannot be written.
pub fn check_writable(path: impl AsRef<Path>) -> Result<(), Error> {
    let path = path.as_ref();
    let is_folder = || io::Error::new(ErrorKind::IsADirectory, "this is a folder, not a file");
    let check = || match fs::metadata(path) {
        Ok(existing) if existing.is_dir() => Err(is_folder()),
        // Whoever reads a pipe would take a trial for the whole file.
        Ok(existing) if !existing.is_file() => Ok(()),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ if path.to_string_lossy().ends_with(is_separator) => Err(is_folder()),
        _ => Output::create(path).map(drop).map_err(|error| match error.kind() {
            ErrorKind::NotFound => io::Error::new(error.kind(), "its folder does not exist"),
            _ => error,
        }),
    };
    check().map_err(|cause| Error::new(path, cause.into()))
}

/// A file that is being written, and that leaves nothing behind unless it is published.
pub(crate) enum Output {
    Atomic(AtomicWriteFile),
    /// A device or a pipe, which cannot be replaced.
    Direct(File),
}

impl Output {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        if let Ok(existing) = fs::metadata(path) {
            // A rename would also replace a file that its owner has protected.
            let file = File::options().write(true).open(path)?;
            if !existing.is_file() {
                return Ok(Self::Direct(file));
            }
        }
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        // The temporary name is 8 bytes longer, and would fail only once all is written.
        if target.file_name().is_some_and(|name| name.len() > 247) {
            return Err(io::Error::new(ErrorKind::InvalidFilename, "its name is too long"));
        }
        AtomicWriteFile::open(target).map(Self::Atomic)
    }

    pub(crate) fn file(&mut self) -> &mut File {
        match self {
            Self::Atomic(file) => file.as_file_mut(),
            Self::Direct(file) => file,
        }
    }

    pub(crate) fn publish(self) -> io::Result<()> {
        if let Self::Atomic(file) = self { file.commit() } else { Ok(()) }
    }
}
