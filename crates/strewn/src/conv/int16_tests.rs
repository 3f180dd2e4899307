//! Products in int16 against a naive loop in `f64`, on channels and rows of very different sizes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tests::{Layer, layers, next, random_pairs};
use super::weight_gradient::in_int16;
use super::{Epilogue, Int16Weights, Weights, forward_int16};
use crate::coords::{KernelMap, Pairs};
use crate::exec::{Executor, Serial, ThreadPool};
use crate::simd::TileShape::{self, Avx2, Avx512};
use crate::{Result, Rows, RowsMut};

struct Problem {
    layer: Layer,
    pairs: Pairs,
    input: Vec<f32>,
    gradient: Vec<f32>,
    kernel: Vec<f32>,
}

impl Problem {
    fn new(layer: Layer) -> Self {
        let even = |width: usize| width.next_multiple_of(2).max(16);
        let layer = Layer {
            groups: 1,
            depth: even(layer.depth),
            group_outputs: even(layer.group_outputs),
            ..layer
        };
        let mut state = layer.seed;
        let pairs = random_pairs(layer, &mut state);
        let mut values =
            |len| (0..len).map(|_| next(&mut state) as f32 / (1 << 30) as f32 - 1.0).collect();
        Self {
            layer,
            pairs,
            input: values(layer.sources * layer.depth),
            gradient: values(layer.targets * layer.group_outputs),
            kernel: values(layer.volume * layer.depth * layer.group_outputs),
        }
    }

    /// The output, the input gradient and the weight gradient.
    fn exact(&self) -> [Vec<f64>; 3] {
        let Layer { depth, group_outputs: outputs, .. } = self.layer;
        let [mut y, mut dx, mut dw] =
            [&self.gradient, &self.input, &self.kernel].map(|like| vec![0.0; like.len()]);
        for pair in 0..self.pairs.offsets.len() {
            let lists = [&self.pairs.offsets, &self.pairs.sources, &self.pairs.targets];
            let [offset, source, target] = lists.map(|list| list[pair] as usize);
            for at in 0..depth * outputs {
                let from = source * depth + at / outputs;
                let to = target * outputs + at % outputs;
                let weight = offset * depth * outputs + at;
                let [x, g, w] =
                    [self.input[from], self.gradient[to], self.kernel[weight]].map(f64::from);
                y[to] += x * w;
                dx[from] += g * w;
                dw[weight] += x * g;
            }
        }
        [y, dx, dw]
    }

    fn found(&self, shape: TileShape, exec: &dyn Executor) -> Result<[Vec<f32>; 3]> {
        let Layer { sources, targets, volume, depth, group_outputs: outputs, .. } = self.layer;
        let map = KernelMap::from_pairs(&self.pairs, volume, sources, targets, exec)?;
        let input = Rows::new(&self.input, sources, depth)?;
        let gradient = Rows::new(&self.gradient, targets, outputs)?;
        let run = |input, transpose, map: &KernelMap| {
            let weights = Weights::new(&self.kernel, volume, depth, outputs)?;
            let weights = Int16Weights::pack(weights, transpose, shape, exec)?.unwrap();
            let mut out = vec![f32::MAX; map.targets() * weights.outputs()];
            let rows = RowsMut::new(&mut out, map.targets(), weights.outputs())?;
            forward_int16(input, &weights, map, Epilogue::default(), rows, exec).map(|()| out)
        };
        let mut dw = vec![f32::MAX; self.kernel.len()];
        in_int16(input, gradient, &map, shape, &mut dw, exec)?;
        Ok([run(input, false, &map)?, run(gradient, true, &map.transposed(exec)?)?, dw])
    }

