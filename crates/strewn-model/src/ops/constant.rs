//! The same row on every site.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Constant(Vec<f32>);

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Constant> {
    node.sites(node.exactly::<1>()?[0], Kind::Any)?;
    let (values, [width]) = node.floats("values", [None])?;
    Ok((
        Constant(values.into()),
        Shape::Placed(width, Reach::SameRows),
        Needs::Nothing,
        Role::Plain,
    ))
}

impl Operator for Constant {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        each_row(context.out(), context.exec, |_, row| row.copy_from_slice(&self.0))
    }
}
