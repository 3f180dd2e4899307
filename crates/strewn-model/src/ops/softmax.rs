//! The softmax of each row, or its logarithm.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Softmax {
    log: bool,
}

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Softmax> {
    let log = node.field("log")?;
    Ok((Softmax { log }, Shape::RowWise(node.widths::<1>()?[0]), Needs::Nothing, Role::Plain))
}

impl Operator for Softmax {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.map_rows(
            #[inline(always)]
            |row, out| softmax(row, self.log, out),
        )
    }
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
