//! Rust errors as Python exceptions.

use std::str::FromStr;

use pyo3::exceptions::{
    PyIndexError, PyMemoryError, PyOSError, PyOverflowError, PyTypeError, PyValueError,
};
use pyo3::{PyErr, PyResult};
use strewn::Error;
use strewn_io::Cause;

/// An error that has a matching Python exception.
pub(crate) trait Raise: Send {
    fn raise(self) -> PyErr;
}

impl Raise for Error {
    fn raise(self) -> PyErr {
        exception(&self, self.to_string())
    }
}

impl Raise for strewn_io::Error {
    fn raise(self) -> PyErr {
        match &self.cause {
            Cause::Kernel(cause) => exception(cause, self.to_string()),
            Cause::Io(cause) => match cause.kind() {
                std::io::ErrorKind::Other => PyOSError::new_err(self.to_string()),
                kind => std::io::Error::new(kind, self.to_string()).into(),
            },
            _ => PyValueError::new_err(self.to_string()),
        }
    }
}

impl Raise for strewn_model::Error {
    fn raise(self) -> PyErr {
        match self {
            Self::Io(cause) => cause.into(),
            Self::Kernel(cause) => cause.raise(),
            _ => PyValueError::new_err(self.to_string()),
        }
    }
}

impl Raise for strewn_survey::Error {
    fn raise(self) -> PyErr {
        match self {
            Self::File(cause) => cause.raise(),
            Self::Model(cause) => cause.raise(),
            _ => PyValueError::new_err(self.to_string()),
        }
    }
}

/// An option that is given as text, if it is given.
pub(crate) fn parse<T: FromStr<Err: Raise>>(text: Option<&str>) -> PyResult<Option<T>> {
    text.map(str::parse).transpose().map_err(Raise::raise)
}

fn exception(error: &Error, message: String) -> PyErr {
    match error {
        Error::DType(_) => PyTypeError::new_err(message),
        Error::Overflow(_) => PyOverflowError::new_err(message),
        Error::Index { .. } | Error::Selection(_) => PyIndexError::new_err(message),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
