//! Softmax, log-sum-exp and squared deviations over groups, with no temporary of the input's size.

use std::ops::Range;

use super::gather::copy_keyed_rows;
use super::reducer::Add;
use super::scatter::Strategy;
use super::terms::Centred;
use super::{Keys, Output, Reduction};
use crate::exec::{self, Chunks, Executor};
use crate::memory::Aligned;
use crate::simd::{prefetch_row, vectorized};
use crate::{DType, Float, Result, Rows, RowsMut, simd};

/// Writes `exp(x)` over the sum of its group's, for each value `x` of `source`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn softmax<T: Float>(
    source: Rows<'_, T>,
    keys: &Keys,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let groups = Groups::new(source, keys, exec)?;
    let (peaks, sums) = groups.exponential_sums(T::ZERO)?;
    groups.map_rows(
        [&peaks[..], &sums[..]],
        out,
        #[inline(always)]
        |value, peak, sum| exp(value - peak) / sum,
    )
}

/// Writes the logarithm of [`softmax`], with `epsilon` added to each sum of `exp(x - maximum)`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn log_softmax<T: Float>(
    source: Rows<'_, T>,
    keys: &Keys,
    epsilon: T,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let groups = Groups::new(source, keys, exec)?;
    let (peaks, sums) = groups.exponential_sums(T::ZERO)?;
    let logarithms = exec::fill_with(exec, sums.len(), |at| ln(sums[at] + epsilon))?;
    groups.map_rows(
        [&peaks[..], &logarithms[..]],
        out,
        #[inline(always)]
        |value, peak, logarithm| value - peak - logarithm,
    )
}

/// Writes `ln(sum of exp(x))` for each group, with `epsilon` as in [`log_softmax`]. An empty group
/// gives zero.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn log_sum_exp<T: Float>(
    source: Rows<'_, T>,
    keys: &Keys,
    epsilon: T,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    out.as_rows().expect_shape("the output", keys.groups(), source.width())?;
    let (peaks, sums) = Groups::new(source, keys, exec)?.exponential_sums(T::BOTTOM)?;
    exec::for_each_chunk_mut(exec, out.into_data(), Chunks::GRAIN, |chunk, out| {
        for (out, at) in out.iter_mut().zip(chunk * Chunks::GRAIN..) {
            // Otherwise the group is empty, or its maximum is not finite and is the answer.
            let is_ordinary = sums[at] > T::ZERO;
            *out = if is_ordinary { ln(sums[at] + epsilon) + peaks[at] } else { peaks[at] };
        }
    });
    Ok(())
}

/// Writes each group's sum of squared distances from its mean: exactly zero if it is constant.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn squared_deviations<T: Float>(
    source: Rows<'_, T>,
    keys: &Keys,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let groups = Groups::new(source, keys, exec)?;
    let mut means = groups.table()?;
    groups.strategy.reduce(source, Reduction::Mean, groups.output(&mut means)?, exec)?;
    // The mean of what is left is the rounding error of the first mean.
    let mut errors = groups.table()?;
    groups.sum_centred(&means, Reduction::Mean, groups.output(&mut errors)?, |rest| rest)?;
    let means = exec::fill_with(exec, means.len(), |at| means[at] + errors[at])?;
    groups.sum_centred(&means, Reduction::Sum, Output::new(out), |rest| rest * rest)
}

/// Keyed rows, routed once for several passes.
struct Groups<'a, T> {
    source: Rows<'a, T>,
    keys: &'a Keys,
    strategy: Strategy<'a>,
    exec: &'a dyn Executor,
}

impl<'a, T: Float> Groups<'a, T> {
    fn new(source: Rows<'a, T>, keys: &'a Keys, exec: &'a dyn Executor) -> Result<Self> {
        source.expect_shape("the source", keys.rows(), source.width())?;
        Ok(Self {
            source,
            keys,
            strategy: Strategy::choose(keys, source.width(), size_of::<T>(), exec)?,
            exec,
        })
    }

    /// A row for each group.
    fn table(&self) -> Result<Aligned<T>> {
        Aligned::zeros(self.keys.groups(), self.source.width())
    }

