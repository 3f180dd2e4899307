//! The input's features, which the runtime reads where they lie.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Input;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Input> {
    node.sites(node.exactly::<1>()?[0], Kind::Points)?;
    Ok((Input, Shape::Placed(node.channels, Reach::SameRows), Needs::Input, Role::Plain))
}

impl Operator for Input {
    fn run(&self, _: &mut Context<'_>) -> strewn::Result<()> {
        Ok(())
    }
}
