//! Features, row for row, on their voxels at another stride.

use super::*;

#[derive(Debug)]
pub(super) struct Carry;

impl Operator for Carry {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let width = node.moves(Kind::Voxels, Kind::Voxels)?;
        let [features, sites] = node.exactly()?;
        let original = |mut id: Id| {
            while (&*node.steps[id].op as &dyn Any).is::<rescale::Rescale>() {
                id = node.steps[id].inputs[0];
            }
            id
        };
        let agree = original(node.steps[features].sites) == original(sites);
        ensure!(agree, Format, "node {sites} is not its input's sites, rescaled");
        Ok((Self, Shape::Placed(width), Needs::Nothing, Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::Whole
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.map_rows(|from, to| to.copy_from_slice(from))
    }
}
