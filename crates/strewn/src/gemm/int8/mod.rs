//! `u8` inputs times `i8` weights, summed in `i32`.
//!
//! Inputs stay below 128. They are then the same whether an instruction takes them for signed or
//! not, and two products fit the 16 bits that AVX2 adds them in, so all instruction sets agree.

mod dot;
#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86;

pub(crate) use self::dot::{DotProduct, STEP};
use super::batch::{Gathered, RegisterTile};
use super::tile::SHORT;
use super::{Batch, Job, Microkernel, Packing, PanelStep, Precision, Prefetcher};
use crate::simd::TileShape;

pub(crate) struct Int8;

impl Precision for Int8 {
    type Input = u8;
    type Weight = i8;
    type Sum = i32;

    fn dispatch<J: Job<Self>>(shape: TileShape, job: J) -> J::Output {
        #[cfg(target_arch = "x86_64")]
        if matches!(shape, TileShape::Avx2 | TileShape::Avx512) {
            if let Some(dots) = x86::Vnni512::detect().filter(|_| shape == TileShape::Avx512) {
                return job.run(Tiles(dots));
            }
            if let Some(dots) = x86::Vnni256::detect() {
                return job.run(Tiles(dots));
            }
            if let Some(dots) = x86::Avx512::detect().filter(|_| shape == TileShape::Avx512) {
                return job.run(Tiles(dots));
            }
            if let Some(dots) = x86::Avx2::detect() {
                return job.run(Tiles(dots));
            }
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(dots) = neon::Dot::detect().filter(|_| shape == TileShape::Neon) {
            return job.run(Tiles(dots));
        }
        job.run(Tiles(plain::Plain))
    }
}

#[derive(Clone, Copy)]
struct Tiles<D>(D);

// SAFETY: the tile is as wide as the panel. A depth is whole steps, as `conv` checks.
unsafe impl<D: DotProduct> Microkernel<Int8> for Tiles<D> {
    const PACKING: Packing = Packing { lanes: D::LANES, widest: D::WIDEST, step: STEP };
    const TILE_SUMS: usize = SHORT * D::WIDEST * D::LANES;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.enter(work)
    }

    #[inline(always)]
    unsafe fn multiply(
        self,
        batch: &Batch<u8, i32>,
        step: PanelStep<i8>,
        prefetcher: &mut Prefetcher<'_>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match step.vectors {
                4 if const { D::WIDEST > 3 } => {
                    batch.multiply::<Self, SHORT, 4>(self, step, prefetcher)
                }
                3 if const { D::HAS_FEW_REGISTERS } => {
                    batch.multiply::<Self, 3, 3>(self, step, prefetcher)
                }
                3 => batch.multiply::<Self, SHORT, 3>(self, step, prefetcher),
                2 => batch.multiply::<Self, SHORT, 2>(self, step, prefetcher),
                _ => batch.multiply::<Self, SHORT, 1>(self, step, prefetcher),
            }
        }
    }
}

impl<D: DotProduct> RegisterTile<u8, i32> for Tiles<D> {
    type Weight = i8;
    const LANES: usize = D::LANES;

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        Gathered { inputs, weights, depth }: Gathered<u8, i8, ROWS>,
        from: impl Fn(usize) -> *const i32,
        to: impl Fn(usize) -> *mut i32,
    ) {
        let weights = weights.cast::<D::Vector>();
        // SAFETY: the caller's promise.
        unsafe {
            let mut held = [[self.0.splat(0); VECTORS]; ROWS];
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    held[row][vector] = from(row).cast::<D::Vector>().add(vector).read_unaligned();
                }
            }
            // Left to see the depth, the compiler computes it again in every turn.
            for step in 0..std::hint::black_box(depth / STEP) {
                let mut right = [self.0.splat(0); VECTORS];
                for vector in 0..VECTORS {
                    right[vector] = weights.add(step * VECTORS + vector).read_unaligned();
                }
                for row in 0..ROWS {
                    let left = self.0.splat(inputs[row].cast::<i32>().add(step).read_unaligned());
                    for vector in 0..VECTORS {
                        held[row][vector] = self.0.dot(held[row][vector], left, right[vector]);
                    }
                }
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    to(row).cast::<D::Vector>().add(vector).write_unaligned(held[row][vector]);
                }
            }
        }
    }
}
