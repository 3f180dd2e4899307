//! The transpose of interpolation: from points to voxels.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Splat;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Splat> {
    let width = node.moves(Kind::Points, Kind::Voxels)?;
    Ok((Splat, Shape::Placed(width, Reach::AdjacentCells), Needs::CornersOfInput, Role::Plain))
}

impl Operator for Splat {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let Corners { voxels, points, weights } = context.plan().corners();
        context.weighted_sum(weights, 1, &Segments::from_edges(points, voxels, None, context.exec)?)
    }
}
