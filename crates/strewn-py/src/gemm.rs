//! Weights that are packed once for many convolutions.

use std::any::Any;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use strewn::conv::{self, Int16Weights, Weights};
use strewn::exec::Executor;
use strewn::{DType, Element, Float, bf16, memory};

use crate::arrays::Array;
use crate::errors::Raise;
use crate::threads::run;

crate::exports::exports!(pack_weights; PackedWeights);

/// A copy of a kernel, which later changes to the array do not reach.
#[pyclass(frozen, module = "strewn._native")]
pub(crate) struct PackedWeights(Box<dyn Any + Send + Sync>, DType);

impl PackedWeights {
    pub(crate) fn of_kind<W: Any>(&self) -> Option<&W> {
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
    pub(crate) fn array(&self) -> &Array<'py> {
        let (Self::Plain(array) | Self::OutputsFirst((array,))) = self;
        array
    }

    /// The layer that has these values in this kernel's shape.
    pub(crate) fn with<'a, T>(&self, values: &'a [T], groups: usize) -> PyResult<Weights<'a, T>> {
        let (volume, depth, outputs, is_plain) = match (self, self.array().shape()) {
            (Self::Plain(_), &[volume, depth, outputs]) => (volume, depth, outputs, true),
            (_, &[outputs, volume, depth]) => (volume, depth, outputs, false),
            _ => return Err(PyValueError::new_err("the kernel must have three axes")),
        };
        let inputs = depth.saturating_mul(groups);
        let weights =
            Weights::grouped(values, volume, inputs, outputs, groups).map_err(Raise::raise)?;
        Ok(if is_plain { weights } else { weights.outputs_first() })
    }

    pub(crate) fn pack(
        &self,
        groups: usize,
        transpose: bool,
        int16: bool,
    ) -> PyResult<PackedWeights> {
        let array = self.array();
        let py = self.array().py();
        if array.dtype == DType::F64 {
            let weights = self.with(array.values::<f64>()?, groups)?;
            return run(py, |exec| pack_floats(weights, transpose, exec));
        }
        let mut widened;
        let values = if array.dtype == DType::BF16 {
            let values = array.values::<bf16>()?;
            #[cfg(target_arch = "x86_64")]
            {
                let weights = self.with(values, groups)?;
                if let Some(packed) =
                    run(py, |exec| conv::Bf16Weights::new(weights, transpose, exec))?
                {
                    return Ok(PackedWeights(Box::new(packed), DType::BF16));
                }
            }
            widened = memory::zeros(values.len()).map_err(Raise::raise)?;
            widened.iter_mut().zip(values).for_each(|(to, from)| *to = from.widen());
            &widened[..]
        } else {
            array.values::<f32>()?
        };
        let weights = self.with(values, groups)?;
        run(py, |exec| {
            match int16.then(|| Int16Weights::new(weights, transpose, exec)).transpose()?.flatten()
            {
                Some(packed) => Ok(PackedWeights(Box::new(packed), DType::F32)),
                None => pack_floats(weights, transpose, exec),
            }
        })
    }
}

fn pack_floats<T: Float>(
    weights: Weights<'_, T>,
    transpose: bool,
    exec: &dyn Executor,
) -> strewn::Result<PackedWeights> {
    let pack = if transpose { conv::PackedWeights::transposed } else { conv::PackedWeights::new };
    Ok(PackedWeights(Box::new(pack(weights, exec)?), T::DTYPE))
}

/// With `transpose`, each offset's matrix is transposed, as the input gradient needs. With `int16`,
/// a kernel is packed for that if it gains from it. One in bfloat16 serves only such features.
#[pyfunction]
#[pyo3(signature = (kernel, groups, transpose, int16 = false))]
fn pack_weights(
    kernel: Kernel<'_>,
    groups: usize,
    transpose: bool,
    int16: bool,
) -> PyResult<PackedWeights> {
    kernel.pack(groups, transpose, int16)
}
