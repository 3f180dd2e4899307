//! A reduction of each row to one channel.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct ReduceColumns(strided::Reduction);

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<ReduceColumns> {
    node.widths::<1>()?;
    let reduction = match node.reduction()? {
        Reduction::Sum | Reduction::First => strided::Reduction::Sum,
        Reduction::Mean => strided::Reduction::Mean,
        Reduction::Max => strided::Reduction::Max,
    };
    Ok((ReduceColumns(reduction), Shape::RowWise(1), Needs::Nothing, Role::Plain))
}

impl Operator for ReduceColumns {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let mut out = ViewMut::new(context.out().into_data(), &context.shape()[..1])?;
        strided::reduce(self.0, &context.view(0)?, &[1], &mut out, context.exec)
    }
}
