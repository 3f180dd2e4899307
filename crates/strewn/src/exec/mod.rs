//! Where kernels get their threads.

#[cfg(any(test, debug_assertions))]
mod claims;
mod float_mode;
mod host;
mod pool;
mod shared;
mod tasks;

pub use host::{HostPool, ParallelFor};
pub use pool::ThreadPool;
pub(crate) use shared::SharedMut;
pub(crate) use tasks::{
    Chunks, aligned_blocks, aligned_zeros, fill_with, for_each, map, try_for_each_with, zeros,
};
pub use tasks::{for_each_chunk_mut, try_map};

/// A source of threads.
///
/// A kernel cuts its work into tasks, and each call of `work` claims tasks until none is left. So
/// an executor decides only how many threads help, never what is computed. Tasks run in the
/// calling thread's floating-point mode, whichever thread takes them.
pub trait Executor: Sync {
    /// How many threads can work at once.
    fn threads(&self) -> usize;

    /// Calls `work` on up to `workers` threads, and returns when every call has returned.
    fn run(&self, workers: usize, work: &(dyn Fn() + Sync));
}

/// Runs everything on the calling thread.
#[derive(Debug, Clone, Copy, Default)]
pub struct Serial;

impl Executor for Serial {
    fn threads(&self) -> usize {
        1
    }

    fn run(&self, _workers: usize, work: &(dyn Fn() + Sync)) {
        work();
    }
}
