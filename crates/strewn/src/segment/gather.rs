//! Copies each group's row to the rows that belong to it.

use bytemuck::Pod;

use super::Keys;
use crate::exec::{self, Chunks, Executor};
use crate::simd::prefetch_row;
use crate::{Result, Rows, RowsMut};

/// How many rows ahead the source is prefetched.
const LOOKAHEAD: usize = 12;

/// Writes `out[i] = source[key of i]`: the transpose of a sum by [`scatter`](super::scatter).
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn gather<T: Pod>(
    source: Rows<'_, T>,
    keys: &Keys,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    source.expect_shape("the source", keys.groups(), source.width())?;
    out.as_rows().expect_shape("the output", keys.rows(), source.width())?;
    let bytes = source.width() * size_of::<T>();
    if bytes > 0 && keys.rows() > 0 {
        let (from, to) =
            (bytemuck::cast_slice(source.data()), bytemuck::cast_slice_mut(out.into_data()));
        gather_bytes(from, bytes, keys, to, exec);
    }
    Ok(())
}

fn gather_bytes(source: &[u8], bytes: usize, keys: &Keys, out: &mut [u8], exec: &dyn Executor) {
    let chunks = Chunks::by_cost(keys.rows(), bytes / 16);
    exec::for_each_chunk_mut(exec, out, chunks.size() * bytes, |chunk, out| {
        let rows = chunks.range(chunk);
        keys.visit(rows.clone(), |row, keys, first_group| {
            let (from, to) =
                (&source[first_group * bytes..], &mut out[(row - rows.start) * bytes..]);
            // A constant size turns each copy into a move or two.
            match bytes {
                2 => copy_rows(from, 2, keys, to),
                4 => copy_rows(from, 4, keys, to),
                8 => copy_rows(from, 8, keys, to),
                12 => copy_rows(from, 12, keys, to),
                16 => copy_rows(from, 16, keys, to),
                32 => copy_rows(from, 32, keys, to),
                _ => copy_rows(from, bytes, keys, to),
            }
        });
    });
}

#[inline(always)]
fn copy_rows(source: &[u8], bytes: usize, keys: &[u32], out: &mut [u8]) {
    for (at, (row, &key)) in out.chunks_exact_mut(bytes).zip(keys).enumerate() {
        if let Some(&coming) = keys.get(at + LOOKAHEAD).filter(|_| bytes > 32) {
            prefetch_row(source.as_ptr().wrapping_add(coming as usize * bytes), bytes.min(512));
        }
        row.copy_from_slice(&source[key as usize * bytes..][..bytes]);
    }
}
