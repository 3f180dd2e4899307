//! Convolution and its weight gradient.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strewn::conv::{self, Epilogue, PackedWeights, Weights};

use crate::arrays::{Array, Output, with_float};
use crate::coords::KernelMap;
use crate::threads::run;

crate::exports!(convolve, weight_gradient);

/// With `transpose`, each offset's matrix is transposed, as the input gradient needs.
#[pyfunction]
fn convolve(
    input: Array<'_>,
    kernel: Array<'_>,
    bias: Option<Array<'_>>,
    map: &Bound<'_, KernelMap>,
    groups: usize,
    transpose: bool,
    mut out: Output<'_>,
) -> PyResult<()> {
    let &[volume, depth, outputs] = kernel.shape() else {
        return Err(PyValueError::new_err("the kernel must have three axes"));
    };
    let (py, map) = (map.py(), &map.get().0);
    with_float!(input, T => {
        let (input, kernel, out) = (input.rows::<T>()?, kernel.values()?, out.rows()?);
        let bias = bias.as_ref().map(Array::values).transpose()?;
        run(py, |exec| {
            let weights = Weights::grouped(kernel, volume, depth.saturating_mul(groups), outputs, groups)?;
            let pack = if transpose { PackedWeights::transposed } else { PackedWeights::new };
            let epilogue = Epilogue::default().with_bias(bias);
            conv::forward(input, &pack(weights, exec)?, map, epilogue, out, exec)
        })
    })
}

#[pyfunction]
fn weight_gradient(
    py: Python<'_>,
    input: Array<'_>,
    gradient: Array<'_>,
    map: &KernelMap,
    groups: usize,
    mut out: Output<'_>,
) -> PyResult<()> {
    with_float!(input, T => {
        let (input, gradient, out) = (input.rows::<T>()?, gradient.rows()?, out.values()?);
        run(py, |exec| conv::weight_gradient(input, gradient, &map.0, groups, out, exec))
    })
}
