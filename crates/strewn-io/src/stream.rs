//! Parallel encoding that holds only a few blocks of a file at a time.

use std::ops::Range;

use strewn::exec::{Executor, try_map};

use crate::error::Result;

/// Encodes `rows` in blocks of `block`, several at once, and hands the results over in order.
pub(crate) fn stream<T: Send>(
    rows: usize,
    block: usize,
    exec: &dyn Executor,
    encode: impl Fn(Range<usize>) -> Result<T> + Sync,
    mut emit: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let wave = block * 4 * exec.threads().max(1);
    for first in (0..rows).step_by(wave) {
        let blocks = wave.min(rows - first).div_ceil(block);
        let range = |number: usize| first + number * block..rows.min(first + (number + 1) * block);
        try_map(exec, blocks, |number| encode(range(number)))?
            .into_iter()
            .try_for_each(&mut emit)?;
    }
    Ok(())
}
