//! The same row on every site.

use super::*;

#[derive(Debug)]
pub(super) struct Constant(Vec<f32>);

impl Operator for Constant {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.sites(node.exactly::<1>()?[0], Kind::Any)?;
        let (values, [width]) = node.floats("values", [None])?;
        Ok((Self(values.into()), Shape::Placed(width), Needs::Nothing, Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::SameRows
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        each_row(context.out(), context.exec, |_, row| row.copy_from_slice(&self.0))
    }
}
