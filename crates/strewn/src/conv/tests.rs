//! Every tile shape against a naive loop. Values are small integers, so sums are exact.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::weight_gradient::with_panels;
use super::{
    Epilogue, Int8Weights, PackedWeights, Rescaling, Residual, Weights, forward, forward_int8,
    forward_unpacked,
};
use crate::coords::{KernelMap, Pairs};
use crate::exec::{Serial, ThreadPool};
use crate::gemm::Panels;
use crate::simd::TileShape::{self, Avx2, Avx512, Neon, Sse2};
use crate::{Float, Rows, RowsMut};

#[derive(Debug, Clone, Copy)]
pub(super) struct Layer {
    pub(super) sources: usize,
    pub(super) targets: usize,
    pub(super) volume: usize,
    pub(super) groups: usize,
    pub(super) depth: usize,
    pub(super) group_outputs: usize,
    /// The chance in percent that a target has a pair at an offset.
    pub(super) density: u64,
    pub(super) seed: u64,
}

pub(super) fn layers() -> impl Strategy<Value = Layer> {
    let width = || prop_oneof![1..10usize, Just(16), Just(20), Just(32), Just(64), 10..105usize];
    let rows = || prop_oneof![0..14usize, 14..600usize];
    let groups = prop_oneof![3 => Just(1usize), 1 => 2..4usize];
    (rows(), rows(), 1..5usize, groups, width(), width(), 0..130u64, any::<u64>()).prop_map(
        |(sources, targets, volume, groups, depth, group_outputs, density, seed)| Layer {
            sources,
            targets,
            volume,
            groups,
            depth,
            group_outputs,
            density,
            seed,
        },
    )
}

pub(super) fn next(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    *state >> 33
}

/// At each offset, some targets read their own number moved by a random amount.
pub(super) fn random_pairs(layer: Layer, state: &mut u64) -> Pairs {
    let mut pairs = Pairs::default();
    for offset in 0..layer.volume as u32 {
        let moved = next(state) as usize;
        for target in 0..layer.targets.min(layer.sources) {
            if next(state) % 100 < layer.density {
                pairs.offsets.push(offset);
                pairs.sources.push(((target + moved) % layer.sources) as u32);
                pairs.targets.push(target as u32);
            }
        }
    }
    pairs
}

fn check<T: Float>(layer: Layer, shape: TileShape) -> crate::Result<()> {
    let Layer { sources, targets, volume, groups, depth, group_outputs, seed: mut state, .. } =
        layer;
    let inputs = groups * depth;
    let outputs = groups * group_outputs;
    let exec = &ThreadPool::new(3)?;
    let pairs = random_pairs(layer, &mut state);
    let map = KernelMap::from_pairs(&pairs, volume, sources, targets, &Serial)?;
    let mut values = |len| -> Vec<T> {
        (0..len).map(|_| T::from_f64((next(&mut state) % 7) as f64 - 3.0)).collect()
    };
    let x = values(sources * inputs);
    let g = values(targets * outputs);
    let kernel = values(volume * depth * outputs);
    let bias = values(outputs);

    let mut y = vec![T::ZERO; g.len()];
    let mut dx = vec![T::ZERO; x.len()];
    let mut dw = vec![T::ZERO; kernel.len()];
    for ((&offset, &source), &target) in
        pairs.offsets.iter().zip(&pairs.sources).zip(&pairs.targets)
    {
        for column in 0..outputs {
            for row in 0..depth {
                let from = source as usize * inputs + column / group_outputs * depth + row;
                let to = target as usize * outputs + column;
                let weight = (offset as usize * depth + row) * outputs + column;
                y[to] += x[from] * kernel[weight];
                dx[from] += g[to] * kernel[weight];
                dw[weight] += x[from] * g[to];
            }
        }
    }

    let input = Rows::new(&x, sources, inputs)?;
    let gradient = Rows::new(&g, targets, outputs)?;
    let weights = Weights::grouped(&kernel, volume, inputs, outputs, groups)?;
    let run = |input, transpose, map: &KernelMap, epilogue| {
        let packed = PackedWeights::pack::<T>(weights, transpose, shape, exec)?;
        let mut out = vec![T::TOP; map.targets() * packed.outputs()];
        let rows = RowsMut::new(&mut out, map.targets(), packed.outputs())?;
        forward(input, &packed, map, epilogue, rows, exec).map(|()| out)
    };
    assert_eq!(run(input, false, &map, Epilogue::default())?, y);
    assert_eq!(run(gradient, true, &map.transposed(exec)?, Epilogue::default())?, dx);

    let fused = Epilogue { bias: Some(&bias), norm: None, residual: Some(gradient), relu: true };
    let sums = (0..y.len()).map(|at| y[at] + bias[at % outputs] + g[at]);
    let clamped: Vec<T> = sums.map(|sum| if sum < T::ZERO { T::ZERO } else { sum }).collect();
    assert_eq!(run(input, false, &map, fused)?, clamped);

    let unpacked = |input, transpose, map: &KernelMap, width| {
        let mut out = vec![T::TOP; map.targets() * width];
        let rows = RowsMut::new(&mut out, map.targets(), width)?;
        forward_unpacked(input, weights, transpose, map, Epilogue::default(), rows, exec)
            .map(|()| out)
    };
    assert_eq!(unpacked(input, false, &map, outputs)?, y);
    assert_eq!(unpacked(gradient, true, &map.transposed(exec)?, inputs)?, dx);

    let panels = Panels::new::<T>(shape, inputs, outputs, groups)?;
    let mut out = vec![T::TOP; dw.len()];
    with_panels(input, gradient, &map, &panels, None, &mut out, exec)?;
    assert_eq!(out, dw);
    Ok(())
}

