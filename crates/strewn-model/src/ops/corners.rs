//! Every corner of each point's cell.

use super::*;

#[derive(Debug)]
pub(super) struct Corners;

impl Operator for Corners {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.sites(node.exactly::<1>()?[0], Kind::Points)?;
        Ok((Self, Shape::Sites(vec![1; node.dimension()]), Needs::Rows(4.0), Role::Plain))
    }

    fn reach(&self, grids: Grids) -> Reach {
        Reach::Within(Margin(grids.own.map(|size| [-size, size])))
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.make(strewn::coords::splat_sites(context.sources[0].points(), context.exec)?)
    }
}
