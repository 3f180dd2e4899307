//! Features, row for row, on their voxels at another stride.

use super::prelude::*;
use super::rescale::Rescale;

#[derive(Debug)]
pub(super) struct Carry;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Carry> {
    let width = node.moves(Kind::Voxels, Kind::Voxels)?;
    let [features, sites] = node.exactly()?;
    let original = |mut id: Id| {
        while (&*node.steps[id].op as &dyn Any).is::<Rescale>() {
            id = node.steps[id].inputs[0];
        }
        id
    };
    let agree = original(node.steps[features].sites) == original(sites);
    ensure!(agree, Format, "node {sites} is not its input's sites, rescaled");
    Ok((Carry, Shape::Placed(width, Reach::Whole), Needs::Nothing, Role::Plain))
}

impl Operator for Carry {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.map_rows(|from, to| to.copy_from_slice(from))
    }
}
