//! Picks the processor's vector instructions at run time.
//!
//! Setting `STREWN_SIMD` to `baseline` or `avx2` before the first call rules out wider ones.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod dispatch;
mod exp;
mod lanes;
mod peak;
mod transpose;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use dispatch::is_capped;
pub(crate) use dispatch::{Kernel, TileShape};
pub use dispatch::{instruction_set, vectorized};
pub use exp::exp;
pub(crate) use exp::{polynomial, power_of_two};
pub(crate) use lanes::{Lanes, Vectors};
pub use peak::multiply_add_loop;
pub(crate) use transpose::{Word, transpose_square};

use crate::memory::LINE;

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
