//! Picks the processor's vector instructions at run time.
//!
//! Setting `STREWN_SIMD` to `baseline` or `avx2` before the first call rules out wider ones.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod exp;
mod lanes;
mod peak;
mod transpose;

use std::sync::OnceLock;

pub use exp::exp;
pub(crate) use exp::{polynomial, power_of_two};
pub(crate) use lanes::{Kernel, Lanes, TileShape, Vectors};
pub use peak::multiply_add_loop;
pub(crate) use transpose::{Word, transpose_square};

use crate::memory::LINE;

/// The instruction sets that kernels are compiled for.
#[derive(Debug, Clone, Copy)]
enum Isa {
    /// What every processor of the target has: SSE2 on x86-64, NEON on AArch64.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512, fearless_simd::Avx2),
}

#[inline]
fn isa() -> Isa {
    static ISA: OnceLock<Isa> = OnceLock::new();
    *ISA.get_or_init(|| {
        #[cfg(target_arch = "x86_64")]
        {
            let level = fearless_simd::Level::new();
            let cap = std::env::var("STREWN_SIMD").unwrap_or_default();
            if let Some(avx2) = level.as_avx2().filter(|_| cap != "baseline") {
                let avx512 = avx512::Avx512::detect().filter(|_| cap != "avx2");
                return avx512.map_or(Isa::Avx2(avx2), |avx512| Isa::Avx512(avx512, avx2));
            }
        }
        Isa::Baseline
    })
}

/// Whether `STREWN_SIMD` rules out the instructions beyond those that it names.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) fn is_capped() -> bool {
    static IS_CAPPED: OnceLock<bool> = OnceLock::new();
    let is_capped =
        || std::env::var("STREWN_SIMD").is_ok_and(|cap| cap == "baseline" || cap == "avx2");
    *IS_CAPPED.get_or_init(is_capped)
}

/// The name of the vector instructions in use.
pub fn instruction_set() -> &'static str {
    match isa() {
        Isa::Baseline if cfg!(target_arch = "aarch64") => "neon",
        Isa::Baseline => "baseline",
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(_) => "avx2",
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(..) => "avx512",
    }
}

/// Runs an `#[inline(always)]` closure whose loops the compiler vectorises. Such loops wait for
/// memory, so a copy for AVX-512 would add code and no speed.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    match isa() {
        Isa::Baseline => work(),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(avx2) | Isa::Avx512(_, avx2) => fearless_simd::Simd::vectorize(avx2, work),
    }
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Starts loading `len` values.
#[inline(always)]
pub(crate) fn prefetch_row<T>(first: *const T, len: usize) {
    let mut line = first.cast::<u8>();
    let end = first.wrapping_add(len).cast::<u8>();
    loop {
        prefetch(line);
        line = line.map_addr(|address| (address | (LINE - 1)).wrapping_add(1));
        if line >= end {
            break;
        }
    }
}
