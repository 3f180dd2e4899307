//! The transpose of interpolation: from points to voxels.

use super::*;

#[derive(Debug)]
pub(super) struct Splat;

impl Operator for Splat {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let width = node.moves(Kind::Points, Kind::Voxels)?;
        Ok((Self, Shape::Placed(width), Needs::CornersOfInput, Role::Plain))
    }

    fn reach(&self, grids: Grids) -> Reach {
        Reach::Within(Margin(grids.own.map(|size| [-size, size])))
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let Corners { voxels, points, weights } = context.plan().corners();
        context.weighted_sum(weights, 1, &Segments::from_edges(points, voxels, None, context.exec)?)
    }
}
