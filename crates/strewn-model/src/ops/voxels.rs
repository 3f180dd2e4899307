//! The cells of a grid that hold a row.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Voxels;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Voxels> {
    let [of] = node.exactly()?;
    let stride = node.stride()?;
    let is_of_points = node.sites(of, Kind::Any)?.is_empty();
    if !is_of_points {
        divides(node.sites(of, Kind::Voxels)?, &stride)?;
    }
    let role = if is_of_points { Role::Sortable } else { Role::Plain };
    Ok((Voxels, Shape::Sites(stride, Reach::OwnCell), Needs::Rows(1.0), role))
}

impl Operator for Voxels {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let mut voxels = context.sources[0].voxels(&context.step.stride, context.exec)?;
        if context.may_sort && matches!(context.step.role, Role::Sortable) {
            let numbers;
            (voxels, numbers) = crate::sites::sorted(voxels, context.exec)?;
            context.numbers = Some(numbers);
        }
        context.make_coarser(voxels)
    }
}
