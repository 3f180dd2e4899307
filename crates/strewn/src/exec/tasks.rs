//! Parallel loops over numbered tasks, on any executor.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;

use super::float_mode::FloatMode;
use super::{Executor, SharedMut};
use crate::{Result, memory};

/// Hands out each task number once.
struct Queue {
    next: AtomicUsize,
    tasks: usize,
}

impl Queue {
    fn claim(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Relaxed)).filter(|&task| task < self.tasks)
    }

    fn drain(exec: &dyn Executor, tasks: usize, worker: &(dyn Fn(&Self) + Sync)) {
        let queue = Self { next: AtomicUsize::new(0), tasks };
        let workers = exec.threads().min(tasks);
        if workers > 1 {
            let unfinished = AtomicUsize::new(0);
            let mode = FloatMode::current();
            exec.run(workers, &|| {
                unfinished.fetch_add(1, Relaxed);
                mode.apply(&|| worker(&queue));
                unfinished.fetch_sub(1, Relaxed);
            });
            // Callers read what the tasks wrote, so an executor must not hide a task's panic.
            assert!(unfinished.into_inner() == 0, "a task panicked");
        }
        // Also covers an executor that failed to call us, so every task runs whatever it does.
        if queue.next.load(Relaxed) < tasks {
            worker(&queue);
        }
    }
}

/// Runs `task(0)` to `task(tasks - 1)`, each exactly once.
pub(crate) fn for_each(exec: &dyn Executor, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    Queue::drain(exec, tasks, &|queue| {
        while let Some(number) = queue.claim() {
            task(number);
        }
    });
}

/// Runs each task once, with scratch space that `scratch` makes for each thread.
/// Reports the error of the lowest task that failed, so messages do not depend on timing.
pub(crate) fn try_for_each_with<S, E: Send>(
    exec: &dyn Executor,
    tasks: usize,
    scratch: impl Fn() -> Result<S, E> + Sync,
    task: impl Fn(&mut S, usize) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let failure = Mutex::new(None);
    Queue::drain(exec, tasks, &|queue| {
        let Some(mut number) = queue.claim() else { return };
        let outcome = scratch().and_then(|mut scratch| {
            loop {
                task(&mut scratch, number)?;
                let Some(next) = queue.claim() else { return Ok(()) };
                number = next;
            }
        });
        if let Err(error) = outcome {
            queue.next.store(tasks, Relaxed);
            let mut failure = failure.lock().unwrap_or_else(PoisonError::into_inner);
            if failure.as_ref().is_none_or(|(earliest, _)| number < *earliest) {
                *failure = Some((number, error));
            }
        }
    });
    let failure = failure.into_inner().unwrap_or_else(PoisonError::into_inner);
    failure.map_or(Ok(()), |(_, error)| Err(error))
}

/// The results of `task(0)` to `task(tasks - 1)`, computed in parallel.
///
/// # Errors
/// The error of the lowest task that failed.
pub fn try_map<R: Send, E: Send>(
    exec: &dyn Executor,
    tasks: usize,
    task: impl Fn(usize) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let mut results: Vec<Option<R>> = (0..tasks).map(|_| None).collect();
    let slots = SharedMut::new(&mut results);
    let store = |_: &mut (), number| {
        // SAFETY: each task has its own slot.
        task(number).map(|result| unsafe { slots.set(number, Some(result)) })
    };
    try_for_each_with(exec, tasks, || Ok(()), store)?;
    Ok(results.into_iter().flatten().collect())
}

/// The results of tasks that cannot fail.
pub(crate) fn map<R: Send>(
    exec: &dyn Executor,
    tasks: usize,
    task: impl Fn(usize) -> R + Sync,
) -> Vec<R> {
    let Ok(results) = try_map(exec, tasks, |n| Ok::<_, std::convert::Infallible>(task(n)));
    results
}

/// `0..len` cut into consecutive ranges of one size, the last perhaps shorter.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chunks {
    len: usize,
    size: usize,
}

impl Chunks {
    /// Enough cheap operations to outweigh the cost of handing a task to another thread.
    pub(crate) const GRAIN: usize = 1 << 14;

    pub(crate) fn of_size(len: usize, size: usize) -> Self {
        Self { len, size: size.max(1) }
    }

    /// At most `count` chunks.
    pub(crate) fn at_most(len: usize, count: usize) -> Self {
        Self::of_size(len, len.div_ceil(count.max(1)))
    }

    /// Chunks for items that each take about `cost` cheap operations.
    pub(crate) fn by_cost(len: usize, cost: usize) -> Self {
        Self::of_size(len, Self::GRAIN / cost.max(1))
    }

