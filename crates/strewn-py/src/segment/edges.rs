//! Gather-reduce over edges. Plans cross as plain int32 arrays, and are checked on each use.

use pyo3::prelude::*;
use strewn::Element;
use strewn::segment::{self, Reduction, Segments};

use super::integers::Integers;
use crate::arrays::{Array, Indices, Output, indices, with_float};
use crate::errors::Raise;
use crate::threads::run;

crate::exports::exports!(
    group_edges,
    gather_reduce,
    sum_selected,
    edge_products,
    gather_rows,
    scatter_rows
);

fn parts<'a>([offsets, sources, labels]: &'a [Array<'_>; 3]) -> PyResult<[&'a [u32]; 3]> {
    Ok([offsets.values()?, sources.values()?, labels.values()?])
}

/// Groups edges by target. Each argument is an index and the length of what it indexes.
#[pyfunction]
fn group_edges<'py>(
    py: Python<'py>,
    sources: (Array<'_>, usize),
    targets: (Array<'_>, usize),
    labels: Option<(Array<'_>, usize)>,
) -> PyResult<[Indices<'py>; 3]> {
    let from = Integers::new(&sources.0)?;
    let rows = sources.1;
    let to = Integers::new(&targets.0)?;
    let groups = targets.1;
    let label_count = labels.as_ref().map_or(0, |labels| labels.1);
    let labels = labels.as_ref().map(|labels| Integers::new(&labels.0)).transpose()?;
    let parts = run(py, |exec| {
        let sources = from.keys("gather_index", rows, exec)?;
        let targets = to.keys("scatter_index", groups, exec)?;
        let labels = labels.map(|labels| labels.keys("labels", label_count, exec)).transpose()?;
        Segments::from_edges(&sources, &targets, labels.as_ref(), exec)?.into_parts(exec)
    })?;
    Ok(parts.map(|part| indices(py, part)))
}

/// `plan` is the arrays of `group_edges` and its number of labels. With `lowest`, a maximum that
/// does not exist is the lowest finite value instead of zero.
#[pyfunction]
fn gather_reduce(
    source: Array<'_>,
    weights: Option<Array<'_>>,
    plan: ([Array<'_>; 3], usize),
    reduction: &str,
    lowest: bool,
    mut out: Output<'_>,
    mut arguments: Option<Output<'_>>,
) -> PyResult<()> {
    let reduction: Reduction = reduction.parse().map_err(Raise::raise)?;
    let py = source.py();
    let labels = plan.1;
    let plan = parts(&plan.0)?;
    let arguments = arguments.as_mut().map(Output::values).transpose()?;
    if let Some(weights) = weights {
        return with_float!(source, T => {
            let source = source.rows::<T>()?;
            let weights = weights.rows()?;
            let mut output = segment::Output::new(out.rows()?);
            output.arguments = arguments;
            run(py, |exec| {
                let plan = Segments::from_parts(plan, source.rows(), labels, exec)?;
                segment::reduce_weighted(source, weights, &plan, reduction, output, exec)
            })
        });
    }
    strewn::with_element!(source.dtype, T => {
        let source = source.rows::<T>()?;
        let mut output = segment::Output::new(out.rows()?);
        output.arguments = arguments;
        if lowest {
            (output.empty, output.unbounded) = (T::LOWEST, T::LOWEST);
        }
        run(py, |exec| {
            let plan = Segments::from_parts(plan, source.rows(), labels, exec)?;
            segment::reduce(source, &plan, reduction, output, exec)
        })
    })
}

#[pyfunction]
fn sum_selected(
    py: Python<'_>,
    source: Array<'_>,
    arguments: Array<'_>,
    plan: ([Array<'_>; 3], usize),
    mut out: Output<'_>,
) -> PyResult<()> {
    let arguments = arguments.rows()?;
    let labels = plan.1;
    let plan = parts(&plan.0)?;
    with_float!(source, T => {
        let source = source.rows::<T>()?;
        let out = out.rows()?;
        run(py, |exec| {
            let plan = Segments::from_parts(plan, source.rows(), labels, exec)?;
            segment::sum_selected(source, arguments, &plan, out, exec)
        })
    })
}

/// Each side is a matrix and the row of it that each edge reads.
#[pyfunction]
fn edge_products(
    py: Python<'_>,
    left: (Array<'_>, Array<'_>),
    right: (Array<'_>, Array<'_>),
    mut out: Output<'_>,
) -> PyResult<()> {
    with_float!(left.0, T => {
        let a = left.0.rows::<T>()?;
        let b = right.0.rows()?;
        let out = out.rows()?;
        let from = Integers::new(&left.1)?;
        let to = Integers::new(&right.1)?;
        run(py, |exec| {
            let from = from.keys("gather_index", a.rows(), exec)?;
            let to = to.keys("scatter_index", b.rows(), exec)?;
            segment::edge_products(a, &from, b, &to, out, exec)
        })
    })
}

#[pyfunction]
fn gather_rows(
    py: Python<'_>,
    source: Array<'_>,
    index: Array<'_>,
    mut out: Output<'_>,
) -> PyResult<()> {
    let index = Integers::new(&index)?;
    strewn::with_element!(source.dtype, T => {
        let source = source.rows::<T>()?;
        let out = out.rows()?;
        run(py, |exec| {
            segment::gather(source, &index.keys("index", source.rows(), exec)?, out, exec)
        })
    })
}

#[pyfunction]
fn scatter_rows(
    py: Python<'_>,
    source: Array<'_>,
    index: Array<'_>,
    mean: bool,
    mut out: Output<'_>,
) -> PyResult<()> {
    let reduction = if mean { Reduction::Mean } else { Reduction::Sum };
    let index = Integers::new(&index)?;
    strewn::with_element!(source.dtype, T => {
        let source = source.rows::<T>()?;
        let out = out.rows()?;
        run(py, |exec| {
            let keys = index.keys("index", out.as_rows().rows(), exec)?;
            segment::scatter(source, &keys, reduction, segment::Output::new(out), exec)
        })
    })
}
