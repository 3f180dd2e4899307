//! A private pool of threads.

use std::mem::ManuallyDrop;

use super::Executor;
use crate::error::{Error, Result, ensure};

/// A private rayon pool, which works beside the calling thread.
///
/// Its threads do not survive a fork, so in a forked child it runs serially.
#[derive(Debug)]
pub struct ThreadPool {
    helpers: ManuallyDrop<Option<rayon::ThreadPool>>,
    threads: usize,
    process: u32,
}

impl ThreadPool {
    /// The most threads that a pool may have.
    pub const MAX_THREADS: usize = 4096;

    /// A pool in which `threads` threads work, the caller's included.
    ///
    /// # Errors
    /// [`Error::Argument`] if `threads` is not in `1..=MAX_THREADS`, or the system refuses them.
    pub fn new(threads: usize) -> Result<Self> {
        let most = Self::MAX_THREADS;
        ensure!(
            (1..=most).contains(&threads),
            Argument,
            "the thread count is {threads}, but must be from 1 to {most}"
        );
        let builder = rayon::ThreadPoolBuilder::new().thread_name(|n| format!("strewn-{n}"));
        let helpers = (threads > 1).then(|| builder.num_threads(threads - 1).build()).transpose();
        let helpers = helpers
            .map_err(|cause| Error::Argument(format!("cannot start {threads} threads: {cause}")))?;
        Ok(Self { helpers: ManuallyDrop::new(helpers), threads, process: std::process::id() })
    }

    fn is_forked(&self) -> bool {
        self.process != std::process::id()
    }
}

impl Executor for ThreadPool {
    fn threads(&self) -> usize {
        self.threads
    }

    fn run(&self, workers: usize, work: &(dyn Fn() + Sync)) {
        match &*self.helpers {
            Some(helpers) if !self.is_forked() => helpers.in_place_scope(|scope| {
                for _ in 1..workers.min(self.threads) {
                    scope.spawn(|_| work());
                }
                work();
            }),
            _ => work(),
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // Stopping the helpers takes locks, which a child may have inherited in a held state.
        if !self.is_forked() {
            self.helpers.take();
        }
    }
}
