//! The precisions `f32` and `f64`, whose microkernel is generic over the instruction set.

use super::batch::{Gathered, RegisterTile};
use super::tile::{Operands, TALL, accumulate, with_tile};
use super::{Batch, Job, Microkernel, Packing, PanelStep, Precision, Prefetcher};
use crate::Float;
use crate::simd::{Kernel, Lanes, TileShape};

impl<T: Float> Precision for T {
    type Input = T;
    type Weight = T;
    type Sum = T;

    fn dispatch<J: Job<T>>(shape: TileShape, job: J) -> J::Output {
        struct OnLanes<J>(J);
        impl<T: Float, J: Job<T>> Kernel<T> for OnLanes<J> {
            type Output = J::Output;
            fn run<L: Lanes<T>>(self, lanes: L) -> J::Output {
                self.0.run(Floats(lanes))
            }
        }
        shape.run::<T, _>(OnLanes(job))
    }
}

#[derive(Clone, Copy)]
struct Floats<L>(L);

// SAFETY: the tile is as wide as the panel, and takes one channel at a time.
unsafe impl<T: Float, L: Lanes<T>> Microkernel<T> for Floats<L> {
    const PACKING: Packing = Packing { lanes: L::LANES, widest: L::WIDEST, step: 1 };
    const TILE_SUMS: usize = TALL * L::PANEL * L::LANES;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.0.enter(work)
    }

    #[inline(always)]
    unsafe fn multiply(
        self,
        batch: &Batch<T, T>,
        step: PanelStep<T>,
        prefetcher: &mut Prefetcher<'_>,
    ) {
        // SAFETY: the caller's promise.
        with_tile!(step.vectors, L, ROWS, VECTORS => unsafe {
            batch.multiply::<Self, ROWS, VECTORS>(self, step, prefetcher);
        });
    }
}

impl<T: Float, L: Lanes<T>> RegisterTile<T, T> for Floats<L> {
    type Weight = T;
    const LANES: usize = L::LANES;

    #[inline(always)]
    unsafe fn accumulate<const ROWS: usize, const VECTORS: usize>(
        self,
        operands: Gathered<T, T, ROWS>,
        from: impl Fn(usize) -> *const T,
        to: impl Fn(usize) -> *mut T,
    ) {
        // SAFETY: the caller's promise.
        unsafe { accumulate::<T, L, _, ROWS, VECTORS>(self.0, operands, from, to) }
    }
}

impl<T: Copy, const ROWS: usize> Operands<T> for Gathered<T, T, ROWS> {
    #[inline(always)]
    fn depth(self) -> usize {
        self.depth
    }

    #[inline(always)]
    unsafe fn scalar(self, step: usize, row: usize) -> *const T {
        self.inputs[row].wrapping_add(step)
    }

    #[inline(always)]
    unsafe fn vectors(self, step: usize, width: usize) -> *const T {
        self.weights.wrapping_add(step * width)
    }
}
