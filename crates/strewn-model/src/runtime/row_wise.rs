//! Operations that compute each row from the same row of their inputs.

use strewn::exec::{self, Executor};
use strewn::norm::{self, Affine};
use strewn::simd::vectorized;
use strewn::strided::{self, View, ViewMut, exp};
use strewn::{Result, Rows, RowsMut, memory};

use super::activations;
use crate::format::{Binary, Reduction};
use crate::program::RowWise;

/// The values that one task writes.
pub(super) const TASK_VALUES: usize = 1 << 14;

/// Overwrites `out`.
pub(super) fn apply(
    work: &RowWise,
    inputs: &[Rows<'_, f32>],
    out: RowsMut<'_, f32>,
    exec: &dyn Executor,
) -> Result<()> {
    let input = inputs[0];
    match work {
        RowWise::Affine { scale, shift } => {
            let mean = &vec![0.0; scale.len()];
            norm::normalize(input, Affine { mean, scale, shift }, out, exec)?;
        }
        RowWise::Unary(function) => {
            activations::apply(*function, input.data(), out.into_data(), exec)?
        }
        RowWise::Binary(function) => {
            binary(*function, &view(input)?, &view(inputs[1])?, out, exec)?
        }
        RowWise::Select => {
            let (chosen, other) = (view(inputs[1])?, view(inputs[2])?);
            strided::select(&view(input)?, &chosen, &other, &mut view_mut(out)?, exec)?;
        }
        RowWise::BestColumn => each_row(
            out,
            exec,
            #[inline(always)]
            |row, out| out.copy_from_slice(&best(input.row(row))),
        ),
        RowWise::Concat => each_row(out, exec, |row, mut out| {
            for part in inputs {
                let (own, rest) = out.split_at_mut(part.width());
                own.copy_from_slice(part.row(row));
                out = rest;
            }
        }),
        RowWise::Columns(indices) => each_row(out, exec, |row, out| {
            let row = input.row(row);
            out.iter_mut().zip(indices.iter()).for_each(|(out, &at)| *out = row[at as usize]);
        }),
        RowWise::ReduceColumns(reduction) => {
            let reduction = match reduction {
                Reduction::Sum | Reduction::First => strided::Reduction::Sum,
                Reduction::Mean => strided::Reduction::Mean,
                Reduction::Max => strided::Reduction::Max,
            };
            let mut out = ViewMut::new(out.into_data(), &[input.rows()])?;
            strided::reduce(reduction, &view(input)?, &[1], &mut out, exec)?;
        }
        &RowWise::Softmax { log } => each_row(
            out,
            exec,
            #[inline(always)]
            |row, out| softmax(input.row(row), log, out),
        ),
        &RowWise::LayerNorm { epsilon } => each_row(
            out,
            exec,
            #[inline(always)]
            |row, out| standardize(input.row(row), epsilon, out),
        ),
    }
    Ok(())
}

/// Calls `write(number, row)` on each row of `out`.
pub(super) fn each_row(
    out: RowsMut<'_, f32>,
    exec: &dyn Executor,
    write: impl Fn(usize, &mut [f32]) + Sync,
) {
    let width = out.as_rows().width();
    let rows = TASK_VALUES.div_ceil(width);
    exec::for_each_chunk_mut(exec, out.into_data(), rows * width, |chunk, part| {
        vectorized(
            #[inline(always)]
            || {
                for (row, out) in (chunk * rows..).zip(part.chunks_exact_mut(width)) {
                    write(row, out);
                }
            },
        );
    });
}

/// Eight running sums, so that the loop vectorises and its order is the same everywhere.
#[inline(always)]
fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (mut sums, (blocks, rest)) = ([0.0; 8], values.as_chunks::<8>());
    for block in blocks {
        sums.iter_mut().zip(block).for_each(|(sum, &value)| *sum += term(value));
    }
    rest.iter().map(|&value| term(value)).chain(sums).sum()
}

#[inline(always)]
fn softmax(row: &[f32], log: bool, out: &mut [f32]) {
    let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    for (out, value) in out.iter_mut().zip(row) {
        *out = exp(value - top);
    }
    let total = sum(out, |value| value);
    if log {
        let log_total = total.ln();
        out.iter_mut().zip(row).for_each(|(out, value)| *out = value - top - log_total);
    } else {
        out.iter_mut().for_each(|out| *out /= total);
    }
}

/// The first highest score's column and softmax. Both are NaN if a score is, or if the highest is
/// an infinity that several share, which may stand for any two numbers.
#[inline(always)]
fn best(scores: &[f32]) -> [f32; 2] {
    let (mut column, mut top) = (0, scores[0]);
    for (at, &score) in scores.iter().enumerate() {
        (column, top) = if score > top { (at, score) } else { (column, top) };
    }
    let term = |(at, score): (usize, &f32)| if at == column { 0.0 } else { exp(score - top) };
    let others: f32 = scores.iter().enumerate().map(term).sum();
    if top.is_nan() || others.is_nan() {
        [f32::NAN; 2]
    } else {
        [column as f32, (1.0 + others).recip()]
    }
}

#[inline(always)]
fn standardize(row: &[f32], epsilon: f32, out: &mut [f32]) {
    let mean = sum(row, |value| value) / row.len() as f32;
    let variance = sum(row, |value| (value - mean) * (value - mean)) / row.len() as f32;
    let scale = (variance + epsilon).sqrt().recip();
    out.iter_mut().zip(row).for_each(|(out, value)| *out = (value - mean) * scale);
}

fn view(rows: Rows<'_, f32>) -> Result<View<'_>> {
    View::new(rows.data(), &[rows.rows(), rows.width()])
}

fn view_mut(rows: RowsMut<'_, f32>) -> Result<ViewMut<'_>> {
    let shape = [rows.as_rows().rows(), rows.as_rows().width()];
    ViewMut::new(rows.into_data(), &shape)
}

fn binary(
    function: Binary,
    left: &View<'_>,
    right: &View<'_>,
    out: RowsMut<'_, f32>,
    exec: &dyn Executor,
) -> Result<()> {
    let shape = [out.as_rows().rows(), out.as_rows().width()];
    let mut out = view_mut(out)?;
    let operation = match function {
        Binary::Add => strided::Binary::Add,
        Binary::Subtract => strided::Binary::Subtract,
        Binary::Multiply => strided::Binary::Multiply,
        Binary::Divide => strided::Binary::Divide,
        Binary::Maximum => strided::Binary::Maximum,
        Binary::Minimum => strided::Binary::Minimum,
        Binary::Greater => strided::Binary::Greater,
        Binary::GreaterEqual => strided::Binary::GreaterEqual,
    };
    if !matches!(function, Binary::Greater | Binary::GreaterEqual) {
        return strided::binary(operation, left, right, &mut out, exec);
    }
    let mut flags = Vec::new();
    memory::reserve(&mut flags, shape[0] * shape[1])?;
    flags.resize(shape[0] * shape[1], false);
    let mut flags = ViewMut::new(&mut flags, &shape)?;
    strided::binary(operation, left, right, &mut flags, exec)?;
    strided::copy(&flags.view(), &mut out, exec)
}
