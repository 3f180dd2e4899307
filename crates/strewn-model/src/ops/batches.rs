//! One row for each batch.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Batches;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Batches> {
    node.sites(node.exactly::<1>()?[0], Kind::Any)?;
    Ok((
        Batches,
        Shape::Sites(vec![0; node.dimension()], Reach::Whole),
        Needs::Rows(1.0),
        Role::Plain,
    ))
}

impl Operator for Batches {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.make_coarser(context.sources[0].batches(&context.step.stride, context.exec)?)
    }
}
