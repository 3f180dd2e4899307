//! The strided engine on NumPy arrays. Results are allocated here, which keeps small calls cheap.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strewn::exec::{Executor, Serial};
use strewn::strided::{self, Binary, Layout, Reduction, Selection, Selector, Unary, View, ViewMut};
use strewn::{DType, Result};

use crate::arrays::{Array, Output};
use crate::errors::Raise;
use crate::threads::run;

crate::exports::exports!(
    strided_copy,
    strided_where,
    strided_unary,
    strided_binary,
    strided_reduce,
    strided_get,
    strided_set
);

type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// Fewer elements are done sooner than the interpreter is released and the threads are counted.
const BRIEF: usize = 1 << 12;

fn run_sized<R: Send>(
    py: Python<'_>,
    elements: usize,
    work: impl FnOnce(&dyn Executor) -> Result<R> + Send,
) -> PyResult<R> {
    if elements < BRIEF { work(&Serial).map_err(Raise::raise) } else { run(py, work) }
}

type Work<'a> = &'a (dyn Fn(&mut ViewMut<'_>, &dyn Executor) -> Result<()> + Sync);

/// Runs `work`, which reads about `elements` elements, on `out`.
fn write(out: &mut Output<'_>, elements: usize, work: Work<'_>) -> PyResult<()> {
    let py = out.0.py();
    let view = &mut out.view_mut()?;
    run_sized(py, elements.max(view.len()), |exec| work(view, exec))
}

/// Runs `work` on a new array.
fn create<'py>(
    py: Python<'py>,
    layout: Result<Layout>,
    elements: usize,
    work: Work<'_>,
) -> PyResult<Output<'py>> {
    let mut out = Output::allocate(py, &layout.map_err(Raise::raise)?)?;
    write(&mut out, elements, work)?;
    Ok(out)
}

/// A result with no axes is a NumPy scalar.
fn unwrap(result: Output<'_>) -> Object<'_> {
    let py = result.0.py();
    let is_scalar = result.0.shape().is_empty();
    let object = result.into_object();
    if is_scalar { object.get_item(PyTuple::empty(py)) } else { Ok(object) }
}

/// Runs an elementwise `work` whose result has type `dtype`, as a ufunc would.
fn elementwise<'py>(
    py: Python<'py>,
    inputs: &[&Layout],
    dtype: Result<DType>,
    out: Option<Output<'py>>,
    work: Work<'_>,
) -> Object<'py> {
    let dtype = dtype.map_err(Raise::raise)?;
    let Some(mut out) = out else {
        return unwrap(create(py, Layout::for_result(dtype, inputs), 0, work)?);
    };
    let wanted = out.0.dtype;
    let kind = |it: DType| (it.is_float(), it.is_signed(), it != DType::Bool);
    if wanted == dtype {
        write(&mut out, 0, work)?;
    } else if kind(wanted) >= kind(dtype) {
        let result = create(py, Layout::for_result(dtype, inputs), 0, work)?;
        let result = result.0.view()?;
        write(&mut out, 0, &|out, exec| strided::copy(&result, out, exec))?;
    } else {
        return Err(PyTypeError::new_err(format!(
            "the result is {dtype}, which a {wanted} output cannot hold: \
             cast it with strewn.strided.copy(result, dtype=\"{wanted}\")"
        )));
    }
    Ok(out.into_object())
}

fn expect_same(a: &Layout, b: &Layout) -> PyResult<()> {
    let a = a.dtype();
    let b = b.dtype();
    if a == b {
        return Ok(());
    }
    Err(PyTypeError::new_err(format!(
        "the operands are {a} and {b}, but must have one dtype: cast with \
         strewn.strided.copy(x, dtype=\"{a}\") or x.astype(\"{a}\")"
    )))
}

#[pyfunction]
fn strided_copy(source: Array<'_>, mut out: Output<'_>) -> PyResult<()> {
    let source = source.view()?;
    write(&mut out, 0, &|out, exec| strided::copy(&source, out, exec))
}

#[pyfunction]
fn strided_where<'py>(condition: Array<'py>, x: Array<'_>, y: Array<'_>) -> Object<'py> {
    let py = condition.py();
    let condition = condition.view()?;
    let x = x.view()?;
    let y = y.view()?;
    expect_same(&x, &y)?;
    let layout = Layout::for_result(x.dtype(), &[&condition, &x, &y]);
    let result = create(py, layout, 0, &|out, exec| strided::select(&condition, &x, &y, out, exec));
    result.map(Output::into_object)
}

