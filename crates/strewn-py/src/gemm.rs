//! Weights that are packed once for many convolutions.

use std::any::Any;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use strewn::conv::{self, Int16Weights, Weights};
use strewn::{DType, Float};

use crate::arrays::{Array, with_float};
use crate::errors::Raise;
use crate::threads::run;

crate::exports!(pack_weights; PackedWeights);

/// A copy of a kernel, which later changes to the array do not reach.
#[pyclass(frozen, module = "strewn._native")]
pub(crate) struct PackedWeights(Box<dyn Any + Send + Sync>, DType);

impl PackedWeights {
    pub(crate) fn int16(&self) -> Option<&Int16Weights> {
        self.0.downcast_ref()
    }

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

fn weights<'a, T: Float>(kernel: &'a Kernel<'_>, groups: usize) -> PyResult<Weights<'a, T>> {
    let (volume, depth, outputs, is_plain) = match (kernel, kernel.array().shape()) {
        (Kernel::Plain(_), &[volume, depth, outputs]) => (volume, depth, outputs, true),
        (_, &[outputs, volume, depth]) => (volume, depth, outputs, false),
        _ => return Err(PyValueError::new_err("the kernel must have three axes")),
    };
    let values = kernel.array().values::<T>()?;
    let inputs = depth.saturating_mul(groups);
    let weights =
        Weights::grouped(values, volume, inputs, outputs, groups).map_err(Raise::raise)?;
    Ok(if is_plain { weights } else { weights.outputs_first() })
}

pub(crate) fn pack(
    kernel: &Kernel<'_>,
    groups: usize,
    transpose: bool,
    int16: bool,
) -> PyResult<PackedWeights> {
    let array = kernel.array();
    if int16 {
        let weights = weights(kernel, groups)?;
        if let Some(packed) = run(array.py(), |exec| Int16Weights::new(weights, transpose, exec))? {
            return Ok(PackedWeights(Box::new(packed), array.dtype));
        }
    }
    with_float!(array, T => {
        let weights = weights::<T>(kernel, groups)?;
        let pack = if transpose { conv::PackedWeights::transposed } else { conv::PackedWeights::new };
        Ok(PackedWeights(Box::new(run(array.py(), |exec| pack(weights, exec))?), array.dtype))
    })
}

/// With `transpose`, each offset's matrix is transposed, as the input gradient needs. With `int16`,
/// a float32 kernel is packed for that if it gains from it.
#[pyfunction]
#[pyo3(signature = (kernel, groups, transpose, int16 = false))]
fn pack_weights(
    kernel: Kernel<'_>,
    groups: usize,
    transpose: bool,
    int16: bool,
) -> PyResult<PackedWeights> {
    pack(&kernel, groups, transpose, int16)
}
