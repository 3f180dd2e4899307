//! Every tile shape against a naive loop. Values are small integers, so sums are exact.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::epilogue::Finish;
use super::forward::gather_gemm;
use super::weight_gradient::with_panels;
use super::{Epilogue, PackedWeights, Weights, forward};
use crate::coords::{KernelMap, Pairs};
use crate::exec::{Serial, ThreadPool};
use crate::gemm::Panels;
use crate::gemm::tests::Bytes;
use crate::simd::TileShape::{self, Avx2, Avx512, Neon, Sse2};
use crate::{Float, Rows, RowsMut};

#[derive(Debug, Clone, Copy)]
struct Layer {
    sources: usize,
    targets: usize,
    volume: usize,
    groups: usize,
    depth: usize,
    group_outputs: usize,
    /// The chance in percent that a target has a pair at an offset.
    density: u64,
    seed: u64,
}

fn layers() -> impl Strategy<Value = Layer> {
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

fn next(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    *state >> 33
}

/// At each offset, some targets read their own number moved by a random amount.
fn random_pairs(layer: Layer, state: &mut u64) -> Pairs {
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
    let (inputs, outputs, exec) = (groups * depth, groups * group_outputs, &ThreadPool::new(3)?);
    let pairs = random_pairs(layer, &mut state);
    let map = KernelMap::from_pairs(&pairs, volume, sources, targets, &Serial)?;
    let mut values = |len| -> Vec<T> {
        (0..len).map(|_| T::from_f64((next(&mut state) % 7) as f64 - 3.0)).collect()
    };
    let (x, g) = (values(sources * inputs), values(targets * outputs));
    let (kernel, bias) = (values(volume * depth * outputs), values(outputs));

    let (mut y, mut dx) = (vec![T::ZERO; g.len()], vec![T::ZERO; x.len()]);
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

    let (input, gradient) = (Rows::new(&x, sources, inputs)?, Rows::new(&g, targets, outputs)?);
    let weights = Weights::grouped(&kernel, volume, inputs, outputs, groups)?;
    let run = |input, transpose, map: &KernelMap, epilogue| {
        let packed = PackedWeights::pack::<T>(weights, transpose, shape, exec)?;
        let mut out = vec![T::TOP; map.targets() * packed.outputs()];
        let rows = RowsMut::new(&mut out, map.targets(), packed.outputs())?;
        forward(input, &packed, map, epilogue, rows, exec).map(|()| out)
    };
    assert_eq!(run(input, false, &map, Epilogue::default())?, y);
    assert_eq!(run(gradient, true, &map.transposed(exec)?, Epilogue::default())?, dx);

    let fused = Epilogue { bias: Some(&bias), residual: Some(gradient), relu: true };
    let sums = (0..y.len()).map(|at| y[at] + bias[at % outputs] + g[at]);
    let clamped: Vec<T> = sums.map(|sum| if sum < T::ZERO { T::ZERO } else { sum }).collect();
    assert_eq!(run(input, false, &map, fused)?, clamped);

    let (panels, mut out) =
        (Panels::new::<T>(shape, inputs, outputs, groups)?, vec![T::TOP; dw.len()]);
    with_panels(input, gradient, &map, &panels, &mut out, exec)?;
    assert_eq!(out, dw);
    Ok(())
}

/// Stores each sum in another type, marked with its row and channel.
struct Marked;

fn marked(sum: i32, row: usize, channel: usize) -> [i32; 3] {
    [sum, row as i32, channel as i32]
}

impl Finish<i32> for Marked {
    type Value = [i32; 3];

    fn is_identity(&self) -> bool {
        false
    }

    fn apply(&self, sums: Option<&[i32]>, row: usize, channel: usize, out: &mut [[i32; 3]]) {
        for ((out, &sum), channel) in out.iter_mut().zip(sums.unwrap()).zip(channel..) {
            *out = marked(sum, row, channel);
        }
    }
}

fn check_bytes(layer: Layer, transpose: bool) -> crate::Result<()> {
    let Layer { sources, targets, volume, groups, depth, group_outputs, seed: mut state, .. } =
        layer;
    let (inputs, outputs, exec) = (groups * depth, groups * group_outputs, &ThreadPool::new(3)?);
    let pairs = random_pairs(layer, &mut state);
    let map = KernelMap::from_pairs(&pairs, volume, sources, targets, &Serial)?;
    let x: Vec<u8> = (0..sources * inputs).map(|_| next(&mut state) as u8).collect();
    let kernel: Vec<i8> = (0..volume * depth * outputs).map(|_| next(&mut state) as i8).collect();
    let bias: Vec<i32> = (0..outputs).map(|_| next(&mut state) as i32 % 999).collect();

    let start = |at: usize| marked(bias[at % outputs], at / outputs, at % outputs);
    let mut expected: Vec<_> = (0..targets * outputs).map(start).collect();
    for pair in 0..pairs.offsets.len() {
        let [offset, source, target] =
            [&pairs.offsets, &pairs.sources, &pairs.targets].map(|list| list[pair] as usize);
        for (column, row) in (0..outputs * depth).map(|at| (at / depth, at % depth)) {
            let channel = column / group_outputs * depth + row;
            let weight = match transpose {
                true => (offset * group_outputs + column % group_outputs) * inputs + channel,
                false => (offset * depth + row) * outputs + column,
            };
            expected[target * outputs + column][0] +=
                i32::from(x[source * inputs + channel]) * i32::from(kernel[weight]);
        }
    }

    let (from, to) = if transpose { (outputs, inputs) } else { (inputs, outputs) };
    let weights = Weights::grouped(&kernel, volume, from, to, groups)?;
    let packed = PackedWeights::pack::<Bytes>(weights, transpose, Sse2, exec)?;
    let mut out = vec![[-1; 3]; expected.len()];
    let (input, rows) =
        (Rows::new(&x, sources, inputs)?, RowsMut::new(&mut out, targets, outputs)?);
    gather_gemm::<Bytes, _>(input, &packed, &map, Some(&bias), Marked, rows, exec)?;
    assert_eq!(out, expected);
    Ok(())
}

#[test]
fn the_same_loop_serves_a_precision_of_three_types() -> crate::Result<()> {
    for (groups, depth, group_outputs) in
        [(1, 8, 8), (1, 3, 21), (3, 7, 5), (1, 2101, 4), (2, 0, 3)]
    {
        let (sources, targets, volume, density, seed) = (290, 301, 2, 70, 5);
        let layer = Layer { sources, targets, volume, groups, depth, group_outputs, density, seed };
        check_bytes(layer, false)?;
        check_bytes(layer, true)?;
    }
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
fn layers_deeper_than_a_cached_panel_match_a_naive_loop() -> crate::Result<()> {
    for (groups, depth, group_outputs) in [(1, 531, 9), (2, 277, 41), (3, 0, 5)] {
        let (sources, targets, volume, density, seed) = (70, 103, 2, 95, 3);
        let layer = Layer { sources, targets, volume, groups, depth, group_outputs, density, seed };
        for shape in [Sse2, Neon, Avx2, Avx512] {
            check::<f32>(layer, shape)?;
            check::<f64>(layer, shape)?;
        }
    }
    Ok(())
}
