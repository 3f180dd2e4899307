//! NumPy arrays as borrowed slices, and vectors as NumPy arrays.
//!
//! A slice that is written overlaps no other. As with NumPy's own functions, an array must not be
//! changed by another thread during a call.

mod borrows;
mod views;

use std::ptr::NonNull;

use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use numpy::{PyArray1, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use strewn::attention::Heads;
use strewn::{DType, Element, Rows, RowsMut};

use self::borrows::BorrowCheck;
use crate::errors::Raise;

/// An array argument.
pub(crate) struct Array<'py> {
    object: Bound<'py, PyUntypedArray>,
    pub(crate) dtype: DType,
    borrow: BorrowCheck,
}

impl<'py> FromPyObject<'_, 'py> for Array<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let object = object.cast::<PyUntypedArray>()?.to_owned();
        let descriptor = object.dtype();
        let kind = |dtype: DType| match dtype {
            DType::Bool => b'b',
            // NumPy has no bfloat16, so it crosses as two opaque bytes.
            DType::BF16 => b'V',
            _ if dtype.is_float() => b'f',
            _ if dtype.is_signed() => b'i',
            _ => b'u',
        };
        let wanted = (descriptor.kind(), descriptor.itemsize());
        let dtype = DType::ALL.into_iter().find(|&dtype| (kind(dtype), dtype.size()) == wanted);
        let unknown = || PyTypeError::new_err(format!("the dtype {descriptor} is not supported"));
        Ok(Self { dtype: dtype.ok_or_else(unknown)?, object, borrow: BorrowCheck::default() })
    }
}

impl<'py> Array<'py> {
    pub(crate) fn py(&self) -> Python<'py> {
        self.object.py()
    }

    pub(crate) fn shape(&self) -> &[usize] {
        self.object.shape()
    }

    fn start(&self) -> *mut u8 {
        // SAFETY: `object` is a live NumPy array.
        unsafe { (*self.object.as_array_ptr()).fields.data.cast() }
    }

    fn is_swapped(&self) -> bool {
        self.object.dtype().is_native_byteorder() == Some(false)
    }

    fn contiguous<T: Element>(&self, writes: bool) -> PyResult<NonNull<[T]>> {
        // Masks are read as bytes, and the package stores unsigned plans as int32.
        let is_alias =
            matches!((self.dtype, T::DTYPE), (DType::Bool, DType::U8) | (DType::I32, DType::U32));
        if self.dtype != T::DTYPE && !is_alias {
            let found = self.dtype;
            let needed = T::DTYPE;
            return Err(PyTypeError::new_err(format!(
                "an operand is {found}, but must be {needed}"
            )));
        }
        let start = self.start().cast::<T>();
        let len = self.object.len();
        match NonNull::new(start) {
            _ if len == 0 => Ok(NonNull::slice_from_raw_parts(NonNull::dangling(), 0)),
            Some(start)
                if self.object.is_c_contiguous() && start.is_aligned() && !self.is_swapped() =>
            {
                let first = start.addr().get();
                self.borrow.record(first..first + len * size_of::<T>(), writes)?;
                Ok(NonNull::slice_from_raw_parts(start, len))
            }
            _ => Err(PyValueError::new_err("an operand is not contiguous, aligned and native")),
        }
    }

    pub(crate) fn values<T: Element>(&self) -> PyResult<&[T]> {
        // SAFETY: the array holds these values and lives as long as `self`, and no output has them.
        Ok(unsafe { self.contiguous(false)?.as_ref() })
    }

    fn matrix_shape(&self) -> PyResult<(usize, usize)> {
        match *self.shape() {
            [rows, width] => Ok((rows, width)),
            ref shape => Err(PyValueError::new_err(format!("shape {shape:?} is not a matrix"))),
        }
    }

    pub(crate) fn rows<T: Element>(&self) -> PyResult<Rows<'_, T>> {
        let (rows, width) = self.matrix_shape()?;
        Rows::new(self.values()?, rows, width).map_err(Raise::raise)
    }

    /// An array of three axes, with the last contiguous and no stride negative.
    pub(crate) fn heads<T: Element>(&self) -> PyResult<Heads<'_, T>> {
        let size = size_of::<T>();
        let start = self.start().cast::<T>();
        let (&[rows, heads, width], &[row, head, channel]) = (self.shape(), self.object.strides())
        else {
            return Err(PyValueError::new_err(format!(
                "shape {:?} is not rows, heads and channels",
                self.shape()
            )));
        };
        let shape = [rows, heads, width];
        if self.object.is_c_contiguous() || self.dtype != T::DTYPE {
            return Heads::new(self.values()?, shape, [heads * width, width]).map_err(Raise::raise);
        }
        let steps = |stride: isize| {
            usize::try_from(stride).ok().filter(|it| it % size == 0).map(|it| it / size)
        };
        let is_plain =
            (width == 1 || steps(channel) == Some(1)) && start.is_aligned() && !self.is_swapped();
        let (Some(row), Some(head), true) = (steps(row), steps(head), is_plain) else {
            return Err(PyValueError::new_err(
                "an operand's channels are not contiguous, aligned and native",
            ));
        };
        // An empty array is contiguous, so no axis is empty here.
        let len = (rows - 1) * row + (heads - 1) * head + width;
        self.borrow.record(start.addr()..start.addr() + len * size, false)?;
        // SAFETY: the array's buffer holds all from its first value to its last, and no output does.
        Heads::new(unsafe { std::slice::from_raw_parts(start, len) }, shape, [row, head])
            .map_err(Raise::raise)
    }

    pub(crate) fn three_rows<T: Element>(&self) -> PyResult<[&[T]; 3]> {
        match self.rows()? {
            rows if rows.rows() == 3 => Ok([0, 1, 2].map(|row| rows.row(row))),
            rows => Err(PyValueError::new_err(format!(
                "a matrix has {} rows, but needs 3",
                rows.rows()
            ))),
        }
    }
}