    pub(crate) fn size(self) -> usize {
        self.size
    }

    pub(crate) fn count(self) -> usize {
        self.len.div_ceil(self.size)
    }

    #[inline(always)]
    pub(crate) fn range(self, chunk: usize) -> Range<usize> {
        chunk * self.size..self.len.min((chunk + 1) * self.size)
    }
}

/// Calls `task(chunk number, chunk)` on consecutive chunks of `size` values.
pub fn for_each_chunk_mut<T: Send>(
    exec: &dyn Executor,
    values: &mut [T],
    size: usize,
    task: impl Fn(usize, &mut [T]) + Sync,
) {
    let chunks = Chunks::of_size(values.len(), size);
    let values = SharedMut::new(values);
    for_each(exec, chunks.count(), &|chunk| {
        let range = chunks.range(chunk);
        // SAFETY: chunks do not overlap, and each is claimed once.
        task(chunk, unsafe { values.part(range.start, range.len()) });
    });
}

/// `value(0)` to `value(len - 1)`, for a cheap function.
pub(crate) fn fill_with<T: Pod + Send>(
    exec: &dyn Executor,
    len: usize,
    value: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    let mut values = Vec::<T>::new();
    memory::reserve(&mut values, len)?;
    memory::prefer_huge_pages(values.as_ptr().cast(), len * size_of::<T>());
    let room = &mut values.spare_capacity_mut()[..len];
    for_each_chunk_mut(exec, room, Chunks::GRAIN, |chunk, part| {
        for (slot, at) in part.iter_mut().zip(chunk * Chunks::GRAIN..) {
            slot.write(value(at));
        }
    });
    // SAFETY: every chunk has run, and has written each of its slots.
    unsafe { values.set_len(len) };
    Ok(values)
}

/// `len` zeros for a parallel loop to overwrite. The allocator would clear them on one thread.
pub(crate) fn zeros<T: Pod + Send>(exec: &dyn Executor, len: usize) -> Result<Vec<T>> {
    fill_with(exec, len, |_| T::zeroed())
}

/// The same for `rows` times `width` zeros that start on a cache line.
pub(crate) fn aligned_zeros<T: Pod + Send>(
    exec: &dyn Executor,
    rows: usize,
    width: usize,
) -> Result<memory::Aligned<T>> {
    memory::Aligned::within(rows.saturating_mul(width), |len| zeros(exec, len))
}

/// The same for `len` values, with each block of `size` handed to `write(scratch, block, zeros)`
/// while it is still in cache. The last block may be shorter.
pub(crate) fn aligned_blocks<T: Pod + Send, S>(
    exec: &dyn Executor,
    len: usize,
    size: usize,
    scratch: impl Fn() -> Result<S> + Sync,
    write: impl Fn(&mut S, usize, &mut [T]) + Sync,
) -> Result<memory::Aligned<T>> {
    memory::Aligned::within(len, |room| {
        let mut values = Vec::<T>::new();
        memory::reserve(&mut values, room)?;
        memory::prefer_huge_pages(values.as_ptr().cast(), len * size_of::<T>());
        values.resize(memory::to_next_line(values.as_ptr()), T::zeroed());
        let blocks = Chunks::of_size(len, size);
        let chunks = Chunks::by_cost(blocks.count(), size);
        let slots = SharedMut::new(&mut values.spare_capacity_mut()[..len]);
        try_for_each_with(exec, chunks.count(), scratch, |scratch, chunk| {
            for block in chunks.range(chunk) {
                let range = blocks.range(block);
                // SAFETY: a block belongs to one chunk.
                let slots = unsafe { slots.part(range.start, range.len()) };
                slots.fill(MaybeUninit::zeroed());
                // SAFETY: zeros are a `Pod`.
                write(scratch, block, unsafe {
                    std::slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), range.len())
                });
            }
            Ok(())
        })?;
        // SAFETY: every chunk has run, and has written each of its slots.
        unsafe { values.set_len(values.len() + len) };
        Ok(values)
    })
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    #[should_panic = "a task panicked"]
    fn an_executor_cannot_hide_a_panic_and_leave_values_unwritten() {
        struct Forgiving;
        impl Executor for Forgiving {
            fn threads(&self) -> usize {
                2
            }
            fn run(&self, _: usize, work: &(dyn Fn() + Sync)) {
                let _ = catch_unwind(AssertUnwindSafe(work));
            }
        }
        let _ = fill_with(&Forgiving, 2 * Chunks::GRAIN, |at| 1 / at);
    }
}
