//! `strewn._native`: borrows NumPy arrays, releases the interpreter, and calls the kernels.

mod arena;
mod arrays;
mod attention;
mod boxes;
mod command;
mod conv;
mod coords;
mod crops;
mod errors;
mod exports;
mod gemm;
mod io;
mod model;
mod norm;
mod picture;
mod points;
mod quantize;
mod segment;
mod signals;
mod sphere;
mod strided;
mod survey;
mod terrain;
mod threads;

use pyo3::prelude::*;

#[pyfunction]
fn instruction_set() -> &'static str {
    strewn::simd::instruction_set()
}

#[pyfunction]
fn multiply_add_loop(py: Python<'_>) -> PyResult<usize> {
    threads::run(py, |exec| Ok::<_, strewn::Error>(strewn::simd::multiply_add_loop(exec)))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(instruction_set, module)?)?;
    module.add_function(wrap_pyfunction!(multiply_add_loop, module)?)?;
    arena::register(module)?;
    attention::register(module)?;
    boxes::register(module)?;
    command::register(module)?;
    conv::register(module)?;
    coords::register(module)?;
    crops::register(module)?;
    gemm::register(module)?;
    io::register(module)?;
    model::register(module)?;
    norm::register(module)?;
    picture::register(module)?;
    points::register(module)?;
    quantize::register(module)?;
    segment::register(module)?;
    sphere::register(module)?;
    strided::register(module)?;
    survey::register(module)?;
    terrain::register(module)?;
    threads::register(module)
}
