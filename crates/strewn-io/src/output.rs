//! Files that appear only when they are complete.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf, is_separator};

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
        write(&mut output.file).map_err(Into::into)?;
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
pub(crate) struct Output {
    pub(crate) file: File,
    draft: Option<Draft>,
    /// None for a device or a pipe.
    target: Option<PathBuf>,
}

impl Output {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if let Some(existing) = &existing {
            // A rename would also replace a file that its owner has protected.
            let file = File::options().write(true).open(path)?;
            if !existing.is_file() {
                return Ok(Self { file, draft: None, target: None });
            }
        }
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let (draft, file) = match nameless::create_beside(&target) {
            Some(file) => (None, file),
            None => Draft::beside(&target, |path| File::create_new(path))
                .map(|(draft, file)| (Some(draft), file))?,
        };
        if let Some(existing) = existing {
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(existing.permissions());
        }
        Ok(Self { file, draft, target: Some(target) })
    }

    pub(crate) fn publish(self) -> io::Result<()> {
        let Self { file, draft, target: Some(target) } = self else { return Ok(()) };
        file.sync_all()?;
        let draft = match draft {
            Some(draft) => draft,
            None => Draft::beside(&target, |path| nameless::link(&file, path))?.0,
        };
        drop(file);
        draft.publish(&target)
    }
}

/// The name of a temporary file, which is removed unless it is published.
struct Draft(Option<PathBuf>);

impl Draft {
    /// Calls `create` with one name after another, until one is free.
    fn beside<T>(target: &Path, create: impl Fn(&Path) -> io::Result<T>) -> io::Result<(Self, T)> {
        let mut number = 0u64;
        loop {
            let path =
                target.with_file_name(format!(".strewn-{}-{number}.tmp", std::process::id()));
            match create(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                outcome => return outcome.map(|file| (Self(Some(path)), file)),
            }
        }
    }

    fn publish(mut self, target: &Path) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |path| fs::rename(path, target))?;
        self.0 = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}

/// A file that has no name until it is complete, so that even a killed process leaves nothing.
#[cfg(target_os = "linux")]
mod nameless {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    use std::os::unix::{ffi::OsStrExt, fs::OpenOptionsExt};

    use super::{File, Path, io};

    fn handle(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    /// None if the file system has no such files.
    pub(super) fn create_beside(target: &Path) -> Option<File> {
        let folder = target.with_file_name(".");
        let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder).ok()?;
        Path::new(&handle(&file)).exists().then_some(file)
    }

    pub(super) fn link(file: &File, path: &Path) -> io::Result<()> {
        let (from, to) = (CString::new(handle(file))?, CString::new(path.as_os_str().as_bytes())?);
        let (here, follow) = (libc::AT_FDCWD, libc::AT_SYMLINK_FOLLOW);
        // SAFETY: both strings end in a zero, and outlive the call.
        let status = unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), follow) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::{ErrorKind, File, Path, io};

    pub(super) fn create_beside(_target: &Path) -> Option<File> {
        None
    }

    pub(super) fn link(_file: &File, _path: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
