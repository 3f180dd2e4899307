//! Convolution and its weight gradient.

use pyo3::prelude::*;
use strewn::conv::{self, Epilogue};

use crate::arrays::{Array, Output, with_float};
use crate::coords::KernelMap;
use crate::gemm::{Kernel, PackedWeights, packer};
use crate::threads::run;

crate::exports!(convolve, convolve_packed, weight_gradient);

/// Packs the kernel as `pack_weights` does, for this call alone.
#[pyfunction]
fn convolve(
    input: Array<'_>,
    kernel: Kernel<'_>,
    bias: Option<Array<'_>>,
    map: &Bound<'_, KernelMap>,
    groups: usize,
    transpose: bool,
    mut out: Output<'_>,
) -> PyResult<()> {
    let (py, map) = (map.py(), &map.get().0);
    with_float!(input, T => {
        let (input, pack, out) = (input.rows::<T>()?, packer(&kernel, groups, transpose)?, out.rows()?);
        let bias = bias.as_ref().map(Array::values).transpose()?;
        let epilogue = Epilogue::default().with_bias(bias);
        run(py, |exec| conv::forward(input, &pack(exec)?, map, epilogue, out, exec))
    })
}

/// Adds the bias and the residual, and then with `relu` clamps at zero.
#[pyfunction]
fn convolve_packed(
    input: Array<'_>,
    weights: &PackedWeights,
    map: &KernelMap,
    bias: Option<Array<'_>>,
    residual: Option<Array<'_>>,
    relu: bool,
    mut out: Output<'_>,
) -> PyResult<()> {
    with_float!(input, T => {
        let (rows, weights, out) = (input.rows::<T>()?, weights.typed()?, out.rows()?);
        let epilogue = Epilogue::default()
            .with_bias(bias.as_ref().map(Array::values).transpose()?)
            .with_residual(residual.as_ref().map(Array::rows).transpose()?)
            .with_relu(relu);
        run(input.py(), |exec| conv::forward(rows, weights, &map.0, epilogue, out, exec))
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
