//! The one error type of the crate.

/// The format version that this release writes. It also reads every earlier one.
pub const FORMAT_VERSION: u64 = 3;

/// Why a model could not be opened or run. The caller knows the file, and adds its name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not read the file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file is not a model, is damaged, or passes a limit of the format.
    #[error("{0}")]
    Format(String),
    /// The file is of a format version that came after this release.
    #[error(
        "the model has format version {0}, but this strewn reads up to version {FORMAT_VERSION}: \
         upgrade strewn"
    )]
    Version(u64),
    /// The input or the request does not suit the model.
    #[error("{0}")]
    Input(String),
    /// A [`Progress`](crate::Progress) callback asked for the work to stop.
    #[error("the work was stopped")]
    Stopped,
    /// A kernel refused its operands, or memory ran out.
    #[error(transparent)]
    Kernel(#[from] strewn::Error),
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Text that quotes a file, and so may be long and span lines, made fit for a message.
pub(crate) fn one_line(text: impl ToString) -> String {
    text.to_string().chars().filter(|c| !c.is_control()).take(400).collect()
}

/// Returns the named [`Error`] variant, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$variant(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
