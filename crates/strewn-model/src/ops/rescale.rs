//! The same voxels in the same order, on a grid of another stride.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Rescale;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Rescale> {
    let [of] = node.exactly()?;
    node.sites(of, Kind::Voxels)?;
    let role =
        if matches!(node.steps[of].role, Role::Ascending) { Role::Ascending } else { Role::Plain };
    Ok((Rescale, Shape::Sites(node.stride()?, Reach::Whole), Needs::Rows(1.0), role))
}

impl Operator for Rescale {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let map = context.sources[0].map();
        let stride = &context.step.stride;
        let mut cells = memory::copied(map.coordinates().data())?;
        let columns = stride.len() + 1;
        for cell in cells.chunks_exact_mut(columns) {
            for ((value, from), &to) in cell[1..].iter_mut().zip(map.tensor_stride()).zip(stride) {
                *value = value.div_euclid(*from).checked_mul(to).ok_or_else(|| {
                    strewn::Error::Overflow(format!(
                        "the coordinate {value} overflows int32 at the stride {to}"
                    ))
                })?;
            }
        }
        let cells = strewn::Rows::new(&cells, map.len(), columns)?;
        context.make(CoordinateMap::insert_keeping_rows(cells, stride, context.exec)?.map)
    }
}
