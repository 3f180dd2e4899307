//! NumPy arrays as strided views, which take any layout and may overlap.

use numpy::npyffi::{NpyTypes, PY_ARRAY_API, get_type_object};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use strewn::DType;
use strewn::strided::{Layout, View, ViewMut};

use super::{Array, BorrowCheck, Output};
use crate::errors::Raise;

impl Array<'_> {
    fn layout(&self) -> PyResult<Layout> {
        if self.dtype == DType::BF16 {
            let descriptor = self.object.dtype();
            return Err(PyTypeError::new_err(format!("the dtype {descriptor} is not supported")));
        }
        let layout = Layout::new(self.dtype, self.shape(), self.object.strides());
        Ok(layout.map_err(Raise::raise)?.with_swapped_bytes(self.is_swapped()))
    }

    pub(crate) fn view(&self) -> PyResult<View<'_>> {
        // SAFETY: the array holds these elements, and lives as long as `self`.
        Ok(unsafe { View::from_raw_parts(self.start(), self.layout()?) })
    }
}

impl<'py> Output<'py> {
    /// A new array that is not yet initialised. `layout` must have no gaps or negative strides.
    pub(crate) fn allocate(py: Python<'py>, layout: &Layout) -> PyResult<Self> {
        let shape = layout.shape().as_ptr();
        let strides = layout.strides().as_ptr();
        let descriptor = descriptor(py, layout)?;
        // SAFETY: NumPy takes over the descriptor, only reads the shape and the strides, and
        // allocates the elements' total size, which is all that a layout with no gaps covers.
        let object = unsafe {
            let object = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                get_type_object(py, NpyTypes::PyArray_Type),
                descriptor.into_dtype_ptr(),
                layout.ndim() as _,
                shape.cast_mut().cast(),
                strides.cast_mut().cast(),
                std::ptr::null_mut(),
                0,
                std::ptr::null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, object)?.cast_into_unchecked::<PyUntypedArray>()
        };
        let array = Array { object, dtype: layout.dtype(), borrow: BorrowCheck::default() };
        strewn::memory::prefer_huge_pages(array.start(), layout.len() * layout.dtype().size());
        Ok(Self(array))
    }

    pub(crate) fn view_mut(&mut self) -> PyResult<ViewMut<'_>> {
        // SAFETY: the array is writable, and lives as long as `self`.
        unsafe { ViewMut::from_raw_parts(self.0.start(), self.0.layout()?) }.map_err(Raise::raise)
    }

    pub(crate) fn into_object(self) -> Bound<'py, PyAny> {
        self.0.object.into_any()
    }
}

fn descriptor<'py>(py: Python<'py>, layout: &Layout) -> PyResult<Bound<'py, PyArrayDescr>> {
    static NATIVE: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] =
        [const { PyOnceLock::new() }; DType::ALL.len()];
    let dtype = layout.dtype();
    let look_up = || PyArrayDescr::new(py, dtype.name()).map(Bound::unbind);
    let native = NATIVE[dtype as usize].get_or_try_init(py, look_up)?.bind(py);
    if layout.has_swapped_bytes() {
        return Ok(native.call_method0("newbyteorder")?.cast_into()?);
    }
    Ok(native.clone())
}
