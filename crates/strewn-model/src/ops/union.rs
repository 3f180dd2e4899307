//! The rows of several sets of voxels.

use super::*;

#[derive(Debug)]
pub(super) struct Union;

impl Operator for Union {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let strides = node.each_input(|part| node.sites(part, Kind::Voxels))?;
        let least = |axis| strides.iter().fold(i32::MAX, |least, stride| least.min(stride[axis]));
        let finest: Vec<_> = (0..node.dimension()).map(least).collect();
        strides.iter().try_for_each(|stride| divides(&finest, stride))?;
        Ok((Self, Shape::Sites(finest), Needs::Rows(1.0), Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::Within(Margin::SITE)
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let maps: Vec<_> = context.sources.iter().map(|part| part.map()).collect();
        context.make(CoordinateMap::merge(&maps, context.exec)?.map)
    }
}
