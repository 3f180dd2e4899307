//! A plain precision whose inputs, weights and sums all differ, to test what serves every precision.

use super::batch::{Gathered, RegisterTile};
use super::tile::{SHORT, TALL};
use super::{Batch, Job, Microkernel, Pace, Packing, PanelStep, Precision};
use crate::simd::TileShape;

const LANES: usize = 4;
const STEP: usize = 4;

/// Unsigned bytes times signed bytes, four channels to a step.
#[derive(Clone, Copy)]
pub(crate) struct Bytes;

impl Precision for Bytes {
    type Input = u8;
    type Weight = i8;
    type Sum = i32;

    fn dispatch<J: Job<Self>>(_: TileShape, job: J) -> J::Output {
        job.run(Self)
    }
}

// SAFETY: the tile is as wide as the panel, and stops at the depth.
unsafe impl Microkernel<Self> for Bytes {
    const PACKING: Packing = Packing { lanes: LANES, widest: 2, step: STEP };
    const TILE_SUMS: usize = TALL * 2 * LANES;

    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    unsafe fn multiply(self, batch: &Batch<Self>, step: PanelStep<i8>, pace: &mut Pace<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            match step.vectors {
                1 => batch.multiply::<Self, TALL, 1>(self, step, pace),
                _ => batch.multiply::<Self, SHORT, 2>(self, step, pace),
            }
        }
    }
}

impl RegisterTile<Self> for Bytes {
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        Gathered { inputs, weights, depth }: Gathered<u8, i8, ROWS>,
        from: impl Fn(usize) -> *const i32,
        to: impl Fn(usize) -> *mut i32,
    ) {
        for column in 0..VECTORS * LANES {
            let place = |at: usize| (at / STEP * VECTORS * LANES + column) * STEP + at % STEP;
            // SAFETY: the caller's promise.
            unsafe {
                let sums: [i32; ROWS] = std::array::from_fn(|row| {
                    let term =
                        |at| i32::from(*inputs[row].add(at)) * i32::from(*weights.add(place(at)));
                    *from(row).add(column) + (0..depth).map(term).sum::<i32>()
                });
                (0..ROWS).for_each(|row| *to(row).add(column) = sums[row]);
            }
        }
    }
}
