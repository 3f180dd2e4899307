//! The voxels at which a kernel meets a row.

use super::*;

#[derive(Debug)]
pub(super) struct Expand {
    region: Arc<Region>,
}

impl Operator for Expand {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.sites(node.exactly::<1>()?[0], Kind::Cells)?;
        let region = node.region()?;
        Ok((Self { region }, Shape::Sites(node.stride()?), Needs::Rows(4.0), Role::Plain))
    }

    fn since(&self) -> u64 {
        1
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::of_kernel(&self.region)
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let map = context.sources[0].map();
        context.make(map.expand(&self.region, &context.step.stride, context.exec)?)
    }
}
