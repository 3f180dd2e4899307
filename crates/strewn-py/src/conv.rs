//! Convolution and its weight gradient.

use pyo3::prelude::*;
use strewn::DType;
use strewn::conv::{self, Epilogue};

use crate::arrays::{Array, Output, with_features};
use crate::coords::KernelMap;
use crate::gemm::{Kernel, PackedWeights};
use crate::threads::run;

crate::exports::exports!(convolve, convolve_packed, weight_gradient);

/// As `with_features`, for the types that int16 serves.
macro_rules! with_f32_sums {
    ($array:expr, $stored:ident => $work:expr) => {
        with_features!(@ $array.dtype, $stored, T, $work, DType::BF16 => strewn::bf16, _ => f32)
    };
}

/// Packs the kernel as `pack_weights` does, for this call alone.
#[pyfunction]
#[pyo3(signature = (input, kernel, bias, map, groups, transpose, out, int16 = false))]
#[expect(clippy::too_many_arguments, reason = "they are the kernel's own")]
fn convolve(
    input: Array<'_>,
    kernel: Kernel<'_>,
    bias: Option<Array<'_>>,
    map: &KernelMap,
    groups: usize,
    transpose: bool,
    mut out: Output<'_>,
    int16: bool,
) -> PyResult<()> {
    if int16 || kernel.array().dtype == DType::BF16 {
        let weights = kernel.pack(groups, transpose, int16)?;
        return convolve_packed(input, &weights, map, bias, None, false, out, None);
    }
    with_features!(input, S, T => {
        let rows = input.rows::<S>()?;
        let out = out.rows()?;
        let weights = kernel.with(kernel.array().values::<T>()?, groups)?;
        let bias = bias.as_ref().map(Array::values).transpose()?;
        let epilogue = Epilogue { bias, ..Epilogue::default() };
        run(input.py(), |exec| conv::forward_unpacked(rows, weights, transpose, &map.0, epilogue, out, exec))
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
    macro_rules! forward {
        ($forward:path, $stored:ty, $weights:expr) => {{
            let rows = input.rows::<$stored>()?;
            let weights = $weights;
            let out = out.rows()?;
            let epilogue = Epilogue {
                bias: bias.as_ref().map(Array::values).transpose()?,
                norm: norm.as_ref().map(Array::three_rows).transpose()?,
                residual: residual.as_ref().map(Array::rows).transpose()?,
                relu,
            };
            run(input.py(), |exec| $forward(rows, weights, &map.0, epilogue, out, exec))
        }};
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(weights) = weights.of_kind() {
        return forward!(conv::forward_bf16, strewn::bf16, weights);
    }
    match weights.of_kind() {
        Some(weights) => with_f32_sums!(input, S => forward!(conv::forward_int16, S, weights)),
        None => with_features!(input, S, T => forward!(conv::forward, S, weights.typed::<T>()?)),
    }
}

#[pyfunction]
#[pyo3(signature = (input, gradient, map, groups, out, int16 = false))]
fn weight_gradient(
    input: Array<'_>,
    gradient: Array<'_>,
    map: &KernelMap,
    groups: usize,
    mut out: Output<'_>,
    int16: bool,
) -> PyResult<()> {
    macro_rules! sum {
        ($sum:path, $stored:ty) => {{
            let rows = input.rows::<$stored>()?;
            let gradient = gradient.rows()?;
            let out = out.values()?;
            run(input.py(), |exec| $sum(rows, gradient, &map.0, groups, out, exec))
        }};
    }
    if int16 {
        return with_f32_sums!(input, S => sum!(conv::weight_gradient_int16, S));
    }
    with_features!(input, S, T => sum!(conv::weight_gradient, S))
}