#[pyfunction]
fn strided_unary<'py>(name: &str, a: Array<'py>, out: Option<Output<'py>>) -> Object<'py> {
    let py = a.py();
    let operation = name.parse::<Unary>().map_err(Raise::raise)?;
    let a = a.view()?;
    let dtype = operation.output_dtype(a.dtype());
    elementwise(py, &[&a], dtype, out, &|out, exec| strided::unary(operation, &a, out, exec))
}

/// The operands must have one dtype, unless both are to be read in the dtype of `like`.
#[pyfunction]
fn strided_binary<'py>(
    name: &str,
    a: Array<'py>,
    b: Array<'_>,
    out: Option<Output<'py>>,
    like: Option<Array<'_>>,
) -> Object<'py> {
    let operation = name.parse::<Binary>().map_err(Raise::raise)?;
    let py = a.py();
    let a = a.view()?;
    let b = b.view()?;
    let dtype = match like {
        Some(like) => like.dtype,
        None => expect_same(&a, &b).map(|()| a.dtype())?,
    };
    elementwise(py, &[&a, &b], operation.output_dtype(dtype), out, &|out, exec| {
        strided::binary_as(operation, dtype, &a, &b, out, exec)
    })
}

#[pyfunction]
fn strided_reduce<'py>(
    name: &str,
    a: Array<'py>,
    axes: Vec<usize>,
    keep_axes: bool,
    out: Option<Output<'py>>,
) -> Object<'py> {
    let py = a.py();
    let reduction = name.parse::<Reduction>().map_err(Raise::raise)?;
    let a = a.view()?;
    let layout = reduction.output_layout(&a, &axes, keep_axes).map_err(Raise::raise)?;
    let work: Work<'_> = &|out, exec| strided::reduce(reduction, &a, &axes, out, exec);
    let Some(mut out) = out else { return unwrap(create(py, Ok(layout), a.len(), work)?) };
    let found = out.0.shape();
    let shape = layout.shape();
    if found != shape {
        let message = format!("the output has shape {found:?}, but the result has shape {shape:?}");
        return Err(PyValueError::new_err(message));
    }
    write(&mut out, a.len(), work)?;
    Ok(out.into_object())
}

/// Each entry of `key` is an index array, a mask, `None` for a whole axis, or an ellipsis.
fn select(py: Python<'_>, array: &Layout, key: &[Bound<'_, PyAny>]) -> PyResult<Selection> {
    let is_array = |entry: &&Bound<'_, PyAny>| !entry.is_none() && !entry.is(py.Ellipsis());
    let arrays = key.iter().filter(is_array).map(|entry| entry.extract());
    let arrays = arrays.collect::<PyResult<Vec<Array<'_>>>>()?;
    let views = arrays.iter().map(Array::view).collect::<PyResult<Vec<View<'_>>>>()?;
    let mut remaining = views.iter();
    let selector = |entry| match is_array(&entry).then(|| remaining.next()).flatten() {
        Some(view) if view.dtype() == DType::Bool => Selector::Mask(view),
        Some(view) => Selector::Indices(view),
        None if entry.is_none() => Selector::All,
        None => Selector::Ellipsis,
    };
    let selectors: Vec<_> = key.iter().map(selector).collect();
    let elements = views.iter().fold(1, |count, view| view.len().saturating_mul(count));
    run_sized(py, elements, |exec| Selection::new(array, &selectors, exec))
}

#[pyfunction]
fn strided_get<'py>(array: Array<'py>, key: Vec<Bound<'_, PyAny>>) -> Object<'py> {
    let py = array.py();
    let array = array.view()?;
    let selection = select(py, &array, &key)?;
    let layout = Layout::contiguous(array.dtype(), selection.shape());
    let layout = layout.map(|layout| layout.with_swapped_bytes(array.has_swapped_bytes()));
    unwrap(create(py, layout, 0, &|out, exec| selection.get(&array, out, exec))?)
}

#[pyfunction]
fn strided_set(
    mut array: Output<'_>,
    key: Vec<Bound<'_, PyAny>>,
    values: Array<'_>,
) -> PyResult<()> {
    let py = values.py();
    let array = &mut array.view_mut()?;
    let values = values.view()?;
    expect_same(array, &values)?;
    let selection = select(py, array, &key)?;
    run_sized(py, selection.shape().iter().product(), |exec| selection.set(array, &values, exec))
}
