//! The sites where a channel is not zero.

use super::*;

#[derive(Debug)]
pub(super) struct Prune;

impl Operator for Prune {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let [mask] = node.exactly()?;
        ensure!(node.features(mask)? == 1, Format, "its mask does not have one channel");
        let stride = node.lies_on(mask, Kind::Cells)?.to_vec();
        Ok((Self, Shape::Sites(stride), Needs::Rows(1.0), Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::Within(Margin::SITE)
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let mask = context.input(0).data();
        let mut keep = memory::zeros(mask.len())?;
        keep.iter_mut().zip(mask).for_each(|(keep, &value)| *keep = (value != 0.0).into());
        context.make_fewer(&keep)
    }
}
