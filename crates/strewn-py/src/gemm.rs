//! Weights that are packed once for many convolutions.

use std::any::Any;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use strewn::conv::{self, Weights};
use strewn::exec::Executor;
use strewn::{DType, Float};

use crate::arrays::{Array, with_float};
use crate::threads::run;

crate::exports!(pack_weights; PackedWeights);

/// A copy of a kernel, which later changes to the array do not reach.
#[pyclass(frozen, module = "strewn._native")]
pub(crate) struct PackedWeights(Box<dyn Any + Send + Sync>, DType);

impl PackedWeights {
    pub(crate) fn typed<T: Float>(&self) -> PyResult<&conv::PackedWeights<T>> {
        let differs = || format!("the weights are {}, but must be {}", self.1, T::DTYPE);
        self.0.downcast_ref().ok_or_else(|| PyTypeError::new_err(differs()))
    }
}

/// A kernel of shape (offsets, inputs, outputs), or in a tuple of its own one of shape (outputs,
/// offsets, inputs).
#[derive(FromPyObject)]
pub(crate) enum Kernel<'py> {
    Plain(Array<'py>),
    OutputsFirst((Array<'py>,)),
}

impl<'py> Kernel<'py> {
    fn array(&self) -> &Array<'py> {
        let (Self::Plain(array) | Self::OutputsFirst((array,))) = self;
        array
    }
}

/// What packs `kernel` once the interpreter is released.
pub(crate) fn packer<'a, T: Float>(
    kernel: &'a Kernel<'_>,
    groups: usize,
    transpose: bool,
) -> PyResult<impl Fn(&dyn Executor) -> strewn::Result<conv::PackedWeights<T>> + use<'a, T>> {
    let (volume, depth, outputs, is_plain) = match (kernel, kernel.array().shape()) {
        (Kernel::Plain(_), &[volume, depth, outputs]) => (volume, depth, outputs, true),
        (_, &[outputs, volume, depth]) => (volume, depth, outputs, false),
        _ => return Err(PyValueError::new_err("the kernel must have three axes")),
    };
    let (values, inputs) = (kernel.array().values::<T>()?, depth.saturating_mul(groups));
    let pack = if transpose { conv::PackedWeights::transposed } else { conv::PackedWeights::new };
    Ok(move |exec: &dyn Executor| {
        let weights = Weights::grouped(values, volume, inputs, outputs, groups)?;
        pack(if is_plain { weights } else { weights.outputs_first() }, exec)
    })
}

/// With `transpose`, each offset's matrix is transposed, as the input gradient needs.
#[pyfunction]
fn pack_weights(kernel: Kernel<'_>, groups: usize, transpose: bool) -> PyResult<PackedWeights> {
    let array = kernel.array();
    with_float!(array, T => {
        let packed = run(array.py(), packer::<T>(&kernel, groups, transpose)?)?;
        Ok(PackedWeights(Box::new(packed), array.dtype))
    })
}
