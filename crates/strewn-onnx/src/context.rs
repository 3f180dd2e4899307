//! One run of one node: its inputs, its outputs and the runtime's threads.

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use ort_sys::OrtKernelContext;
use strewn::exec::Executor;
use strewn::{Error, Result, Rows, RowsMut};

use crate::api::{Api, ensure};
use crate::tensor::{Tensor, Type, Value, elements};

/// The runtime does not tell its thread count. It runs any surplus workers one after another, and
/// those find no task left.
static WORKERS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// An operator's input. Those that are optional may be left out.
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub(crate) name: &'static str,
    pub(crate) kind: Type,
    pub(crate) is_optional: bool,
}

pub(crate) const fn required(name: &'static str, kind: Type) -> Input {
    Input { name, kind, is_optional: false }
}

pub(crate) const fn optional(name: &'static str, kind: Type) -> Input {
    Input { name, kind, is_optional: true }
}

pub(crate) struct Context {
    api: Api,
    raw: *mut OrtKernelContext,
    inputs: &'static [Input],
    outputs: &'static [Type],
    /// Outputs are taken in order, so that none is borrowed twice.
    next_output: AtomicUsize,
    is_parallel: AtomicBool,
}

// SAFETY: the runtime's context is only read, but for outputs, which the operator's thread takes.
unsafe impl Sync for Context {}

impl Context {
    /// # Safety
    /// `raw` must be valid for as long as this lives, and belong to a node with these outputs.
    pub(crate) unsafe fn new(
        api: Api,
        raw: *mut OrtKernelContext,
        inputs: &'static [Input],
        outputs: &'static [Type],
    ) -> Self {
        Self { api, raw, inputs, outputs, next_output: 0.into(), is_parallel: false.into() }
    }

    pub(crate) fn optional<T: Value>(&self, name: &'static str) -> Result<Option<Tensor<'_, T>>> {
        let at = self.inputs.iter().position(|input| input.name == name).expect("it is declared");
        let api = self.api;
        let mut count = 0;
        let mut value = null();
        // SAFETY: inputs stay valid and unchanged while the node runs.
        unsafe {
            api.check((api.KernelContext_GetInputCount)(self.raw, &mut count))?;
            if at < count {
                api.check((api.KernelContext_GetInput)(self.raw, at, &mut value))?;
            }
            (!value.is_null()).then(|| Tensor::new(api, value, name)).transpose()
        }
    }

    pub(crate) fn input<T: Value>(&self, name: &'static str) -> Result<Tensor<'_, T>> {
        self.optional(name)?.ok_or_else(|| Error::Argument(format!("{name} is missing")))
    }

    pub(crate) fn rows<T: Value>(&self, name: &'static str) -> Result<Rows<'_, T>> {
        self.input(name)?.rows()
    }

    /// Makes the next output, whose values are arbitrary.
    #[expect(clippy::mut_from_ref, reason = "each call gives another tensor")]
    pub(crate) fn output<T: Value>(&self, shape: &[usize]) -> Result<&mut [T]> {
        let at = self.next_output.fetch_add(1, Relaxed);
        assert!(self.outputs[at] == T::TYPE, "an output has its declared type");
        let sides = shape.iter().map(|&side| side.max(1) as u128);
        let bytes = sides.fold(size_of::<T>() as u128, u128::saturating_mul);
        if bytes > 1 << 46 {
            return Err(Error::OutOfMemory { bytes });
        }
        let sides = Vec::from_iter(shape.iter().map(|&side| side as i64));
        let mut value = null_mut();
        // SAFETY: the tensor has this type and shape, and nothing else refers to it.
        unsafe {
            let get = self.api.KernelContext_GetOutput;
            self.api.check(get(self.raw, at, sides.as_ptr(), sides.len(), &mut value))?;
            ensure!(!value.is_null(), "its output {at} is missing");
            Ok(elements(self.api, value, shape)?.as_mut())
        }
    }

    pub(crate) fn output_rows<T: Value>(
        &self,
        rows: usize,
        width: usize,
    ) -> Result<RowsMut<'_, T>> {
        RowsMut::new(self.output(&[rows, width])?, rows, width)
    }

    /// Makes the next output from its values.
    pub(crate) fn write<T: Value>(&self, shape: &[usize], values: &[T]) -> Result<()> {
        self.output(shape)?.copy_from_slice(values);
        Ok(())
    }

    /// Makes the next output, an int64 vector.
    pub(crate) fn write_numbers<T: Copy + Into<i64>>(&self, numbers: &[T]) -> Result<()> {
        let out = self.output::<i64>(&[numbers.len()])?;
        out.iter_mut().zip(numbers).for_each(|(out, &number)| *out = number.into());
        Ok(())
    }
}

struct Job<'a> {
    work: &'a (dyn Fn() + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

unsafe extern "system" fn help(job: *mut c_void, _worker: usize) {
    // SAFETY: `run` passes a `Job` that outlives the runtime's loop.
    let job = unsafe { &*job.cast::<Job<'_>>() };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(job.work)) {
        *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
    }
}

impl Executor for Context {
    fn threads(&self) -> usize {
        *WORKERS
    }

    fn run(&self, workers: usize, work: &(dyn Fn() + Sync)) {
        // The runtime's loops do not nest.
        if self.is_parallel.swap(true, Relaxed) {
            return work();
        }
        let job = Job { work, panic: Mutex::new(None) };
        let data = (&raw const job).cast_mut().cast();
        // SAFETY: the loop returns after every worker has. If it fails, callers finish the tasks.
        let _ = unsafe {
            self.api.check((self.api.KernelContext_ParallelFor)(self.raw, help, workers, 0, data))
        };
        self.is_parallel.store(false, Relaxed);
        if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(panic);
        }
    }
}
