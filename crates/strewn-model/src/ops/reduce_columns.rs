//! A reduction of each row to one channel.

use super::*;

#[derive(Debug)]
pub(super) struct ReduceColumns(strided::Reduction);

impl Operator for ReduceColumns {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.widths::<1>()?;
        let reduction = match node.reduction()? {
            Reduction::Sum | Reduction::First => strided::Reduction::Sum,
            Reduction::Mean => strided::Reduction::Mean,
            Reduction::Max => strided::Reduction::Max,
        };
        Ok((Self(reduction), Shape::RowWise(1), Needs::Nothing, Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::SameRows
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let mut out = ViewMut::new(context.out().into_data(), &context.shape()[..1])?;
        strided::reduce(self.0, &context.view(0)?, &[1], &mut out, context.exec)
    }
}
