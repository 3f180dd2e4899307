//! One row for each batch.

use super::*;

#[derive(Debug)]
pub(super) struct Batches;

impl Operator for Batches {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.sites(node.exactly::<1>()?[0], Kind::Any)?;
        Ok((Self, Shape::Sites(vec![0; node.dimension()]), Needs::Rows(1.0), Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::Whole
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.make_coarser(context.sources[0].batches(&context.step.stride, context.exec)?)
    }
}
