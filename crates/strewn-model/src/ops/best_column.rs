//! Each row's class and confidence, which a segmenter adds to a program.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct BestColumn;

impl Operator for BestColumn {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.map_rows(
            #[inline(always)]
            |row, out| out.copy_from_slice(&best(row)),
        )
    }
}

impl Step {
    /// The step that makes two channels of this one, whose number is `id`: see [`best`].
    pub(crate) fn best_column(&self, id: Id) -> Self {
        let value = ValueType::Features { channels: 2, dtype: Dtype::Float };
        Self { value, ..self.follower(id, BestColumn, Needs::Nothing, Reach::SameRows) }
    }
}

/// The first highest score's column and softmax. Both are NaN if a score is, or if the highest is
/// an infinity that several share, which may stand for any two numbers.
#[inline(always)]
fn best(scores: &[f32]) -> [f32; 2] {
    let mut column = 0;
    let mut top = scores[0];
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