    fn check(&self) -> Result<()> {
        let widths = [self.layer.group_outputs, self.layer.depth, self.layer.group_outputs];
        let exact = self.exact();
        for shape in [Avx2, Avx512] {
            let found = self.found(shape, &Serial)?;
            let bits = |all: &[Vec<f32>; 3]| {
                Vec::from_iter(all.iter().flatten().map(|value| value.to_bits()))
            };
            assert!(bits(&found) == bits(&self.found(shape, &ThreadPool::new(3)?)?));
            for (part, width) in widths.into_iter().enumerate() {
                for (found, exact) in found[part].chunks(width).zip(exact[part].chunks(width)) {
                    let mut errors = 0.0;
                    let mut squares = 0.0;
                    for (&found, &exact) in found.iter().zip(exact) {
                        assert_eq!(found.is_finite(), exact.is_finite(), "part {part}");
                        assert!(
                            found.is_nan() || !exact.is_infinite() || f64::from(found) == exact
                        );
                        if exact.is_finite() {
                            errors += (f64::from(found) - exact).powi(2);
                            squares += exact * exact;
                        }
                    }
                    assert!(
                        errors.sqrt() <= 5e-3 * squares.sqrt(),
                        "part {part}: {errors} of {squares}"
                    );
                }
            }
        }
        Ok(())
    }
}

/// From a thousandth to a thousand.
fn size(number: usize) -> f32 {
    10f32.powi((number * 5 % 7) as i32 - 3)
}

fn scale(values: &mut [f32], factor: impl Fn(usize) -> f32) {
    values.iter_mut().enumerate().for_each(|(at, value)| *value *= factor(at));
}

/// One offset that pairs each row with itself.
fn linear() -> Problem {
    let layer = Layer {
        sources: 300,
        targets: 300,
        volume: 1,
        groups: 1,
        depth: 64,
        group_outputs: 56,
        density: 100,
        seed: 1,
    };
    let mut problem = Problem::new(layer);
    problem.pairs.sources.clone_from(&problem.pairs.targets);
    problem
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_row_is_close_also_with_uneven_channels_or_rows(layer in layers(), kind in 0..4) {
        let mut problem = Problem::new(layer);
        let Layer { depth, group_outputs: outputs, .. } = problem.layer;
        if kind == 1 || kind == 2 {
            scale(&mut problem.input, |at| size(at % depth));
            scale(&mut problem.gradient, |at| size(at % outputs));
        }
        if kind == 2 {
            scale(&mut problem.kernel, |at| 1.0 / size(at / outputs % depth) / size(at % outputs));
        }
        if kind == 3 {
            scale(&mut problem.input, |at| size(at / depth));
            scale(&mut problem.gradient, |at| size(at / outputs / 3));
        }
        problem.check()?;
    }
}

#[test]
fn large_inputs_that_meet_small_gradients_are_not_lost() -> Result<()> {
    let mut problem = linear();
    scale(&mut problem.input, |at| size(at / 64));
    scale(&mut problem.gradient, |at| 1.0 / size(at / 56));
    problem.check()
}

#[test]
fn the_greatest_sums_do_not_overflow() -> Result<()> {
    let mut problem = linear();
    for values in [&mut problem.input, &mut problem.gradient, &mut problem.kernel] {
        values.fill(-1.0);
    }
    problem.check()?;
    scale(&mut problem.input, |at| f32::from(at % 64 == 0));
    scale(&mut problem.kernel, |at| f32::from(at < 56));
    problem.check()
}

#[test]
fn tiny_huge_and_non_finite_values_come_through() -> Result<()> {
    for factor in [0.0, 1e-25, 1e25] {
        let mut problem = linear();
        scale(&mut problem.input, |_| factor);
        problem.check()?;
    }
    let mut problem = linear();
    problem.input[70] = f32::NAN;
    problem.input[1000] = f32::NEG_INFINITY;
    problem.gradient[9000] = f32::INFINITY;
    problem.check()?;
    problem.kernel[5] = f32::NAN;
    assert!(
        Int16Weights::pack(Weights::new(&problem.kernel, 1, 64, 56)?, false, Avx2, &Serial)?
            .is_none()
    );
    Ok(())
}
