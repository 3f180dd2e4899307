//! Attention within windows.

use pyo3::prelude::*;
use strewn::Element;
use strewn::attention::{self, Attention, Gradients};

use crate::arrays::{Array, Output, with_stored_float};
use crate::points::Bounds;
use crate::threads::run;

crate::exports::exports!(attend, attention_gradients);

/// Queries, keys and values; the windows of the queries and of the keys; and the scale.
type Operands<'py> = ([Array<'py>; 3], [Bound<'py, Bounds>; 2], f64);

fn borrowed<'a, S: Element>(operands: &'a Operands<'_>) -> PyResult<Attention<'a, S>> {
    let (arrays, windows, scale) = operands;
    let queries = arrays[0].heads()?;
    let keys = arrays[1].heads()?;
    let values = arrays[2].heads()?;
    let [windows, key_windows] = [&windows[0].get().0, &windows[1].get().0];
    Ok(Attention { queries, keys, values, windows, key_windows, scale: *scale })
}

#[pyfunction]
fn attend(
    py: Python<'_>,
    operands: Operands<'_>,
    mut out: Output<'_>,
    mut totals: Output<'_>,
) -> PyResult<()> {
    with_stored_float!(out.0.dtype, S => {
        let attention = borrowed::<S>(&operands)?;
        let out = out.values()?;
        let totals = totals.values()?;
        run(py, |exec| attention::forward(attention, out, totals, exec))
    })
}

#[pyfunction]
fn attention_gradients(
    operands: Operands<'_>,
    output: Array<'_>,
    totals: Array<'_>,
    gradient: Array<'_>,
    mut out: [Output<'_>; 3],
) -> PyResult<()> {
    let py = output.py();
    let [queries, keys, values] = &mut out;
    with_stored_float!(output.dtype, S => {
        let attention = borrowed::<S>(&operands)?;
        let totals = totals.values()?;
        let output = output.heads()?;
        let gradient = gradient.heads()?;
        let out = Gradients { queries: queries.values()?, keys: keys.values()?, values: values.values()? };
        run(py, |exec| attention::backward(attention, output, totals, gradient, out, exec))
    })
}
