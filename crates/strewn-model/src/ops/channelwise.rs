//! A weight for each offset of a kernel and each channel.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Channelwise(Vec<f32>);

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Channelwise> {
    let width = node.moves(Kind::Cells, Kind::Cells)?;
    let region = node.region()?;
    let weights = node.floats("weight", [region.volume(), width].map(Some))?.0.into();
    let shape = Shape::Placed(width, Reach::of_kernel(&region));
    Ok((Channelwise(weights), shape, Needs::Edges(region), Role::Plain))
}

impl Operator for Channelwise {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.weighted_sum(&self.0, context.step.channels(), context.plan().edges())
    }
}
