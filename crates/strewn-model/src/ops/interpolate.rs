//! Multilinear interpolation of voxels at points.

use super::*;

#[derive(Debug)]
pub(super) struct Interpolate;

impl Operator for Interpolate {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let width = node.moves(Kind::Voxels, Kind::Points)?;
        Ok((Self, Shape::Placed(width), Needs::CornersOfOwn, Role::Plain))
    }

    fn reach(&self, grids: Grids) -> Reach {
        Reach::Within(Margin(grids.source.map(|size| [1 - size, size + 1])))
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let Corners { voxels, points, weights } = context.plan().corners();
        context.weighted_sum(weights, 1, &Segments::from_edges(voxels, points, None, context.exec)?)
    }
}