fn check_int8(layer: Layer, shape: TileShape) -> crate::Result<()> {
    let Layer { sources, targets, volume, groups, group_outputs, seed: mut state, .. } = layer;
    let depth = layer.depth.next_multiple_of(4);
    let inputs = groups * depth;
    let outputs = groups * group_outputs;
    let exec = &ThreadPool::new(3)?;
    let pairs = random_pairs(layer, &mut state);
    let map = KernelMap::from_pairs(&pairs, volume, sources, targets, &Serial)?;
    // Half of all values are the extremes, at which a sum in 16 bits would saturate.
    let mut bytes = |len, extreme: i8| -> Vec<i8> {
        let draw = |bits: u64| if bits & 256 == 0 { extreme } else { bits as i8 };
        (0..len).map(|_| draw(next(&mut state))).collect()
    };
    let x: Vec<u8> =
        bytes(sources * inputs, 127).into_iter().map(|byte| byte as u8 & 127).collect();
    let kernel = bytes(volume * depth * outputs, -128);
    let added = bytes(targets * outputs, 0);

    let mut sums = vec![0; targets * outputs];
    for pair in 0..pairs.offsets.len() {
        let [offset, source, target] =
            [&pairs.offsets, &pairs.sources, &pairs.targets].map(|list| list[pair] as usize);
        for (column, row) in (0..outputs * depth).map(|at| (at / depth, at % depth)) {
            let input = x[source * inputs + column / group_outputs * depth + row];
            let weight = kernel[(offset * depth + row) * outputs + column];
            sums[target * outputs + column] += i32::from(input) * i32::from(weight);
        }
    }
    let weights = Weights::grouped(&kernel, volume, inputs, outputs, groups)?;
    let weights = Int8Weights::pack(weights, shape, exec)?;
    let input = Rows::new(&x, sources, inputs)?;

    let ones = vec![1.0; outputs];
    let zeros = vec![0.0; outputs];
    let mut floats = vec![0.5; sums.len()];
    let exact = Rescaling { scale: &ones, bias: &zeros, residual: None, relu: false };
    forward_int8(input, &weights, &map, exact, RowsMut::new(&mut floats, targets, outputs)?, exec)?;
    assert_eq!(floats, Vec::from_iter(sums.iter().map(|&sum| sum as f32)));

    let scale = Vec::from_iter((0..outputs).map(|channel| 1e-3 / (channel + 1) as f32));
    let steps = vec![0.25; outputs];
    let mut out = vec![-128i8; sums.len()];
    let residual = Some(Residual::Int8(Rows::new(&added, targets, outputs)?, &steps));
    let fused = Rescaling { scale: &scale, bias: &ones, residual, relu: volume % 2 == 0 };
    forward_int8(input, &weights, &map, fused, RowsMut::new(&mut out, targets, outputs)?, exec)?;
    let value =
        |at: usize| sums[at] as f32 * scale[at % outputs] + 1.0 + f32::from(added[at]) * 0.25;
    let lowest = if fused.relu { 0.0 } else { -127.0 };
    assert_eq!(
        out,
        Vec::from_iter(
            (0..out.len()).map(|at| value(at).round_ties_even().clamp(lowest, 127.0) as i8)
        )
    );
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_tile_shape_matches_a_naive_loop(layer in layers()) {
        for shape in [Sse2, Neon, Avx2, Avx512] {
            check::<f32>(layer, shape)?;
            check::<f64>(layer, shape)?;
        }
    }

    #[test]
    fn int8_sums_are_exact_on_every_instruction_set(layer in layers()) {
        for shape in [Sse2, Neon, Avx2, Avx512] {
            check_int8(layer, shape)?;
        }
    }
}

#[test]
fn many_tiles_and_partial_sums_match_a_naive_loop() -> crate::Result<()> {
    let rows = 60_000;
    let layer = Layer {
        sources: rows,
        targets: rows,
        volume: 3,
        groups: 1,
        depth: 5,
        group_outputs: 16,
        density: 60,
        seed: 7,
    };
    check::<f32>(layer, TileShape::native())
}

#[test]
pub(super) fn layers_deeper_than_a_cached_panel_match_a_naive_loop() -> crate::Result<()> {
    for (groups, depth, group_outputs) in [(1, 531, 9), (2, 277, 41), (3, 0, 5)] {
        let sources = 70;
        let targets = 103;
        let volume = 2;
        let density = 95;
        let seed = 3;
        let layer = Layer { sources, targets, volume, groups, depth, group_outputs, density, seed };
        for shape in [Sse2, Neon, Avx2, Avx512] {
            check::<f32>(layer, shape)?;
            check::<f64>(layer, shape)?;
            check_int8(layer, shape)?;
        }
    }
    Ok(())
}
