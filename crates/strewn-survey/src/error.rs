//! What can go wrong with a survey.

use std::path::Path;

use strewn_io::Cause;

/// Why a cloud, a file or a survey could not be labelled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something is wrong with one file, which the message names.
    #[error(transparent)]
    File(#[from] strewn_io::Error),
    /// The model refused the points, memory ran out, or the work was stopped.
    #[error(transparent)]
    Model(#[from] strewn_model::Error),
    /// The inputs or the options do not go together.
    #[error("{0}")]
    Input(String),
}

/// A value, or an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<strewn::Error> for Error {
    fn from(cause: strewn::Error) -> Self {
        Self::Model(cause.into())
    }
}

impl Error {
    pub(crate) const STOPPED: Self = Self::Model(strewn_model::Error::Stopped);

    /// Whether the caller asked for the work to stop.
    pub fn is_stop(&self) -> bool {
        matches!(self, Self::Model(strewn_model::Error::Stopped))
    }

    /// The same error with a file's name before it, unless it has one.
    #[must_use]
    pub fn about(self, path: &Path) -> Self {
        let cause = match self {
            Self::File(_) | Self::Model(strewn_model::Error::Stopped) => return self,
            Self::Model(strewn_model::Error::Io(cause)) => cause.into(),
            Self::Model(strewn_model::Error::Kernel(cause)) => cause.into(),
            other => Cause::Format(other.to_string()),
        };
        strewn_io::Error::new(path, cause).into()
    }
}

/// Puts a file's name before what the system said of it.
pub(crate) fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |cause| strewn_io::Error::new(path, cause.into()).into()
}

/// Returns an [`Error::Input`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
