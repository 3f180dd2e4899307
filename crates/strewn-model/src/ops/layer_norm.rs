//! Each row, less its mean and over its deviation.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct LayerNorm {
    epsilon: f32,
}

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<LayerNorm> {
    let epsilon = node.field("epsilon")?;
    Ok((LayerNorm { epsilon }, Shape::RowWise(node.widths::<1>()?[0]), Needs::Nothing, Role::Plain))
}

impl Operator for LayerNorm {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.map_rows(
            #[inline(always)]
            |row, out| standardize(row, self.epsilon, out),
        )
    }
}

#[inline(always)]
fn standardize(row: &[f32], epsilon: f32, out: &mut [f32]) {
    let mean = sum(row, |value| value) / row.len() as f32;
    let variance = sum(row, |value| (value - mean) * (value - mean)) / row.len() as f32;
    let scale = (variance + epsilon).sqrt().recip();
    out.iter_mut().zip(row).for_each(|(out, value)| *out = (value - mean) * scale);
}
