//! The arithmetic that no kernel can beat, for benchmarks to measure against.

use std::hint::black_box;

use super::{Kernel, Lanes, TileShape};
use crate::exec::{self, Executor};

/// Enough independent sums to hide the latency of every multiply-add unit.
const CHAINS: usize = 12;
const STEPS: usize = 1 << 20;

/// Runs a bare `f32` multiply-add loop on every thread, and returns the operations done.
pub fn multiply_add_loop(exec: &dyn Executor) -> usize {
    let counts = exec::map(exec, 2 * exec.threads(), |_| TileShape::native().run(Chains));
    counts.into_iter().sum()
}

struct Chains;

impl Kernel<f32> for Chains {
    type Output = usize;

    fn run<L: Lanes<f32>>(self, lanes: L) -> usize {
        lanes.enter(
            #[inline(always)]
            || {
                let [scale, shift] = black_box([lanes.splat(0.5), lanes.splat(1.0)]);
                let mut sums = black_box([shift; CHAINS]);
                for _ in 0..STEPS {
                    for sum in &mut sums {
                        *sum = lanes.mul_add(*sum, scale, shift);
                    }
                }
                black_box(sums);
            },
        );
        2 * STEPS * CHAINS * L::LANES
    }
}
