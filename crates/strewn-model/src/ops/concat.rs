//! The channels of several inputs, side by side.

use super::*;

#[derive(Debug)]
pub(super) struct Concat;

impl Operator for Concat {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.keep_number()?;
        let widths = node.each_input(|input| node.features(input))?;
        let is_whole = widths.iter().all(|&width| node.number.padded(width) == width);
        ensure!(
            is_whole,
            Format,
            "its inputs are bytes of {widths:?} channels, not multiples of 4"
        );
        if node.inputs.iter().any(|&input| node.steps[input].number == Number::Signed) {
            node.number = Number::Signed;
        }
        let width = widths.into_iter().fold(0, usize::saturating_add);
        Ok((Self, Shape::RowWise(width), Needs::Nothing, Role::Joins))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::SameRows
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let parts = context.inputs;
        context.each_row(|row, mut out| {
            for part in parts {
                let (own, rest) = out.split_at_mut(part.width());
                own.copy_from_slice(part.row(row));
                out = rest;
            }
        })
    }
}
