//! Each row times one matrix.

use super::*;

#[derive(Debug)]
pub(super) struct Linear(usize);

impl Operator for Linear {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let (matrices, width) = node.matrices(None, node.widths::<1>()?[0])?;
        Ok((Self(matrices), Shape::RowWise(width), Needs::Identity, Role::Gemm(matrices)))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::SameRows
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.multiply(self.0)
    }
}
