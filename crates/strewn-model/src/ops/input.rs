//! The input's features, which the runtime reads where they lie.

use super::*;

#[derive(Debug)]
pub(super) struct Input;

impl Operator for Input {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.sites(node.exactly::<1>()?[0], Kind::Points)?;
        Ok((Self, Shape::Placed(node.channels), Needs::Input, Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::SameRows
    }

    fn run(&self, _: &mut Context<'_>) -> strewn::Result<()> {
        Ok(())
    }
}
