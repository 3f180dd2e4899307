//! What can go wrong with a file.

use std::path::PathBuf;

/// A file, and what went wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
#[non_exhaustive]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What went wrong.
    pub cause: Cause,
}

impl Error {
    /// What went wrong with the file at `path`.
    pub fn new(path: impl Into<PathBuf>, cause: Cause) -> Self {
        Self { path: path.into(), cause }
    }
}

/// What went wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The system could not read or write it.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Its contents break its format or are ambiguous, or its format cannot hold the cloud.
    #[error("{0}")]
    Format(String),
    /// It passes one of the library's limits, or does not fit in memory.
    #[error(transparent)]
    Kernel(#[from] strewn::Error),
}

pub(crate) type Result<T> = std::result::Result<T, Cause>;

/// A [`Cause::Format`] with a formatted message.
macro_rules! malformed {
    ($($message:tt)+) => { $crate::error::Cause::Format(format!($($message)+)) };
}

/// Returns a [`Cause::Format`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::malformed!($($message)+));
        }
    };
}
pub(crate) use {ensure, malformed};

/// A piece of a file as a message can show it: quoted, short, and on one line.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN: usize = 40;
    let printable = |letter: char| if letter.is_control() { '?' } else { letter };
    let shown: String = text.chars().take(SHOWN).map(printable).collect();
    format!("'{shown}{}'", if text.chars().nth(SHOWN).is_some() { "..." } else { "" })
}
