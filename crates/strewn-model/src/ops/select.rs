//! A choice between two inputs, by a third.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Select;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Select> {
    Ok((Select, Shape::RowWise(broadcast(&node.widths::<3>()?)?), Needs::Nothing, Role::Plain))
}

impl Operator for Select {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let mask = context.view(0)?;
        let chosen = context.view(1)?;
        let other = context.view(2)?;
        strided::select(&mask, &chosen, &other, &mut context.view_mut()?, context.exec)
    }
}
