//! Convolution and its weight gradient.

use pyo3::prelude::*;
use strewn::conv::{self, Epilogue};

use crate::arrays::{Array, Output, with_features};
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
    with_features!(input, S, T => {
        let (input, pack, out) = (input.rows::<S>()?, packer::<T>(&kernel, groups, transpose)?, out.rows()?);
        let bias = bias.as_ref().map(Array::values).transpose()?;
        let epilogue = Epilogue { bias, ..Epilogue::default() };
        run(py, |exec| conv::forward(input, &pack(exec)?, map, epilogue, out, exec))
    })
}

/// Adds the bias, applies the `norm`, adds the residual, and then with `relu` clamps at zero.
#[pyfunction]
#[pyo3(signature = (input, weights, map, bias, residual, relu, out, norm = None))]
#[expect(clippy::too_many_arguments, reason = "they are the kernel's own")]
fn convolve_packed(
    input: Array<'_>,
    weights: &PackedWeights,
    map: &KernelMap,
    bias: Option<Array<'_>>,
    residual: Option<Array<'_>>,
    relu: bool,
    mut out: Output<'_>,
    norm: Option<Array<'_>>,
) -> PyResult<()> {
    with_features!(input, S, T => {
        let (rows, weights, out) = (input.rows::<S>()?, weights.typed::<T>()?, out.rows()?);
        let epilogue = Epilogue {
            bias: bias.as_ref().map(Array::values).transpose()?,
            norm: norm.as_ref().map(Array::three_rows).transpose()?,
            residual: residual.as_ref().map(Array::rows).transpose()?,
            relu,
        };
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
    with_features!(input, S, T => {
        let (input, gradient, out) = (input.rows::<S>()?, gradient.rows()?, out.values::<T>()?);
        run(py, |exec| conv::weight_gradient(input, gradient, &map.0, groups, out, exec))
    })
}
