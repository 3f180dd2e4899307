//! The input's rows, which the runtime supplies.

use super::*;

#[derive(Debug)]
pub(super) struct Points;

impl Operator for Points {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        ensure!(node.steps.is_empty(), Format, "the first node, and no other, must be 'points'");
        node.exactly::<0>()?;
        Ok((Self, Shape::Sites(Vec::new()), Needs::Rows(1.0), Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::SameRows
    }

    fn run(&self, _: &mut Context<'_>) -> strewn::Result<()> {
        Ok(())
    }
}
