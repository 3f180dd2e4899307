//! A weight for each offset of a kernel and each channel.

use super::*;

#[derive(Debug)]
pub(super) struct Channelwise {
    region: Arc<Region>,
    weights: Vec<f32>,
}

impl Operator for Channelwise {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let width = node.moves(Kind::Cells, Kind::Cells)?;
        let region = node.region()?;
        let weights = node.floats("weight", [region.volume(), width].map(Some))?.0.into();
        let needs = Needs::Edges(Arc::clone(&region));
        Ok((Self { region, weights }, Shape::Placed(width), needs, Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::of_kernel(&self.region)
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.weighted_sum(&self.weights, context.step.channels(), context.plan().edges())
    }
}
