//! Integer coordinates, and the plans that relate one set of them to another.
//!
//! A coordinate is a batch number followed by one `i32` for each of up to [`MAX_DIMENSION`] axes.
//! Nothing here hashes: maps keep their rows' sorted order, and look-ups merge sorted keys.

mod bounded;
mod field;
mod height;
mod interpolation;
mod kernel_map;
mod key;
mod map;
mod region;
mod resample;
mod search;
mod sort;
mod tables;
mod tile;
mod voxelize;

pub use field::{quantize, voxel_indices};
pub use height::height_above_lowest;
pub use interpolation::{Interpolation, splat_sites};
pub use kernel_map::{KernelMap, Pairs};
pub use map::{CoordinateMap, Insertion};
pub use region::{MAX_KERNEL_VOLUME, Region};
pub(crate) use tile::MAX_TILE_ROWS;
pub use voxelize::{VoxelGenerator, Voxels};

use crate::error::{Result, ensure};

/// The most axes that a coordinate may have, beside its batch number.
pub const MAX_DIMENSION: usize = 8;

/// Calls an `#[inline(always)]` closure with `width`, as a constant if it is three or four, so that
/// its loops over columns unroll.
#[inline(always)]
fn with_width<R>(width: usize, mut work: impl FnMut(usize) -> R) -> R {
    match width {
        3 => work(3),
        4 => work(4),
        _ => work(width),
    }
}

fn check_dimension(dimension: usize) -> Result<()> {
    ensure!(
        (1..=MAX_DIMENSION).contains(&dimension),
        Shape,
        "the dimension is {dimension}, but must be from 1 to {MAX_DIMENSION} \
         (coordinates have one more column, for the batch)"
    );
    Ok(())
}

fn check_per_axis(name: &str, values: &[i32], dimension: usize, least: i32) -> Result<()> {
    ensure!(
        values.len() == dimension,
        Shape,
        "the {name} {values:?} has {} axes, but the dimension is {dimension}",
        values.len()
    );
    ensure!(
        values.iter().all(|&value| value >= least),
        Argument,
        "the {name} is {values:?}, but must be at least {least} on every axis"
    );
    Ok(())
}
