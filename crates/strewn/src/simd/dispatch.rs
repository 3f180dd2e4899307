//! Finds the processor's instruction set, and runs work with it.

use std::marker::PhantomData;
use std::sync::OnceLock;

#[cfg(target_arch = "x86_64")]
use super::avx512;
use super::lanes::{Lanes, Registers, Vectors, baseline};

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

/// Work that is generic over the vector type.
pub(crate) trait Kernel<T> {
    type Output;
    fn run<L: Lanes<T>>(self, lanes: L) -> Self::Output;
}

/// The size of register tiles. Six rows of sums, one row of weights and one broadcast input must fit
/// the register file: two vectors a row with 16 registers, four with 32.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TileShape {
    Sse2,
    Neon,
    #[cfg(any(test, target_arch = "x86_64"))]
    Avx2,
    #[cfg(any(test, target_arch = "x86_64"))]
    Avx512,
}

impl TileShape {
    const BASELINE: Self = if cfg!(target_arch = "aarch64") { Self::Neon } else { Self::Sse2 };

    pub(crate) fn native() -> Self {
        match isa() {
            Isa::Baseline => Self::BASELINE,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(_) => Self::Avx2,
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(..) => Self::Avx512,
        }
    }

    /// Runs `kernel` with this shape. Tests may ask for any: one that the processor lacks is then
    /// built from baseline instructions.
    pub(crate) fn run<T: Vectors, K: Kernel<T>>(self, kernel: K) -> K::Output {
        macro_rules! with {
            ($simd:expr, $vector:ident, $panel:expr) => {
                kernel.run(Registers::<_, T::$vector<_>, $panel>($simd, PhantomData))
            };
        }
        match (self, isa()) {
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512, Isa::Avx512(lanes, _)) => kernel.run(lanes),
            #[cfg(target_arch = "x86_64")]
            (Self::Avx2, Isa::Avx2(simd) | Isa::Avx512(_, simd)) => with!(simd, V256, 2),
            #[cfg(test)]
            (Self::Avx512, _) => with!(baseline(), V512, 4),
            #[cfg(test)]
            (Self::Avx2, _) => with!(baseline(), V256, 2),
            #[cfg(any(test, target_arch = "aarch64"))]
            (Self::Neon, _) => with!(baseline(), V128, 4),
            _ => with!(baseline(), V128, 2),
        }
    }
}
