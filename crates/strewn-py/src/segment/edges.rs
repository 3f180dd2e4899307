//! Gather-reduce over edges. Plans cross as plain int32 arrays, and are checked on each use.

use pyo3::prelude::*;
use strewn::exec::Executor;
use strewn::segment::{self, Keys, Reduction, Segments};
use strewn::{DType, Element, Result};

use crate::arrays::{Array, Indices, Output, indices, with_float};
use crate::errors::Raise;
use crate::threads::run;

crate::exports!(group_edges, gather_reduce, sum_selected, edge_products, gather_rows, scatter_rows);

/// An index vector of either width, and the length of what it indexes.
#[derive(Clone, Copy)]
enum Index<'a> {
    Narrow(&'a [i32], usize),
    Wide(&'a [i64], usize),
}

impl<'a> Index<'a> {
    fn new(array: &'a Array<'_>, len: usize) -> PyResult<Self> {
        Ok(match array.dtype {
            DType::I32 => Self::Narrow(array.values()?, len),
            _ => Self::Wide(array.values()?, len),
        })
    }

    fn keys(self, name: &'static str, exec: &dyn Executor) -> Result<Keys> {
        match self {
            Self::Narrow(index, len) => Keys::named(name, index, len, exec),
            Self::Wide(index, len) => Keys::named(name, index, len, exec),
        }
    }
}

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
    let (sources, targets) =
        (Index::new(&sources.0, sources.1)?, Index::new(&targets.0, targets.1)?);
    let labels = labels.as_ref().map(|(labels, len)| Index::new(labels, *len)).transpose()?;
    let parts = run(py, |exec| {
        let sources = sources.keys("gather_index", exec)?;
        let targets = targets.keys("scatter_index", exec)?;
        let labels = labels.map(|labels| labels.keys("labels", exec)).transpose()?;
        Segments::from_edges(&sources, &targets, labels.as_ref(), exec)?.parts(exec)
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
    let (py, (plan, labels)) = (source.py(), (parts(&plan.0)?, plan.1));
    let arguments = arguments.as_mut().map(Output::values).transpose()?;
    if let Some(weights) = weights {
        return with_float!(source, T => {
            let (source, weights) = (source.rows::<T>()?, weights.rows()?);
            let output = segment::Output { arguments, ..segment::Output::new(out.rows()?) };
            run(py, |exec| {
                let plan = Segments::from_parts(plan, source.rows(), labels, exec)?;
                segment::reduce_weighted(source, weights, &plan, reduction, output, exec)
            })
        });
    }
    strewn::with_element!(source.dtype, T => {
        let source = source.rows::<T>()?;
        let mut output = segment::Output { arguments, ..segment::Output::new(out.rows()?) };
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
    let (arguments, (plan, labels)) = (arguments.rows()?, (parts(&plan.0)?, plan.1));
    with_float!(source, T => {
        let (source, out) = (source.rows::<T>()?, out.rows()?);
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
        let (a, b, out) = (left.0.rows::<T>()?, right.0.rows()?, out.rows()?);
        let (from, to) = (Index::new(&left.1, a.rows())?, Index::new(&right.1, b.rows())?);
        run(py, |exec| {
            let (from, to) = (from.keys("gather_index", exec)?, to.keys("scatter_index", exec)?);
            segment::edge_products((a, &from), (b, &to), out, exec)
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
    strewn::with_element!(source.dtype, T => {
        let (source, out) = (source.rows::<T>()?, out.rows()?);
        let index = Index::new(&index, source.rows())?;
        run(py, |exec| segment::gather(source, &index.keys("index", exec)?, out, exec))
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
    strewn::with_element!(source.dtype, T => {
        let (source, out) = (source.rows::<T>()?, out.rows()?);
        let (index, out) = (Index::new(&index, out.as_rows().rows())?, segment::Output::new(out));
        run(py, |exec| segment::scatter(source, &index.keys("index", exec)?, reduction, out, exec))
    })
}
