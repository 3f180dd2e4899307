//! What can go wrong with a file.

use std::fmt::Display;
use std::path::PathBuf;

/// A file, and what went wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", printable(path.display()), printable(cause))]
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

/// The fault of a temporary file, which lies elsewhere than the file that the message names.
pub(crate) fn in_temporary_file(error: std::io::Error) -> Cause {
    let folder = std::env::temp_dir();
    let message = format!("a temporary file in {}, which TMPDIR sets: {error}", folder.display());
    std::io::Error::new(error.kind(), message).into()
}

/// A piece of a file as a message can show it: quoted, short, and on one line.
pub(crate) fn excerpt(text: &str) -> String {
    const SHOWN: usize = 40;
    let shown = printable(text.chars().take(SHOWN).collect::<String>());
    format!("'{shown}{}'", if text.chars().nth(SHOWN).is_some() { "..." } else { "" })
}

/// Text for a message, with an escape such as `\n` or `\u{feff}` for each character that cannot be
/// seen, would break the line or could steer a terminal.
pub fn printable(text: impl Display) -> String {
    let show = |letter: char| match letter {
        ' '..='~' => letter.to_string(),
        // Unicode counts these fillers and selectors as letters and accents.
        '\u{34f}'
        | '\u{115f}'
        | '\u{1160}'
        | '\u{2800}'
        | '\u{3164}'
        | '\u{ffa0}'
        | '\u{fe00}'..='\u{fe0f}'
        | '\u{e0100}'..='\u{e01ef}' => letter.escape_unicode().collect(),
        // An accent is escaped only at the start of a string.
        _ => format!(" {letter}").escape_debug().skip(1).collect(),
    };
    text.to_string().chars().map(show).collect()
}
