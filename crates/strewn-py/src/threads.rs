//! Chooses the executor for a call, and runs the call without the interpreter.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use strewn::exec::{Executor, HostPool, ParallelFor, Serial, ThreadPool};

use crate::errors::Raise;

crate::exports::exports!(follow_host, set_num_threads, get_num_threads, thread_pool_name);

/// Only locked while attached to the interpreter, so a fork never finds it held.
static THREADS: Mutex<Threads> =
    Mutex::new(Threads { chosen: None, host_count: None, host_pool: None, own_pool: None });

struct Threads {
    /// The count given to `set_num_threads`, which overrides the host's.
    chosen: Option<usize>,
    /// Returns the host's current thread count.
    host_count: Option<Arc<Py<PyAny>>>,
    host_pool: Option<HostPool>,
    own_pool: Option<Arc<ThreadPool>>,
}

fn threads() -> MutexGuard<'static, Threads> {
    THREADS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the thread count from `count()` from now on, and the threads from the C function at
/// `parallel_for`, if there is one.
#[pyfunction]
fn follow_host(count: Py<PyAny>, parallel_for: Option<usize>) {
    let mut threads = threads();
    threads.host_count = Some(Arc::new(count));
    threads.host_pool = parallel_for.filter(|&address| address != 0).map(|address| {
        // SAFETY: the package passes only the address of `torch_parallel_for`, which has this
        // signature and contract, in a library that is never unloaded.
        unsafe { HostPool::new(std::mem::transmute::<usize, ParallelFor>(address), 1) }
    });
}

/// Returns the count that was set before, if any.
#[pyfunction]
fn set_num_threads(count: Option<usize>) -> PyResult<Option<usize>> {
    count.map(own_pool).transpose()?;
    Ok(std::mem::replace(&mut threads().chosen, count))
}

#[pyfunction]
pub(crate) fn get_num_threads(py: Python<'_>) -> PyResult<usize> {
    let (chosen, host_count) = {
        let threads = threads();
        (threads.chosen, threads.host_count.clone())
    };
    match (chosen, host_count) {
        (Some(count), _) => Ok(count),
        (None, Some(count)) => count.call0(py)?.extract(py),
        (None, None) => Ok(default_count()),
    }
}

#[pyfunction]
fn thread_pool_name() -> &'static str {
    if host_pool().is_some() { "torch" } else { "private" }
}

fn default_count() -> usize {
    static COUNT: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *COUNT.get_or_init(strewn_cli::default_threads)
}

fn host_pool() -> Option<HostPool> {
    let threads = threads();
    threads.host_pool.filter(|_| threads.chosen.is_none())
}

fn own_pool(count: usize) -> PyResult<Arc<ThreadPool>> {
    let mut threads = threads();
    if let Some(pool) = threads.own_pool.as_ref().filter(|pool| pool.threads() == count) {
        return Ok(Arc::clone(pool));
    }
    let pool = Arc::new(ThreadPool::new(count).map_err(Raise::raise)?);
    Ok(Arc::clone(threads.own_pool.insert(pool)))
}

/// Runs `work` with the interpreter released. Errors and panics become exceptions.
pub(crate) fn run<R: Send, E: Raise>(
    py: Python<'_>,
    work: impl FnOnce(&dyn Executor) -> Result<R, E> + Send,
) -> PyResult<R> {
    let mut work = Some(work);
    let mut outcome = None;
    run_detached(py, &mut |exec| outcome = work.take().map(|work| work(exec)))?;
    outcome.expect("the work has run").map_err(Raise::raise)
}

/// Not generic, so that it is compiled once and not for every function and type.
fn run_detached(py: Python<'_>, work: &mut (dyn FnMut(&dyn Executor) + Send)) -> PyResult<()> {
    let (host, own);
    let exec: &dyn Executor = match (get_num_threads(py)?, host_pool()) {
        (1, _) => &Serial,
        (count, Some(pool)) => {
            host = pool.with_threads(count);
            &host
        }
        (count, None) => {
            own = own_pool(count)?;
            &*own
        }
    };
    py.detach(|| catch_unwind(AssertUnwindSafe(|| work(exec)))).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        PyRuntimeError::new_err(format!("internal error in strewn: {text}"))
    })
}