    fn output<'b>(&self, table: &'b mut [T]) -> Result<Output<'b, T>> {
        RowsMut::new(table, self.keys.groups(), self.source.width()).map(Output::new)
    }

    fn sum_centred(
        &self,
        centres: &[T],
        reduction: Reduction,
        output: Output<'_, T>,
        function: impl Fn(T) -> T + Copy + Sync,
    ) -> Result<()> {
        let centres = Rows::new(centres, self.keys.groups(), self.source.width())?;
        let term = Centred { source: self.source, centres, function };
        let writer = &mut self.strategy.writer(self.source, reduction, output)?;
        self.strategy.run::<T, Add>(term, writer, self.exec)
    }

    /// Each group's maximum, which is `unbounded` if all its values are negative infinity, and its
    /// sum of `exp(x - maximum)`.
    fn exponential_sums(&self, unbounded: T) -> Result<(Aligned<T>, Aligned<T>)> {
        let mut peaks = self.table()?;
        let mut sums = self.table()?;
        let output = Output { unbounded, ..self.output(&mut peaks)? };
        self.strategy.reduce(self.source, Reduction::Max, output, self.exec)?;
        self.sum_centred(
            &peaks,
            Reduction::Sum,
            self.output(&mut sums)?,
            #[inline(always)]
            |rest| exp(rest),
        )?;
        Ok((peaks, sums))
    }

    /// Writes `function` of each value and its group's values in two tables.
    fn map_rows(
        &self,
        tables: [&[T]; 2],
        out: RowsMut<'_, T>,
        function: impl Fn(T, T, T) -> T + Copy + Sync,
    ) -> Result<()> {
        let source = self.source;
        let keys = self.keys;
        let width = self.source.width();
        out.as_rows().expect_shape("the output", keys.rows(), width)?;
        let chunks = Chunks::by_cost(keys.rows(), width);
        exec::for_each_chunk_mut(
            self.exec,
            out.into_data(),
            chunks.size() * width,
            |chunk, out| {
                let rows = chunks.range(chunk);
                let values = &source.data()[rows.start * width..rows.end * width];
                if width < BLOCK {
                    return map_narrow(values, width, keys, rows, tables, out, function);
                }
                keys.visit(rows.clone(), |row, keys, first_group| {
                    let first = (row - rows.start) * width;
                    let tables = tables.map(|t| &t[first_group * width..]);
                    let values = &values[first..];
                    let out = &mut out[first..];
                    vectorized(
                        #[inline(always)]
                        move || map_wide(values, width, keys, tables, out, function),
                    );
                });
            },
        );
        Ok(())
    }
}

/// The columns in a vector.
const BLOCK: usize = 8;

/// The tables' rows are first laid out beside the values, so that the arithmetic is one flat loop.
fn map_narrow<T: Float>(
    values: &[T],
    width: usize,
    keys: &Keys,
    rows: Range<usize>,
    tables: [&[T]; 2],
    out: &mut [T],
    function: impl Fn(T, T, T) -> T + Copy,
) {
    const TILE: usize = 1024;
    let mut second = [T::ZERO; TILE];
    let tile = TILE / width;
    let parts = out.chunks_mut(tile * width).zip(values.chunks(tile * width));
    for (start, (out, values)) in rows.clone().step_by(tile).zip(parts) {
        let second = &mut second[..values.len()];
        for (table, to) in tables.into_iter().zip([&mut *out, &mut *second]) {
            let from = bytemuck::cast_slice(table);
            let to = bytemuck::cast_slice_mut(to);
            copy_keyed_rows(
                from,
                width * size_of::<T>(),
                keys,
                start..rows.end.min(start + tile),
                to,
            );
        }
        vectorized(
            #[inline(always)]
            move || {
                for ((out, &value), &second) in out.iter_mut().zip(values).zip(&*second) {
                    *out = function(value, *out, second);
                }
            },
        );
    }
}

#[inline(always)]
fn map_wide<T: Float>(
    values: &[T],
    width: usize,
    keys: &[u32],
    [first, second]: [&[T]; 2],
    out: &mut [T],
    function: impl Fn(T, T, T) -> T,
) {
    const LOOKAHEAD: usize = 8;
    let block = |row: &[T], at: usize| -> [T; BLOCK] {
        row[at..][..BLOCK].try_into().expect("it is a block")
    };
    for (row, &key) in keys.iter().enumerate() {
        if let Some(&coming) = keys.get(row + LOOKAHEAD) {
            for table in [first, second] {
                prefetch_row(table.as_ptr().wrapping_add(coming as usize * width), width.min(128));
            }
        }
        for done in (0..width).step_by(BLOCK) {
            // The last block steps back over columns that are done.
            let column = done.min(width - BLOCK);
            let own = row * width + column;
            let group = key as usize * width + column;
            let mut values = block(values, own);
            let first = block(first, group);
            let second = block(second, group);
            for lane in 0..BLOCK {
                values[lane] = function(values[lane], first[lane], second[lane]);
            }
            out[own..][..BLOCK].copy_from_slice(&values);
        }
    }
}

fn ln<T: Float>(value: T) -> T {
    T::from_f64(value.to_f64().ln())
}

#[inline(always)]
fn exp<T: Float>(power: T) -> T {
    T::from_f64(match T::DTYPE {
        DType::F32 => simd::exp(power.to_f64() as f32).into(),
        _ => power.to_f64().exp(),
    })
}
