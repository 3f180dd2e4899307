//! Fits a sparse convolution to a known one by gradient descent, from Rust alone.

use strewn::conv::{self, Epilogue, PackedWeights, Weights};
use strewn::coords::{CoordinateMap, KernelMap, Region};
use strewn::exec::ThreadPool;
use strewn::{Rows, RowsMut, norm};

const INPUTS: usize = 4;
const OUTPUTS: usize = 8;

/// Repeatable values between -1 and 1.
fn noise(len: usize, mut state: u64) -> Vec<f32> {
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..len).map(|_| next()).collect()
}

fn main() -> strewn::Result<()> {
    let exec = &ThreadPool::new(std::thread::available_parallelism().map_or(1, usize::from))?;

    // The plans, built once: the shell of a ball, and each voxel's neighbours.
    let cube = (0..64 * 64 * 64).map(|n| [0, n % 64 - 32, n / 64 % 64 - 32, n / 4096 - 32]);
    let shell: Vec<_> = cube.filter(|[_, x, y, z]| (x * x + y * y + z * z) / 100 == 9).collect();
    let coordinates = Rows::new(shell.as_flattened(), shell.len(), 4)?;
    let voxels = CoordinateMap::insert(coordinates, &[1; 3], exec)?.map;
    let map = KernelMap::between(&voxels, &voxels, &Region::cube(&[3; 3], &[1; 3])?, exec)?;
    let back = map.transposed(exec)?;
    let rows = voxels.len();
    println!("{rows} voxels, {} pairs", map.pair_count());

    let features = noise(rows * INPUTS, 1);
    let input = Rows::new(&features, rows, INPUTS)?;
    let layer = |kernel: &[f32], bias: &[f32]| {
        let weights = PackedWeights::new(Weights::new(kernel, 27, INPUTS, OUTPUTS)?, exec)?;
        let mut out = vec![0.0; rows * OUTPUTS];
        let epilogue = Epilogue { bias: Some(bias), ..Epilogue::default() };
        conv::forward(
            input,
            &weights,
            &map,
            epilogue,
            RowsMut::new(&mut out, rows, OUTPUTS)?,
            exec,
        )?;
        strewn::Result::Ok(out)
    };
    let target = layer(&noise(27 * INPUTS * OUTPUTS, 2), &noise(OUTPUTS, 3))?;

    let mut kernel = vec![0.0; 27 * INPUTS * OUTPUTS];
    let mut bias = vec![0.0; OUTPUTS];
    let mut of_kernel = kernel.clone();
    let mut of_input = features.clone();
    for step in 0..=40 {
        let error: Vec<f32> =
            layer(&kernel, &bias)?.iter().zip(&target).map(|(a, b)| a - b).collect();
        let gradient = Rows::new(&error, rows, OUTPUTS)?;
        let transposed =
            PackedWeights::transposed(Weights::new(&kernel, 27, INPUTS, OUTPUTS)?, exec)?;
        let out = RowsMut::new(&mut of_input, rows, INPUTS)?;
        conv::forward(gradient, &transposed, &back, Epilogue::default(), out, exec)?;
        conv::weight_gradient(input, gradient, &map, 1, &mut of_kernel, exec)?;
        let of_bias = norm::column_sums(gradient, exec)?;

        let rate = 1.5 / rows as f32;
        kernel.iter_mut().zip(&of_kernel).for_each(|(weight, slope)| *weight -= rate * slope);
        bias.iter_mut().zip(of_bias).for_each(|(shift, slope)| *shift -= rate * slope as f32);
        if step % 10 == 0 {
            let size = |values: &[f32]| values.iter().map(|v| v * v).sum::<f32>() / rows as f32;
            let loss = size(&error);
            let slope = size(&of_input);
            println!("step {step:2}: loss {loss:.2e}, squared input gradient {slope:.2e}");
        }
    }
    Ok(())
}
