//! Index arrays of either width.

use pyo3::prelude::*;
use strewn::exec::Executor;
use strewn::segment::Keys;
use strewn::{DType, Result};

use crate::arrays::Array;

#[derive(Clone, Copy)]
pub(super) enum Integers<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl<'a> Integers<'a> {
    pub(super) fn new(array: &'a Array<'_>) -> PyResult<Self> {
        Ok(match array.dtype {
            DType::I32 => Self::Narrow(array.values()?),
            _ => Self::Wide(array.values()?),
        })
    }

    /// Checks them against `len`. An error calls them `name`.
    pub(super) fn keys(self, name: &'static str, len: usize, exec: &dyn Executor) -> Result<Keys> {
        match self {
            Self::Narrow(index) => Keys::named(name, index, len, exec),
            Self::Wide(index) => Keys::named(name, index, len, exec),
        }
    }
}
