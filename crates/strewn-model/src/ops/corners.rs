//! Every corner of each point's cell.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Corners;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Corners> {
    node.sites(node.exactly::<1>()?[0], Kind::Points)?;
    Ok((
        Corners,
        Shape::Sites(vec![1; node.dimension()], Reach::AdjacentCells),
        Needs::Rows(4.0),
        Role::Plain,
    ))
}

impl Operator for Corners {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.make(strewn::coords::splat_sites(context.sources[0].points(), context.exec)?)
    }
}
