//! Reductions along one axis of a contiguous array, with torch_scatter's conventions.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use strewn::exec::Executor;
use strewn::segment::{self, Form, Partition, Reduction};
use strewn::{DType, Element, Float, Result, Rows, RowsMut};

use super::integers::Integers;
use crate::arrays::{Array, Output, with_float, with_stored_float};
use crate::errors::Raise;
use crate::threads::run;

crate::exports::exports!(
    align_index,
    groups_needed,
    reduce_axis,
    gather_axis,
    statistic_of_axis,
    place_at_arguments
);

/// An index, the axis that it divides, and its form.
type Division<'py> = (Array<'py>, usize, Named);

/// A [`Form`], by name.
#[derive(Clone, Copy)]
struct Named(Form);

impl<'py> FromPyObject<'_, 'py> for Named {
    type Error = PyErr;

    fn extract(name: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match name.extract::<&str>()? {
            "index" => Ok(Self(Form::Index)),
            "coo" => Ok(Self(Form::SortedIndex)),
            "csr" => Ok(Self(Form::Pointers)),
            name => Err(PyValueError::new_err(format!("'{name}' is not index, coo or csr"))),
        }
    }
}

/// What a [`Partition`] is made from, once the interpreter is released.
struct Recipe<'a> {
    form: Form,
    index: Integers<'a>,
    index_shape: &'a [usize],
    shape: &'a [usize],
    axis: usize,
    groups: usize,
}

impl<'a> Recipe<'a> {
    /// `shape` is the whole array's, and `groups` the length of the reduced axis.
    fn new(division: &'a Division<'_>, shape: &'a [usize], groups: usize) -> PyResult<Self> {
        let index = &division.0;
        let axis = division.1;
        let Named(form) = division.2;
        let index_shape = index.shape();
        let index = Integers::new(index)?;
        Ok(Self { form, index, index_shape, shape, axis, groups })
    }

    fn partition(&self, exec: &dyn Executor) -> Result<Partition<'a>> {
        let Self { form, index_shape, shape, axis, groups, .. } = *self;
        match self.index {
            Integers::Narrow(i) => Partition::new(form, i, index_shape, shape, axis, groups, exec),
            Integers::Wide(i) => Partition::new(form, i, index_shape, shape, axis, groups, exec),
        }
    }
}

fn len_of(array: &Array<'_>, axis: usize) -> PyResult<usize> {
    let shape = array.shape();
    let missing = || PyValueError::new_err(format!("shape {shape:?} has no axis {axis}"));
    shape.get(axis).copied().ok_or_else(missing)
}

/// The shape of an index, lined up with the array whose axis it divides.
#[pyfunction]
fn align_index(
    index_shape: Vec<usize>,
    shape: Vec<usize>,
    axis: usize,
    form: Named,
) -> PyResult<Vec<usize>> {
    form.0.align(&index_shape, &shape, axis).map_err(Raise::raise)
}

/// One more than the greatest index, or zero.
#[pyfunction]
fn groups_needed(py: Python<'_>, index: Array<'_>) -> PyResult<u64> {
    let index = Integers::new(&index)?;
    run(py, |exec| {
        Ok::<_, strewn::Error>(match index {
            Integers::Narrow(index) => segment::groups_needed(index, exec),
            Integers::Wide(index) => segment::groups_needed(index, exec),
        })
    })
}

