//! What a number type and an instruction set must supply.

use bytemuck::Pod;

use super::{Batch, PanelStep, Prefetcher};
use crate::simd::TileShape;

/// The number types of a product.
pub(crate) trait Precision: Sized {
    type Input: Pod + Send + Sync;
    type Weight: Pod + Send + Sync;
    type Sum: Pod + Send + Sync;
    /// Whether a deep panel may be taken in several steps.
    const MAY_SPLIT_DEPTH: bool = true;

    /// Runs `job` with the processor's microkernel for registers of this shape.
    fn dispatch<J: Job<Self>>(shape: TileShape, job: J) -> J::Output;
}

/// Work that is generic over the microkernel.
pub(crate) trait Job<P: Precision> {
    type Output;
    fn run<K: Microkernel<P>>(self, kernel: K) -> Self::Output;
}

/// How a microkernel wants its weights packed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Packing {
    /// Sums in a vector.
    pub(crate) lanes: usize,
    /// The most vectors in a row of a panel.
    pub(crate) widest: usize,
    /// The input channels that one instruction adds to a sum, which must divide a cache line of
    /// inputs. Their weights lie side by side, and zeros fill the last step.
    pub(crate) step: usize,
}

impl Packing {
    pub(crate) fn of<P: Precision>(shape: TileShape) -> Self {
        struct Ask;
        impl<P: Precision> Job<P> for Ask {
            type Output = Packing;
            fn run<K: Microkernel<P>>(self, _: K) -> Packing {
                K::PACKING
            }
        }
        P::dispatch(shape, Ask)
    }
}

/// The register tiles of one precision on one instruction set, with proof that the processor has it.
///
/// # Safety
/// [`Self::multiply`] must stay inside its step: `depth` channels of the inputs, and `vectors`
/// vectors of the sums and of the weights as [`Self::PACKING`] lays them out.
pub(crate) unsafe trait Microkernel<P: Precision>: Copy + Sync {
    const PACKING: Packing;
    /// About how many sums a register tile holds, which sets the pace of prefetching.
    const TILE_SUMS: usize;

    /// Runs an `#[inline(always)]` closure with the instructions enabled.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;

    /// Adds each pair's input row, times a step of a panel, to its sums.
    ///
    /// # Safety
    /// The step must lie inside its weights, every input row and every row of sums.
    unsafe fn multiply(
        self,
        batch: &Batch<P::Input, P::Sum>,
        step: PanelStep<P::Weight>,
        prefetcher: &mut Prefetcher<'_>,
    );
}
