//! A matrix for each offset of a kernel.

use super::*;

#[derive(Debug)]
pub(super) struct Convolution {
    region: Arc<Region>,
    matrices: usize,
}

impl Operator for Convolution {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let inputs = node.moves(Kind::Cells, Kind::Cells)?;
        let region = node.region()?;
        let (matrices, width) = node.matrices(Some(region.volume()), inputs)?;
        let needs = Needs::Pairs(Arc::clone(&region));
        Ok((Self { region, matrices }, Shape::Placed(width), needs, Role::Gemm(matrices)))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::of_kernel(&self.region)
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.multiply(self.matrices)
    }
}
