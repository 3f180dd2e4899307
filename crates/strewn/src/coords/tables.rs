//! Parallel builders for the integer tables that maps are made of.

use super::with_width;
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::segment::Distinct;
use crate::{Result, Rows};

/// For each of `len` rows its position in `rows`, or zero if it is not there.
pub(super) fn positions_of(rows: &Distinct, len: usize, exec: &dyn Executor) -> Result<Vec<u32>> {
    let mut positions = exec::zeros(exec, len)?;
    let slots = SharedMut::new(&mut positions);
    let chunks = Chunks::by_cost(rows.len(), 1);
    exec::for_each(exec, chunks.count(), &|chunk| {
        // SAFETY: the rows are distinct.
        chunks.range(chunk).for_each(|at| unsafe { slots.set(rows[at] as usize, at as u32) });
    });
    Ok(positions)
}

/// The rows `number(0)` to `number(count - 1)` of `from`.
pub(super) fn take_rows(
    from: Rows<'_, i32>,
    count: usize,
    number: impl Fn(usize) -> u32 + Sync,
    exec: &dyn Executor,
) -> Result<Vec<i32>> {
    build_rows(
        exec,
        count,
        from.width(),
        #[inline(always)]
        |at, row| {
            row.copy_from_slice(&from.row(number(at) as usize)[..row.len()]);
            Ok(())
        },
    )
}

/// A matrix whose rows `fill(row number, row)` writes. Inlined, that may know the row's length.
pub(super) fn build_rows(
    exec: &dyn Executor,
    rows: usize,
    width: usize,
    fill: impl Fn(usize, &mut [i32]) -> Result<()> + Sync,
) -> Result<Vec<i32>> {
    let mut values = exec::zeros(exec, rows.saturating_mul(width))?;
    let slots = SharedMut::new(&mut values);
    let chunks = Chunks::by_cost(rows, width);
    exec::try_map(exec, chunks.count(), |chunk| {
        with_width(
            width,
            #[inline(always)]
            |width| {
                for row in chunks.range(chunk) {
                    // SAFETY: a row belongs to one chunk.
                    fill(row, unsafe { slots.part(row * width, width) })?;
                }
                Ok(())
            },
        )
    })?;
    Ok(values)
}
