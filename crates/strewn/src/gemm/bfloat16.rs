//! `bf16` inputs times `bf16` weights, summed in `f32` by AVX-512's instruction for them.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::batch::{Gathered, RegisterTile};
use super::tile::TALL;
use super::{Batch, Job, Microkernel, Packing, PanelStep, Precision, Prefetcher};
use crate::bf16;
use crate::simd::TileShape;

const LANES: usize = 16;
const WIDEST: usize = 4;

/// The precision, and proof that the processor has its instruction.
#[derive(Clone, Copy)]
pub(crate) struct Bf16(());

impl Bf16 {
    pub(crate) fn detect(shape: TileShape) -> Option<Self> {
        // Only AMD has SSE4a, and only on its cores has the instruction been timed against int16.
        let is_fast = is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("sse4a");
        (shape == TileShape::Avx512 && is_fast).then_some(Self(()))
    }
}

impl Precision for Bf16 {
    type Input = bf16;
    type Weight = bf16;
    type Sum = f32;

    fn dispatch<J: Job<Self>>(shape: TileShape, job: J) -> J::Output {
        job.run(Self::detect(shape).expect("bfloat16 is chosen only where it is available"))
    }
}

// SAFETY: the tile is as wide as the panel, and reads only whole steps of the depth.
unsafe impl Microkernel<Self> for Bf16 {
    const PACKING: Packing = Packing { lanes: LANES, widest: WIDEST, step: 2 };
    const TILE_SUMS: usize = TALL * WIDEST * LANES;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bf16")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves the instructions.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    unsafe fn multiply(
        self,
        batch: &Batch<bf16, f32>,
        step: PanelStep<bf16>,
        prefetcher: &mut Prefetcher<'_>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match step.vectors {
                4 => batch.multiply::<Self, TALL, 4>(self, step, prefetcher),
                3 => batch.multiply::<Self, TALL, 3>(self, step, prefetcher),
                2 => batch.multiply::<Self, TALL, 2>(self, step, prefetcher),
                _ => batch.multiply::<Self, TALL, 1>(self, step, prefetcher),
            }
        }
    }
}

impl RegisterTile<bf16, f32> for Bf16 {
    type Weight = bf16;
    const LANES: usize = LANES;

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        Gathered { inputs, weights, depth }: Gathered<bf16, bf16, ROWS>,
        from: impl Fn(usize) -> *const f32,
        to: impl Fn(usize) -> *mut f32,
    ) {
        // SAFETY: the caller's promise, and `self` proves the instructions.
        unsafe {
            let mut held = [[_mm512_setzero_ps(); VECTORS]; ROWS];
            for row in 0..ROWS {
                held[row] = from(row).cast::<[__m512; VECTORS]>().read_unaligned();
            }
            for step in 0..std::hint::black_box(depth / 2) {
                let right = weights.cast::<[__m512bh; VECTORS]>().add(step).read_unaligned();
                for row in 0..ROWS {
                    let pair = inputs[row].cast::<i32>().add(step).read_unaligned();
                    let left = transmute::<__m512i, __m512bh>(_mm512_set1_epi32(pair));
                    for vector in 0..VECTORS {
                        held[row][vector] =
                            _mm512_dpbf16_ps(held[row][vector], left, right[vector]);
                    }
                }
            }
            for row in 0..ROWS {
                to(row).cast::<[__m512; VECTORS]>().write_unaligned(held[row]);
            }
        }
    }
}
