//! The input's rows, which the runtime supplies.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Points;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Points> {
    ensure!(node.steps.is_empty(), Format, "the first node, and no other, must be 'points'");
    node.exactly::<0>()?;
    Ok((Points, Shape::Sites(Vec::new(), Reach::SameRows), Needs::Rows(1.0), Role::Plain))
}

impl Operator for Points {
    fn run(&self, _: &mut Context<'_>) -> strewn::Result<()> {
        Ok(())
    }
}
