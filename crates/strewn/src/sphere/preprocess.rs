//! Sorts psi's entries by basis function, and finds the runs of equal row.

use super::PsiIndices;
use crate::error::ensure;
use crate::exec::{self, Chunks, Executor};
use crate::segment::{group, select};
use crate::{Element, Result, memory};

/// Sorting counts the entries of every function, so their number must be within reason.
const MAX_FUNCTIONS: usize = 1 << 24;

/// Sorts the entries of a psi with `size` functions and `latitudes` rows by function, stably and in
/// place. Returns where each run of equal function and row starts, and then the number of entries.
///
/// # Errors
/// Leaving the arrays untouched: [`Error::Shape`](crate::Error::Shape) if their lengths differ,
/// [`Error::Index`](crate::Error::Index) for an index out of range, and
/// [`Error::Argument`](crate::Error::Argument) for more runs than `size` times `latitudes`.
pub fn preprocess_psi<T: Element>(
    size: usize,
    latitudes: usize,
    [functions, rows, columns]: [&mut [i64]; 3],
    values: &mut [T],
    exec: &dyn Executor,
) -> Result<Vec<i64>> {
    let entries = functions.len();
    let found = values.len();
    ensure!(found == entries, Shape, "val has {found} entries, but ker_idx {entries}");
    let (order, runs) =
        order_and_runs(size, latitudes, PsiIndices { functions, rows, columns }, exec)?;
    if let Some(order) = order {
        // Allocated first, so that nothing can fail between one array and the next.
        let mut spare = memory::zeros::<i64>(entries)?;
        for indices in [functions, rows, columns] {
            permute(indices, &order, &mut spare, exec);
        }
        permute(values, &order, bytemuck::cast_slice_mut(&mut spare), exec);
    }
    Ok(runs)
}

/// The sorted order, unless the entries are in it already, and the offsets of its runs.
fn order_and_runs(
    size: usize,
    latitudes: usize,
    indices: PsiIndices<'_>,
    exec: &dyn Executor,
) -> Result<(Option<Vec<u32>>, Vec<i64>)> {
    ensure!(size <= MAX_FUNCTIONS, Overflow, "K is {size}, more than the limit of {MAX_FUNCTIONS}");
    indices.check([size, latitudes, i64::MAX as usize], exec)?;
    let PsiIndices { functions, rows, .. } = indices;
    let entries = indices.functions.len();
    // SAFETY: the keys are read from a slice.
    let sort =
        || unsafe { group(exec, entries, size, |at| functions[at] as usize, |at| at as u32) };
    let order = if functions.is_sorted() { None } else { Some(sort()?.1) };
    let run_of = |position: usize| {
        let entry = order.as_ref().map_or(position, |order| order[position] as usize);
        (functions[entry], rows[entry])
    };
    let starts = select(exec, entries, |at| at == 0 || run_of(at) != run_of(at - 1))?;
    ensure!(
        starts.len() <= size.saturating_mul(latitudes),
        Argument,
        "psi has {} runs of equal row, but K * Ho is {size} * {latitudes}: \
         the entries of a row must be adjacent within each basis function",
        starts.len()
    );
    let offset = |run: usize| starts.get(run).map_or(entries as i64, |&start| start.into());
    let runs = exec::fill_with(exec, starts.len() + 1, offset)?;
    Ok((order, runs))
}

fn permute<T: Element>(values: &mut [T], order: &[u32], spare: &mut [T], exec: &dyn Executor) {
    let spare = &mut spare[..values.len()];
    exec::for_each_chunk_mut(exec, spare, Chunks::GRAIN, |chunk, part| {
        let order = &order[chunk * Chunks::GRAIN..];
        part.iter_mut().zip(order).for_each(|(slot, &from)| *slot = values[from as usize]);
    });
    exec::for_each_chunk_mut(exec, values, Chunks::GRAIN, |chunk, part| {
        part.copy_from_slice(&spare[chunk * Chunks::GRAIN..][..part.len()]);
    });
}
