//! The cells of a grid that hold a row.

use super::*;

#[derive(Debug)]
pub(super) struct Voxels;

impl Operator for Voxels {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let [of] = node.exactly()?;
        let stride = node.stride()?;
        let is_of_points = node.sites(of, Kind::Any)?.is_empty();
        if !is_of_points {
            divides(node.sites(of, Kind::Voxels)?, &stride)?;
        }
        let role = if is_of_points { Role::Sortable } else { Role::Plain };
        Ok((Self, Shape::Sites(stride), Needs::Rows(1.0), role))
    }

    fn reach(&self, grids: Grids) -> Reach {
        Reach::Within(Margin(grids.own.map(|size| [0, size])))
    }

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
