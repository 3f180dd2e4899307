//! How a thread rounds, and whether it flushes denormals to zero.
//!
//! A host such as PyTorch sets this for the calling thread alone. Results would then depend on which
//! thread took which task, so every helper works in the caller's mode.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use std::arch::asm;

/// The control bits of MXCSR on x86-64, or FPCR on AArch64.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FloatMode(u64);

impl FloatMode {
    /// Calls `work` in this mode, and gives the thread its own back even if that panics.
    pub(super) fn apply(self, work: &dyn Fn()) {
        struct Restore(FloatMode);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.set();
            }
        }
        let own = Self::current();
        let _restore = (own != self).then(|| {
            self.set();
            Restore(own)
        });
        // The compiler takes arithmetic to have no mode, and must not move any out of the call.
        std::hint::black_box(work)();
    }
}

#[cfg(target_arch = "x86_64")]
impl FloatMode {
    pub(super) fn current() -> Self {
        /// These only record which exceptions have occurred.
        const FLAGS: u32 = 0x3f;
        let mut bits = 0u32;
        // SAFETY: this writes only `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        Self((bits & !FLAGS).into())
    }

    fn set(self) {
        let bits = self.0 as u32;
        // SAFETY: a thread of this process already runs the kernels with these bits.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatMode {
    pub(super) fn current() -> Self {
        let bits;
        // SAFETY: this only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags)) };
        Self(bits)
    }

    fn set(self) {
        // SAFETY: a thread of this process already runs the kernels with these bits.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0, options(nostack, preserves_flags)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
impl FloatMode {
    pub(super) fn current() -> Self {
        Self(0)
    }

    fn set(self) {}
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use std::hint::black_box;
    use std::panic::catch_unwind;
    use std::sync::Barrier;

    use super::*;
    use crate::exec::{self, Executor, ThreadPool};

    fn flushing() -> FloatMode {
        let bits = if cfg!(target_arch = "x86_64") { 0x8040 } else { 1 << 24 };
        FloatMode(FloatMode::current().0 | bits)
    }

    fn flushes() -> bool {
        (black_box(f32::MIN_POSITIVE) / black_box(2.0)).to_bits() == 0
    }

    /// Whether each of the pool's threads flushes during a task. The barrier gives each one task.
    fn in_tasks(pool: &ThreadPool) -> Vec<bool> {
        let barrier = Barrier::new(pool.threads());
        exec::map(pool, pool.threads(), |_| (barrier.wait(), flushes()).1)
    }

    #[test]
    fn helpers_take_the_callers_mode_and_get_their_own_back() {
        let pool = ThreadPool::new(3).unwrap();
        let barrier = Barrier::new(3);
        flushing().apply(&|| assert_eq!(in_tasks(&pool), [true; 3]));
        pool.run(3, &|| assert!(!(barrier.wait(), flushes()).1));
    }

    #[test]
    fn helpers_that_were_started_flushing_stop_when_the_caller_does() {
        let pool = std::cell::OnceCell::new();
        flushing().apply(&|| pool.set(ThreadPool::new(3).unwrap()).unwrap());
        assert_eq!(in_tasks(pool.get().unwrap()), [false; 3]);
    }

    #[test]
    fn a_panic_restores_the_mode() {
        assert!(catch_unwind(|| flushing().apply(&|| assert!(!flushes()))).is_err());
        assert!(!flushes());
    }
}
