//! Times a 3x3x3 layer with cached maps, as a share of a bare multiply-add loop.
//!
//! `cargo bench --bench convolution -- [SCAN.bin VOXEL_SIZE [WIDTH...]]`, where the scan holds
//! float32 x, y, z and one more value for each point. Without one, it generates a wavy surface.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use strewn::conv::{self, Epilogue, PackedWeights, Weights};
use strewn::coords::{CoordinateMap, KernelMap, Region};
use strewn::exec::{Executor, ThreadPool};
use strewn::simd::multiply_add_loop;
use strewn::{Rows, RowsMut, memory};

/// The best time of a burst of calls, which other tenants of a machine disturb least.
fn seconds<R>(mut work: impl FnMut() -> R) -> f64 {
    let mut times = Vec::new();
    let start = Instant::now();
    while times.len() < 5 || start.elapsed().as_secs_f64() < 0.3 {
        let call = Instant::now();
        black_box(work());
        times.push(call.elapsed().as_secs_f64());
    }
    times.into_iter().fold(f64::INFINITY, f64::min)
}

fn voxels(arguments: &[String]) -> Result<Vec<[i32; 4]>, Box<dyn Error>> {
    let [path, size, ..] = arguments else {
        let height =
            |x: i32, y: i32| (20.0 * (x as f32 / 25.0).sin() * (y as f32 / 30.0).cos()) as i32;
        return Ok((0..100_000).map(|n| [0, n / 316, n % 316, height(n / 316, n % 316)]).collect());
    };
    let bytes = std::fs::read(path)?;
    let size = size.parse::<f32>()?;
    let cell = |value: [u8; 4]| (f32::from_le_bytes(value) / size).floor() as i32;
    let points = bytes.as_chunks::<4>().0.as_chunks::<4>().0;
    Ok(points.iter().map(|&[x, y, z, _]| [0, cell(x), cell(y), cell(z)]).collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let widths: Vec<usize> =
        arguments.iter().skip(2).map(|w| w.parse()).collect::<Result<_, _>>()?;
    let widths = if widths.is_empty() { vec![3, 16, 20, 32, 64, 100, 128, 256] } else { widths };
    let exec = &ThreadPool::new(std::thread::available_parallelism()?.get())?;
    let mut points = voxels(&arguments)?;
    let region = Region::cube(&[3; 3], &[1; 3])?;
    for order in ["file order", "shuffled"] {
        let coordinates = Rows::new(points.as_flattened(), points.len(), 4)?;
        let insert = || CoordinateMap::insert(coordinates, &[1; 3], exec);
        let voxels = insert()?.map;
        let search = || KernelMap::between(&voxels, &voxels, &region, exec);
        let map = search()?;
        let rows = voxels.len();
        let inserting = 1e3 * seconds(insert);
        let searching = 1e3 * seconds(search);
        println!(
            "{order}: {rows} voxels, {} pairs; insert {inserting:.2} ms, kernel map {searching:.2} ms",
            map.pair_count()
        );
        for &width in &widths {
            time_layer(&map, width, exec)?;
        }
        points.sort_by_cached_key(|point| {
            point.iter().fold(0u64, |hash, &v| {
                (hash ^ v as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
            })
        });
    }
    Ok(())
}

/// Random-looking values that start on a cache line, as PyTorch's do.
fn values(len: usize) -> strewn::Result<&'static mut [f32]> {
    let storage = memory::zeros::<f32>(len + 16)?.leak();
    let skipped = storage.as_ptr().align_offset(64);
    let values = &mut storage[skipped..][..len];
    values.iter_mut().enumerate().for_each(|(at, value)| *value = (at % 97) as f32 / 97.0 - 0.5);
    Ok(values)
}

fn time_layer(map: &KernelMap, width: usize, exec: &dyn Executor) -> strewn::Result<()> {
    let rows = map.targets();
    let flops = 2.0 * (map.pair_count() * width * width) as f64;
    let input = Rows::new(values(rows * width)?, rows, width)?;
    let out = values(rows * width)?;
    let kernel = values(27 * width * width)?;
    let peak = multiply_add_loop(exec) as f64 / seconds(|| multiply_add_loop(exec));
    let forward = seconds(|| {
        let weights = PackedWeights::new(Weights::new(kernel, 27, width, width)?, exec)?;
        conv::forward(
            input,
            &weights,
            map,
            Epilogue::default(),
            RowsMut::new(out, rows, width)?,
            exec,
        )
    });
    let gradient = Rows::new(out, rows, width)?;
    let backward = seconds(|| conv::weight_gradient(input, gradient, map, 1, kernel, exec));
    let report = |time: f64| format!("{:7.2} ms {:3.0}%", 1e3 * time, 100.0 * flops / time / peak);
    let forward = report(forward);
    let backward = report(backward);
    let peak = peak / 1e9;
    println!(
        "{width:5} channels: forward {forward}, weight gradient {backward} of {peak:.0} GFLOP/s"
    );
    Ok(())
}
