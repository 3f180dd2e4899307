//! A reduction over the offsets of a kernel.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Pool {
    reduction: Reduction,
    empty: f32,
}

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Pool> {
    let region = node.region()?;
    let reduction = node.reduction()?;
    let empty = node.empty(reduction)?;
    let shape = Shape::Placed(node.moves(Kind::Cells, Kind::Cells)?, Reach::of_kernel(&region));
    Ok((Pool { reduction, empty }, shape, Needs::Edges(region), Role::Plain))
}

impl Operator for Pool {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let (reduction, out) = destination(self.reduction, self.empty, context.out());
        segment::reduce(context.input(0), context.plan().edges(), reduction, out, context.exec)
    }
}
