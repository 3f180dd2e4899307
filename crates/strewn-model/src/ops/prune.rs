//! The sites where a channel is not zero.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Prune;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Prune> {
    let [mask] = node.exactly()?;
    ensure!(node.features(mask)? == 1, Format, "its mask does not have one channel");
    let stride = node.lies_on(mask, Kind::Cells)?.to_vec();
    Ok((Prune, Shape::Sites(stride, Reach::SameSite), Needs::Rows(1.0), Role::Plain))
}

impl Operator for Prune {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let mask = context.input(0).data();
        let mut keep = memory::zeros(mask.len())?;
        keep.iter_mut().zip(mask).for_each(|(keep, &value)| *keep = (value != 0.0).into());
        context.make_fewer(&keep)
    }
}
