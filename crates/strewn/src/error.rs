//! The one error type of the crate.

/// Why an operation was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Operands disagree in rows, width or dimension.
    #[error("{0}")]
    Shape(String),
    /// Operands have a data type that the operation does not take.
    #[error("{0}")]
    DType(String),
    /// An argument has a value that the operation does not take.
    #[error("{0}")]
    Argument(String),
    /// A size or a coordinate passes one of the library's limits.
    #[error("{0}")]
    Overflow(String),
    /// An index points outside what it indexes.
    #[error("{name}[{position}] is {value}, but must be in 0..{len}")]
    Index {
        /// The name of the index array.
        name: &'static str,
        /// Where in that array the first bad index is.
        position: usize,
        /// The bad index.
        value: i64,
        /// The length of what it indexes.
        len: usize,
    },
    /// A slice, a mask or an index array does not fit the strided array that it selects from.
    #[error("{0}")]
    Selection(String),
    /// An allocation failed.
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory {
        /// The size asked for.
        bytes: u128,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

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
