//! A reduction over the offsets of a kernel.

use super::*;

#[derive(Debug)]
pub(super) struct Pool {
    region: Arc<Region>,
    reduction: Reduction,
    empty: f32,
}

impl Operator for Pool {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let region = node.region()?;
        let reduction = node.reduction()?;
        let empty = node.empty(reduction)?;
        let needs = Needs::Edges(Arc::clone(&region));
        let shape = Shape::Placed(node.moves(Kind::Cells, Kind::Cells)?);
        Ok((Self { region, reduction, empty }, shape, needs, Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::of_kernel(&self.region)
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let (reduction, out) = destination(self.reduction, self.empty, context.out());
        segment::reduce(context.input(0), context.plan().edges(), reduction, out, context.exec)
    }
}
