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

/// What packs `kernel` once the interpreter is released.
pub(crate) fn packer<'a, T: Float>(
    kernel: &'a Array<'_>,
    groups: usize,
    transpose: bool,
) -> PyResult<impl Fn(&dyn Executor) -> strewn::Result<conv::PackedWeights<T>> + use<'a, T>> {
    let &[volume, depth, outputs] = kernel.shape() else {
        return Err(PyValueError::new_err("the kernel must have three axes"));
    };
    let (values, inputs) = (kernel.values::<T>()?, depth.saturating_mul(groups));
    let pack = if transpose { conv::PackedWeights::transposed } else { conv::PackedWeights::new };
    Ok(move |exec: &dyn Executor| {
        pack(Weights::grouped(values, volume, inputs, outputs, groups)?, exec)
    })
}

/// With `transpose`, each offset's matrix is transposed, as the input gradient needs.
#[pyfunction]
fn pack_weights(kernel: Array<'_>, groups: usize, transpose: bool) -> PyResult<PackedWeights> {
    with_float!(kernel, T => {
        let packed = run(kernel.py(), packer::<T>(&kernel, groups, transpose)?)?;
        Ok(PackedWeights(Box::new(packed), kernel.dtype))
    })
}
