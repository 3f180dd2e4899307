//! The rows of several sets of voxels.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Union;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Union> {
    let strides = node.each_input(|part| node.sites(part, Kind::Voxels))?;
    let least = |axis| strides.iter().fold(i32::MAX, |least, stride| least.min(stride[axis]));
    let finest: Vec<_> = (0..node.dimension()).map(least).collect();
    strides.iter().try_for_each(|stride| divides(&finest, stride))?;
    Ok((Union, Shape::Sites(finest, Reach::SameSite), Needs::Rows(1.0), Role::Plain))
}

impl Operator for Union {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let maps: Vec<_> = context.sources.iter().map(|part| part.map()).collect();
        context.make(CoordinateMap::merge(&maps, context.exec)?.map)
    }
}
