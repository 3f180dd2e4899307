//! The voxels at which a kernel meets a row.

use super::*;

#[derive(Debug)]
pub(super) struct Expand {
    region: Arc<Region>,
    /// On each axis, the coordinate below which the sites stay, from zero on.
    bounds: Option<Vec<i64>>,
}

impl Operator for Expand {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.sites(node.exactly::<1>()?[0], Kind::Cells)?;
        let (region, bounds) = (node.region()?, node.field::<Option<Vec<i64>>>("bounds")?);
        let axes = node.dimension();
        let is_valid = bounds.as_ref().is_none_or(|bounds| bounds.len() == axes);
        ensure!(is_valid, Format, "its bounds are not {axes} numbers");
        let role = if bounds.is_some() { Role::Ascending } else { Role::Plain };
        Ok((Self { region, bounds }, Shape::Sites(node.stride()?), Needs::Rows(4.0), role))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::of_kernel(&self.region)
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let (map, stride, exec) = (context.sources[0].map(), &context.step.stride, context.exec);
        let Some(ends) = &self.bounds else {
            return context.make(map.expand(&self.region, stride, exec)?);
        };
        let range = |&end: &i64| if context.is_unbounded { [i64::MIN, i64::MAX] } else { [0, end] };
        let bounds = Vec::from_iter(ends.iter().map(range));
        context.make(map.expand_within(&self.region, stride, &bounds, exec)?)
    }
}
