//! A private pool of threads.
//!
//! A caller offers seats at its work, and waits only for the helpers that took one. So a helper that
//! is asleep or has lost its core delays nobody, as it would at the barrier of OpenMP or of a scope.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::Executor;
use crate::error::{Error, Result, ensure};

/// How long a thread waits before it sleeps. This bridges the gap between two layers, and is short
/// enough that a core soon falls idle for a thread that has lost its own.
const PATIENCE: Duration = Duration::from_micros(200);

/// A private pool, which works beside the calling thread. Calls may be nested or concurrent.
///
/// Its threads do not survive a fork, so in a forked child it runs serially.
#[derive(Debug)]
pub struct ThreadPool {
    board: Arc<Board>,
    threads: usize,
    process: u32,
}

/// One call of [`Executor::run`].
#[derive(Debug)]
struct Job {
    /// Valid only while the job has a seat on the board or a helper in one.
    work: Work,
    seated: AtomicUsize,
    caller: Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// A pointer, since a helper still holds its job for a moment after the work has ended.
#[derive(Debug)]
struct Work(*const Call<'static>);
type Call<'a> = dyn Fn() + Sync + 'a;

// SAFETY: it stands for a shared reference to something that is `Sync`.
unsafe impl Send for Work {}
// SAFETY: as above.
unsafe impl Sync for Work {}

#[derive(Debug, Default)]
struct Board {
    state: Mutex<State>,
    /// Whether a seat is free, for helpers to watch without the lock.
    has_seats: AtomicBool,
    wake: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// Each job with the number of its free seats, which is not zero.
    seats: Vec<(Arc<Job>, usize)>,
    sleepers: usize,
    is_closed: bool,
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn offer(&self, job: &Arc<Job>, seats: usize) {
        let mut state = self.lock();
        state.seats.push((Arc::clone(job), seats));
        self.has_seats.store(true, Relaxed);
        let sleepers = state.sleepers;
        drop(state);
        if sleepers > seats {
            (0..seats).for_each(|_| self.wake.notify_one());
        } else if sleepers > 0 {
            self.wake.notify_all();
        }
    }

    fn withdraw(&self, job: &Arc<Job>) {
        let mut state = self.lock();
        state.seats.retain(|(other, _)| !Arc::ptr_eq(job, other));
        self.has_seats.store(!state.seats.is_empty(), Relaxed);
    }

    /// Waits for a seat, or gives `None` once the pool is dropped.
    fn take_seat(&self) -> Option<Arc<Job>> {
        loop {
            // Yielding leaves the core to any thread that has real work.
            let is_offered = poll(|| self.has_seats.load(Relaxed), thread::yield_now);
            let mut state = self.lock();
            if let Some((job, free)) = state.seats.last_mut() {
                let job = Arc::clone(job);
                job.seated.fetch_add(1, Relaxed);
                *free -= 1;
                state.seats.pop_if(|(_, free)| *free == 0);
                self.has_seats.store(!state.seats.is_empty(), Relaxed);
                return Some(job);
            }
            if state.is_closed {
                return None;
            }
            if !is_offered {
                state.sleepers += 1;
                self.wake.wait(state).unwrap_or_else(PoisonError::into_inner).sleepers -= 1;
            }
        }
    }

    fn help(&self) {
        while let Some(job) = self.take_seat() {
            // SAFETY: the caller waits until this seat is given up.
            let work = unsafe { &*job.work.0 };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
                *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
            }
            if job.seated.fetch_sub(1, Release) == 1 {
                job.caller.unpark();
            }
        }
    }
}

/// Whether `is_ready` comes true within [`PATIENCE`].
fn poll(is_ready: impl Fn() -> bool, pause: fn()) -> bool {
    let start = Instant::now();
    while !is_ready() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        pause();
    }
    true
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
        let pool = Self { board: Arc::default(), threads, process: std::process::id() };
        for number in 1..threads {
            let board = Arc::clone(&pool.board);
            let builder = thread::Builder::new().name(format!("strewn-{number}"));
            builder.spawn(move || board.help()).map_err(|cause| {
                Error::Argument(format!("cannot start {threads} threads: {cause}"))
            })?;
        }
        Ok(pool)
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
        let seats = workers.min(self.threads).saturating_sub(1);
        if seats == 0 || self.is_forked() {
            return work();
        }
        let job = Arc::new(Job {
            // SAFETY: only a seated helper calls it. Whether or not `work` panics, this function
            // withdraws the free seats and waits for the others before it returns.
            work: Work(unsafe { std::mem::transmute::<&Call<'_>, &Call<'static>>(work) }),
            seated: AtomicUsize::new(0),
            caller: thread::current(),
            panic: Mutex::new(None),
        });
        self.board.offer(&job, seats);
        let own = catch_unwind(AssertUnwindSafe(work));
        self.board.withdraw(&job);
        let is_done = || job.seated.load(Acquire) == 0;
        if !poll(is_done, std::hint::spin_loop) {
            while !is_done() {
                thread::park();
            }
        }
        let theirs = job.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(panic) = own.err().or(theirs) {
            resume_unwind(panic);
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // A child may have inherited the lock in a held state.
        if !self.is_forked() {
            self.board.lock().is_closed = true;
            self.board.wake.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::exec;

    #[test]
    fn a_helper_that_is_held_up_elsewhere_delays_nobody() {
        let pool = ThreadPool::new(2).unwrap();
        let taken = Barrier::new(3);
        let released = Barrier::new(3);
        thread::scope(|scope| {
            scope.spawn(|| pool.run(2, &|| _ = [taken.wait(), released.wait()]));
            taken.wait();
            assert_eq!(exec::map(&pool, 3, |task| task), [0, 1, 2]);
            released.wait();
        });
    }

    #[test]
    fn nested_calls_run_every_task_once() {
        let pool = ThreadPool::new(4).unwrap();
        for _ in 0..200 {
            let inner = |outer: usize| exec::map(&pool, 5, |task| 5 * outer + task);
            assert_eq!(exec::map(&pool, 6, inner).concat(), Vec::from_iter(0..30));
        }
    }

    #[test]
    fn a_helpers_panic_reaches_the_caller_and_the_pool_goes_on() {
        let pool = ThreadPool::new(2).unwrap();
        let barrier = Barrier::new(2);
        let caller = thread::current().id();
        let work = || {
            barrier.wait();
            assert!(thread::current().id() == caller);
        };
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(2, &work))).is_err());
        pool.run(2, &|| _ = barrier.wait());
    }
}
