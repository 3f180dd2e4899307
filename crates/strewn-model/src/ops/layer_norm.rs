//! Each row, less its mean and over its deviation.

use super::*;

#[derive(Debug)]
pub(super) struct LayerNorm {
    epsilon: f32,
}

impl Operator for LayerNorm {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let epsilon = node.field("epsilon")?;
        Ok((Self { epsilon }, Shape::RowWise(node.widths::<1>()?[0]), Needs::Nothing, Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::SameRows
    }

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
