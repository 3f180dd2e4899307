//! The thread pool of the program that hosts the library.

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};

use super::Executor;

/// A C function that calls `callback(first, last, context)` on parts of `begin..end` in parallel.
/// PyTorch's `torch_parallel_for` is one.
pub type ParallelFor = unsafe extern "C" fn(
    begin: i64,
    end: i64,
    grain: i64,
    callback: unsafe extern "C" fn(i64, i64, *mut c_void),
    context: *mut c_void,
) -> i32;

/// Runs on a host's threads, so that two pools do not fight over the cores.
///
/// In a forked child it runs serially.
#[derive(Debug, Clone, Copy)]
pub struct HostPool {
    parallel_for: ParallelFor,
    threads: usize,
    process: u32,
}

impl HostPool {
    /// Wraps the host's loop, which has `threads` threads.
    ///
    /// # Safety
    /// `parallel_for` must be callable from any thread for as long as the pool or a copy is used,
    /// must pass `context` on unchanged, and must return only after every callback has.
    pub unsafe fn new(parallel_for: ParallelFor, threads: usize) -> Self {
        Self { parallel_for, threads: threads.max(1), process: std::process::id() }
    }

    /// The same pool after the host has changed its thread count.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }
}

struct Job<'a> {
    work: &'a (dyn Fn() + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

unsafe extern "C" fn run_job(_first: i64, _last: i64, context: *mut c_void) {
    // SAFETY: `HostPool::run` passes a `Job` that outlives the host's loop.
    let job = unsafe { &*context.cast::<Job<'_>>() };
    // A panic must not unwind through the host's frames.
    if let Err(panic) = catch_unwind(AssertUnwindSafe(job.work)) {
        *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
    }
}

impl Executor for HostPool {
    fn threads(&self) -> usize {
        self.threads
    }

    fn run(&self, workers: usize, work: &(dyn Fn() + Sync)) {
        if self.process != std::process::id() {
            return work();
        }
        let job = Job { work, panic: Mutex::new(None) };
        let context = (&raw const job).cast_mut().cast();
        // SAFETY: promised to `new`. The status is not needed: callers finish any task left over.
        unsafe { (self.parallel_for)(0, workers.min(self.threads) as i64, 1, run_job, context) };
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }
}