/// An array argument that a kernel writes.
pub(crate) struct Output<'py>(pub(crate) Array<'py>);

impl<'py> FromPyObject<'_, 'py> for Output<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = Array::extract(object)?;
        // SAFETY: `object` is a live NumPy array.
        if unsafe { (*array.object.as_array_ptr()).fields.flags } & NPY_ARRAY_WRITEABLE == 0 {
            let shape = array.shape();
            return Err(PyValueError::new_err(format!(
                "the output of shape {shape:?} is read-only"
            )));
        }
        if array.object.is_c_contiguous() {
            strewn::memory::prefer_huge_pages(
                array.start(),
                array.object.len() * array.dtype.size(),
            );
        }
        Ok(Self(array))
    }
}

impl Output<'_> {
    pub(crate) fn values<T: Element>(&mut self) -> PyResult<&mut [T]> {
        // SAFETY: the array is writable, and no other argument overlaps it.
        Ok(unsafe { self.0.contiguous(true)?.as_mut() })
    }

    pub(crate) fn rows<T: Element>(&mut self) -> PyResult<RowsMut<'_, T>> {
        let (rows, width) = self.0.matrix_shape()?;
        RowsMut::new(self.values()?, rows, width).map_err(Raise::raise)
    }
}

/// An int32 vector.
pub(crate) type Indices<'py> = Bound<'py, PyArray1<i32>>;

/// Hands row numbers to NumPy without a copy. They fit, as none passes `MAX_ROWS`.
pub(crate) fn indices(py: Python<'_>, rows: Vec<u32>) -> Indices<'_> {
    PyArray1::from_vec(py, bytemuck::cast_vec(rows))
}

/// Evaluates an expression with `$float` as the type of an array, which must be `f32` or `f64`.
macro_rules! with_float {
    ($array:expr, $float:ident => $work:expr) => {
        if $array.dtype == strewn::DType::F64 {
            type $float = f64;
            $work
        } else {
            type $float = f32;
            $work
        }
    };
}
pub(crate) use with_float;

/// Evaluates an expression with `$stored` as the type of some features, which may be `bf16`, and
/// `$wide` as that of their weights and sums.
macro_rules! with_features {
    ($array:expr, $stored:ident, $wide:ident => $work:expr) => {
        with_features!(@ $array.dtype, $stored, $wide, $work,
            strewn::DType::F64 => f64, strewn::DType::BF16 => strewn::bf16, _ => f32)
    };
    (@ $dtype:expr, $stored:ident, $wide:ident, $work:expr, $($pattern:pat => $type:ty),+) => {
        match $dtype {
            $($pattern => {
                type $stored = $type;
                #[allow(dead_code)]
                type $wide = <$type as strewn::Element>::Wide;
                $work
            })+
        }
    };
}
pub(crate) use with_features;

/// Evaluates an expression with `$float` as the type of an array, which may be a half type.
macro_rules! with_stored_float {
    ($dtype:expr, $float:ident => $work:expr) => {
        with_stored_float!(@ $dtype, $float, $work,
            F16 strewn::f16, BF16 strewn::bf16, F32 f32, F64 f64)
    };
    (@ $dtype:expr, $float:ident, $work:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $(strewn::DType::$variant => {
                type $float = $type;
                $work
            })+
            other => Err(pyo3::exceptions::PyTypeError::new_err(format!(
                "{other} is not a floating-point type"
            ))),
        }
    };
}
pub(crate) use with_stored_float;
