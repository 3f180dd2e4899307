//! The file that a cloud came from, which is never replaced with less than it held.

use std::path::Path;

use crate::cloud::{Cloud, ORIGIN};
use crate::error::{Result, ensure};
use crate::formats::is_same_family;
use crate::options::Format;

#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) format: Format,
    /// Empty for a pipe or a device, which nothing replaces.
    identity: String,
}

/// What all the names of a regular file share. Its time of birth tells it from a later file that
/// was given the same inode.
#[cfg(unix)]
fn identity(path: &Path) -> Option<String> {
    use std::os::unix::fs::MetadataExt;
    let file = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some(format!("{} {} {:?}", file.dev(), file.ino(), file.created().ok()))
}

/// A hard link is not recognised here. Replacing one leaves the file under its other names.
#[cfg(not(unix))]
fn identity(path: &Path) -> Option<String> {
    Some(format!("{:?}", path.canonicalize().ok().filter(|path| path.is_file())?))
}

/// Whether both paths lead to one regular file, through any spelling or link.
pub fn is_same_file(first: impl AsRef<Path>, second: impl AsRef<Path>) -> bool {
    identity(first.as_ref()).is_some_and(|first| Some(first) == identity(second.as_ref()))
}

impl Origin {
    pub(crate) fn of_file(path: &Path, format: Format) -> Self {
        Self { format, identity: identity(path).unwrap_or_default() }
    }

    pub(crate) fn of_cloud(cloud: &Cloud<'_>) -> Option<Self> {
        let (format, identity) = str::from_utf8(cloud.kept(ORIGIN)).ok()?.split_once(' ')?;
        Some(Self { format: format.parse().ok()?, identity: identity.to_owned() })
    }

    pub(crate) fn stamp(&self, cloud: &mut Cloud<'_>) {
        cloud.metadata.insert(ORIGIN.into(), format!("{} {}", self.format, self.identity).into());
    }

    pub(crate) fn is_at(&self, path: &Path) -> bool {
        identity(path).as_ref() == Some(&self.identity)
    }

    /// Refuses to replace this file with one in `format` that lacks `omissions`.
    pub(crate) fn check_replacement(&self, format: Format, omissions: &[String]) -> Result<()> {
        ensure!(
            is_same_family(self.format, format),
            "this is the input, which is {} and would be replaced with {format}: write to another file",
            self.format
        );
        ensure!(
            omissions.is_empty(),
            "this is the input, and replacing it would lose {}: write to another file",
            omissions.join("; ")
        );
        Ok(())
    }
}
