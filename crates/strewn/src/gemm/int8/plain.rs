//! For a processor with no int8 dot product.

use super::dot::{DotProduct, STEP};

#[derive(Clone, Copy)]
pub(super) struct Plain;

// SAFETY: the vector is an array of sums.
unsafe impl DotProduct for Plain {
    type Vector = [i32; 4];
    const WIDEST: usize = 2;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn splat(self, inputs: i32) -> [i32; 4] {
        [inputs; 4]
    }

    #[inline(always)]
    fn dot(self, sums: [i32; 4], inputs: [i32; 4], weights: [i32; 4]) -> [i32; 4] {
        // Each half of a sum holds two bytes, so that all of this vectorises in 16 bits.
        let [inputs, weights] = [inputs, weights].map(bytemuck::cast::<_, [i16; 2 * STEP]>);
        let pairs: [i16; 2 * STEP] = std::array::from_fn(|at| {
            let a = inputs[at];
            let b = weights[at];
            ((a & 0xff) * (b << 8 >> 8)).wrapping_add((a >> 8) * (b >> 8))
        });
        std::array::from_fn(|lane| {
            sums[lane].wrapping_add(i32::from(pairs[2 * lane]) + i32::from(pairs[2 * lane + 1]))
        })
    }
}
