//! Sends the results of a minimum or maximum back to where they came from.

use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::gather::clear;
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::{Element, Float, Rows, RowsMut};

/// Writes each of `values` to the row of `out` that its argument names, in its own column, and
/// zero everywhere else. This is the gradient of a minimum or maximum over a
/// [`Partition`](super::Partition).
///
/// Both matrices are cut into `batches` equal runs of rows, and an argument counts from the start
/// of its run. One that names no row is skipped. If two name the same place, either value stays.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width, or `batches`
/// does not divide them.
pub fn place_at_arguments<T: Element<Wide: Float>>(
    values: Rows<'_, T>,
    arguments: Rows<'_, i64>,
    batches: usize,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let width = values.width();
    let rows = out.as_rows().rows();
    arguments.expect_shape("the arguments", values.rows(), width)?;
    out.as_rows().expect_shape("the output", rows, width)?;
    let divides = values.rows().is_multiple_of(batches) && rows.is_multiple_of(batches);
    ensure!(divides, Shape, "{batches} batches do not divide {} and {rows} rows", values.rows());
    let out = out.into_data();
    // Some 32-bit targets align `f64` less than its atomic counterpart.
    ensure!(out.as_ptr().addr().is_multiple_of(size_of::<T>()), Argument, "out is not aligned");
    clear(bytemuck::cast_slice_mut(out), exec);
    if out.is_empty() {
        return Ok(());
    }
    let groups = values.rows() / batches;
    let len = rows / batches;
    let out = SharedMut::new(out);
    let chunks = Chunks::by_cost(values.rows(), width);
    exec::for_each(exec, chunks.count(), &|chunk| {
        for row in chunks.range(chunk) {
            let first = if batches == 1 { 0 } else { row / groups * len };
            let pairs = values.row(row).iter().zip(arguments.row(row));
            for (column, (&value, &argument)) in pairs.enumerate() {
                if (argument as u64) < len as u64 {
                    let place = out.address((first + argument as usize) * width + column);
                    // SAFETY: the row is in its batch, `out` is aligned to its elements' size, and
                    // these tasks only store atomically.
                    unsafe { store(place, value) };
                }
            }
        }
    });
    Ok(())
}

/// A store that may meet another at the same place. It costs no more than a plain one.
///
/// # Safety
/// `place` must be valid, aligned to its size of 2, 4 or 8, and only accessed atomically.
#[inline(always)]
unsafe fn store<T: Element>(place: *mut T, value: T) {
    // SAFETY: the caller's promise.
    unsafe {
        match size_of::<T>() {
            2 => AtomicU16::from_ptr(place.cast()).store(bytemuck::cast(value), Relaxed),
            4 => AtomicU32::from_ptr(place.cast()).store(bytemuck::cast(value), Relaxed),
            _ => AtomicU64::from_ptr(place.cast()).store(bytemuck::cast(value), Relaxed),
        }
    }
}
