//! Long calls, during which Python must still handle its signals.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use strewn::exec::{Executor, ThreadPool};
use strewn_io::printable;
use strewn_model::Progress;
use strewn_survey::{Error, Observer, Phase};

use crate::errors::Raise;
use crate::threads::{get_num_threads, run};

/// As [`run`], and lets Python handle its signals whenever the work reports. What a handler raises,
/// such as `KeyboardInterrupt`, stops the work.
pub(crate) fn run_interruptibly<R: Send, E: Raise>(
    py: Python<'_>,
    work: impl FnOnce(&mut Progress<'_>, &dyn Executor) -> Result<R, E> + Send,
) -> PyResult<R> {
    /// Taking the interpreter from a busy thread costs 5 ms, so it is not done at every report.
    const PATIENCE: Duration = Duration::from_millis(50);
    let mut raised = None;
    let mut checked = Instant::now();
    let mut progress = |_| {
        if checked.elapsed() >= PATIENCE {
            raised = Python::attach(|py| py.check_signals()).err();
            checked = Instant::now();
        }
        if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let outcome = run(py, |exec| work(&mut progress, exec));
    raised.map_or(outcome, Err)
}

#[derive(Default)]
struct Listener {
    warnings: Mutex<Vec<String>>,
    is_stopped: AtomicBool,
}

impl Observer for Listener {
    fn warn(&self, path: &Path, message: &str) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.push(printable(format_args!("{}: {message}", path.display())));
    }

    fn progress(&self, _: Phase, _: usize, _: f64) -> ControlFlow<()> {
        let is_stopped = self.is_stopped.load(Ordering::Relaxed);
        if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// Runs `work` on threads of its own, while this one serves Python's signals. Gives its warnings.
pub(crate) fn watched<R: Send>(
    py: Python<'_>,
    work: impl FnOnce(&dyn Observer, &dyn Executor) -> Result<R, Error> + Send,
) -> PyResult<(R, Vec<String>)> {
    let pool = ThreadPool::new(get_num_threads(py)?).map_err(Raise::raise)?;
    let listener = Listener::default();
    let outcome = py.detach(|| {
        let (running, ended) = channel::<()>();
        let listener = &listener;
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || (work(listener, &pool), drop(running)).0);
            while ended.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                if let Err(raised) = Python::attach(|py| py.check_signals()) {
                    listener.is_stopped.store(true, Ordering::Relaxed);
                    let _ = worker.join();
                    return Err(raised);
                }
            }
            let failed = |_| PyRuntimeError::new_err("internal error in strewn: a thread panicked");
            worker.join().map_err(failed)?.map_err(Raise::raise)
        })
    })?;
    Ok((outcome, listener.warnings.into_inner().unwrap_or_else(PoisonError::into_inner)))
}
