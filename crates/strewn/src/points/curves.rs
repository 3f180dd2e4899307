//! Places along space-filling curves through a grid of three axes.

use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor};
use crate::simd::vectorized;
use crate::{Index, Rows};

/// The cells that are coded side by side.
const BLOCK: usize = 32;

/// A curve, and whether it takes y for x and x for y.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Curve {
    /// Interleaved bits, with x's the highest.
    Z { swapped: bool },
    /// Hilbert's curve, as Skilling constructs it (2004).
    Hilbert { swapped: bool },
}

/// Writes `batch << 3 * depth | code` for each cell.
///
/// # Errors
/// If a cell is outside `0..1 << depth`, a batch number is negative, or a code would pass 63 bits.
pub fn curve_codes<I: Index>(
    cells: Rows<'_, I>,
    curve: Curve,
    depth: u32,
    batch: Option<&[i64]>,
    out: &mut [i64],
    exec: &dyn Executor,
) -> Result<()> {
    cells.expect_shape("the matrix of cells", out.len(), 3)?;
    ensure!(depth <= 21, Overflow, "a depth of {depth} needs more than 63 bits");
    let rows = out.len();
    let numbers = batch.map_or(out.len(), <[i64]>::len);
    ensure!(rows == numbers, Shape, "there are {rows} cells, but {numbers} batch numbers");
    let outside = |value: I, bits: u32| value.into() as u64 >> bits != 0;
    let chunks = Chunks::by_cost(rows, 4);
    exec::try_map(exec, chunks.count(), |chunk| {
        for row in chunks.range(chunk) {
            let cell = cells.row(row);
            let number = batch.map_or(0, |batch| batch[row]);
            let is_inside = !cell.iter().any(|&value| outside(value, depth));
            ensure!(
                is_inside,
                Argument,
                "cell {row} is {cell:?}, but a depth of {depth} holds 0..{}",
                1 << depth
            );
            ensure!(number >= 0, Argument, "batch[{row}] is {number}, but must not be negative");
            ensure!(
                number >> (63 - 3 * depth) == 0,
                Overflow,
                "batch number {number} at a depth of {depth} needs more than 63 bits"
            );
        }
        Ok(())
    })?;
    let (Curve::Z { swapped } | Curve::Hilbert { swapped }) = curve;
    let order = if swapped { [1, 0, 2] } else { [0, 1, 2] };
    exec::for_each_chunk_mut(exec, out, chunks.size(), |chunk, out| {
        for (first, out) in chunks.range(chunk).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
            let mut axes = [[0; BLOCK]; 3];
            for at in 0..out.len() {
                for (line, axis) in axes.iter_mut().zip(order) {
                    line[at] = cells.row(first + at)[axis].into() as u32;
                }
            }
            let codes = vectorized(
                #[inline(always)]
                || match curve {
                    Curve::Z { .. } => interleaved(axes),
                    Curve::Hilbert { .. } => hilbert(axes, depth),
                },
            );
            for (at, out) in out.iter_mut().enumerate() {
                *out = batch.map_or(0, |batch| batch[first + at]) << (3 * depth) | codes[at] as i64;
            }
        }
    });
    Ok(())
}

#[inline(always)]
fn interleaved(axes: [[u32; BLOCK]; 3]) -> [u64; BLOCK] {
    /// Each step moves the upper half of every run of bits, until two zeros follow each bit.
    const SPREADS: [(u32, u64); 5] = [
        (32, 0x001f_0000_0000_ffff),
        (16, 0x001f_0000_ff00_00ff),
        (8, 0x100f_00f0_0f00_f00f),
        (4, 0x10c3_0c30_c30c_30c3),
        (2, 0x1249_2492_4924_9249),
    ];
    let mut codes = [0; BLOCK];
    for line in axes {
        for (code, value) in codes.iter_mut().zip(line) {
            let spread = |bits: u64, (shift, mask): (u32, u64)| (bits | bits << shift) & mask;
            *code = *code << 1 | SPREADS.into_iter().fold(value.into(), spread);
        }
    }
    codes
}

/// From the highest bit down, each axis reflects x's lower bits or exchanges them with its own.
/// What is left is the Gray code of the place.
#[inline(always)]
fn hilbert([mut xs, mut ys, mut zs]: [[u32; BLOCK]; 3], depth: u32) -> [u64; BLOCK] {
    for bit in (1..depth).rev() {
        let lower = (1 << bit) - 1;
        let reflects = |value: u32| (value >> bit & 1).wrapping_neg() & lower;
        xs.iter_mut().for_each(|x| *x ^= reflects(*x));
        for line in [&mut ys, &mut zs] {
            for (x, own) in xs.iter_mut().zip(line) {
                let reflected = reflects(*own);
                let exchanged = (*x ^ *own) & (lower ^ reflected);
                (*x, *own) = (*x ^ reflected ^ exchanged, *own ^ exchanged);
            }
        }
    }
    let mut codes = interleaved([xs, ys, zs]);
    for shift in [1, 2, 4, 8, 16, 32] {
        codes.iter_mut().for_each(|code| *code ^= *code >> shift);
    }
    codes
}