/// With `supplied`, `out` holds the caller's values: they take part, unless the form is pointers.
#[pyfunction]
fn reduce_axis(
    py: Python<'_>,
    source: Array<'_>,
    division: Division<'_>,
    reduction: &str,
    supplied: bool,
    mut out: Output<'_>,
    mut arguments: Option<Output<'_>>,
) -> PyResult<()> {
    let recipe = Recipe::new(&division, source.shape(), len_of(&out.0, division.1)?)?;
    let is_empty = source.shape().contains(&0);
    let reduction = match (reduction.parse().map_err(Raise::raise)?, source.dtype) {
        (Reduction::Mean, DType::Bool) => return Err(PyTypeError::new_err("bool has no mean")),
        (Reduction::Sum, DType::Bool) => Reduction::Max,
        (Reduction::Product, _) if is_empty => Reduction::Sum,
        (reduction, _) => reduction,
    };
    let is_pointers = recipe.form == Form::Pointers;
    let arguments = arguments.as_mut().map(Output::values).transpose()?;
    strewn::with_element!(source.dtype, T => {
        let source = source.values::<T>()?;
        let out = out.values::<T>()?;
        run(py, |exec| {
            let plan = recipe.partition(exec)?;
            let out = RowsMut::new(out, plan.groups(), plan.width())?;
            let mut output = segment::Output::new(out);
            output.arguments = arguments;
            output.accumulate = supplied && (!is_pointers || is_empty);
            output.floor = recipe.form == Form::Index;
            if is_pointers {
                output.unbounded = if reduction == Reduction::Max { T::LOWEST } else { T::HIGHEST };
            }
            plan.reduce(Rows::new(source, plan.rows(), plan.width())?, reduction, output, exec)
        })
    })
}

/// Rows in no group become zero, unless `out` is `supplied`.
#[pyfunction]
fn gather_axis(
    py: Python<'_>,
    source: Array<'_>,
    division: Division<'_>,
    supplied: bool,
    mut out: Output<'_>,
) -> PyResult<()> {
    let shape = out.0.shape().to_vec();
    let recipe = Recipe::new(&division, &shape, len_of(&source, division.1)?)?;
    strewn::with_element!(source.dtype, T => {
        let source = source.values::<T>()?;
        let out = out.values::<T>()?;
        run(py, |exec| {
            let plan = recipe.partition(exec)?;
            let out = RowsMut::new(out, plan.rows(), plan.width())?;
            let source = Rows::new(source, plan.groups(), plan.width())?;
            let gather = if supplied { Partition::gather } else { Partition::gather_or_zero };
            gather(&plan, source, out, exec)
        })
    })
}

/// `statistic` is softmax, log_softmax, logsumexp or deviations.
#[pyfunction]
fn statistic_of_axis(
    py: Python<'_>,
    source: Array<'_>,
    division: Division<'_>,
    groups: usize,
    statistic: &str,
    epsilon: f64,
    mut out: Output<'_>,
) -> PyResult<()> {
    let recipe = Recipe::new(&division, source.shape(), groups)?;
    with_float!(source, T => {
        let source = source.values::<T>()?;
        let out = out.values()?;
        let epsilon = T::from_f64(epsilon);
        run(py, |exec| {
            let plan = recipe.partition(exec)?;
            let keys = &*plan.keys(exec)?;
            let width = plan.width();
            let source = Rows::new(source, plan.rows(), width)?;
            let rows = if statistic.ends_with("softmax") { plan.rows() } else { plan.groups() };
            let out = RowsMut::new(out, rows, width)?;
            match statistic {
                "softmax" => segment::softmax(source, keys, out, exec),
                "log_softmax" => segment::log_softmax(source, keys, epsilon, out, exec),
                "logsumexp" => segment::log_sum_exp(source, keys, epsilon, out, exec),
                "deviations" => segment::squared_deviations(source, keys, out, exec),
                _ => Err(strewn::Error::Argument(format!("there is no statistic '{statistic}'"))),
            }
        })
    })
}

/// The operands are matrices of `batches` equal runs of rows.
#[pyfunction]
fn place_at_arguments(
    py: Python<'_>,
    values: Array<'_>,
    arguments: Array<'_>,
    batches: usize,
    mut out: Output<'_>,
) -> PyResult<()> {
    let arguments = arguments.rows()?;
    with_stored_float!(values.dtype, T => {
        let values = values.rows::<T>()?;
        let out = out.rows()?;
        run(py, |exec| segment::place_at_arguments(values, arguments, batches, out, exec))
    })
}
