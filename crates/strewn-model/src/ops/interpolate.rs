//! Multilinear interpolation of voxels at points.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Interpolate;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Interpolate> {
    let width = node.moves(Kind::Voxels, Kind::Points)?;
    Ok((Interpolate, Shape::Placed(width, Reach::Corners), Needs::CornersOfOwn, Role::Plain))
}

impl Operator for Interpolate {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let Corners { voxels, points, weights } = context.plan().corners();
        context.weighted_sum(weights, 1, &Segments::from_edges(voxels, points, None, context.exec)?)
    }
}
