//! Dot products of the two rows at the ends of each edge.

use super::Keys;
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor};
use crate::simd::{prefetch_row, vectorized};
use crate::{Float, Rows, RowsMut};

/// How many edges ahead rows are prefetched.
const LOOKAHEAD: usize = 8;

/// Cuts the columns into as many equal runs as `out` is wide, and writes for each edge and run the
/// dot product of its row of `left` and its row of `right`. This is the gradient of
/// [`reduce_weighted`](super::reduce_weighted) in its weights.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn edge_products<T: Float>(
    left: Rows<'_, T>,
    left_keys: &Keys,
    right: Rows<'_, T>,
    right_keys: &Keys,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let width = left.width();
    let runs = out.as_rows().width();
    left.expect_shape("the source", left_keys.groups(), width)?;
    right.expect_shape("the gradient", right_keys.groups(), width)?;
    out.as_rows().expect_shape("the output", left_keys.rows(), runs)?;
    out.as_rows().expect_shape("the output", right_keys.rows(), runs)?;
    ensure!(width.is_multiple_of(runs), Shape, "{runs} runs do not divide {width} columns");
    if width == 0 {
        out.into_data().fill(T::ZERO);
        return Ok(());
    }
    let from = left_keys.flat(exec)?;
    let to = right_keys.flat(exec)?;
    let chunks = Chunks::by_cost(from.len(), width / 4);
    let span = width / runs;
    exec::for_each_chunk_mut(exec, out.into_data(), chunks.size() * runs, |chunk, out| {
        vectorized(
            #[inline(always)]
            || {
                for (edge, out) in chunks.range(chunk).zip(out.chunks_exact_mut(runs)) {
                    let coming = (edge + LOOKAHEAD).min(from.len() - 1);
                    prefetch_row(left.row(from[coming] as usize).as_ptr(), width);
                    prefetch_row(right.row(to[coming] as usize).as_ptr(), width);
                    let a = left.row(from[edge] as usize);
                    let b = right.row(to[edge] as usize);
                    if span == 1 {
                        out.iter_mut()
                            .zip(a.iter().zip(b))
                            .for_each(|(out, (a, b))| *out = *a * *b);
                        continue;
                    }
                    for (run, out) in out.iter_mut().enumerate() {
                        *out = dot(&a[run * span..][..span], &b[run * span..][..span]);
                    }
                }
            },
        );
    });
    Ok(())
}

#[inline(always)]
fn dot<T: Float>(a: &[T], b: &[T]) -> T {
    let (a, a_rest) = a.as_chunks::<8>();
    let (b, b_rest) = b.as_chunks::<8>();
    let mut sums = [T::ZERO; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let half: [T; 4] = std::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
    let whole = (half[0] + half[2]) + (half[1] + half[3]);
    a_rest.iter().zip(b_rest).fold(whole, |sum, (a, b)| sum + *a * *b)
}
