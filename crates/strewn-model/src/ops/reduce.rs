//! A reduction of the rows in each cell.

use super::*;

#[derive(Debug)]
pub(super) struct Reduce(Reduction, f32);

impl Operator for Reduce {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let reduction = node.field("reduction")?;
        let (empty, width) = (node.empty(reduction)?, node.moves(Kind::Any, Kind::Cells)?);
        let is_of_points = node.lies_on(node.inputs[0], Kind::Points).is_ok();
        let reads_order = reduction == Reduction::First && !is_of_points;
        let role = if reads_order { Role::ReadsOrder } else { Role::Plain };
        Ok((Self(reduction, empty), Shape::Placed(width), Needs::Children, role))
    }

    fn since(&self) -> u64 {
        1
    }

    fn reach(&self, grids: Grids) -> Reach {
        Reach::Within(Margin(grids.own.map(|size| [0, size])))
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let (input, cells, exec) = (context.inputs[0], context.plan().cells(), context.exec);
        if self.0 == Reduction::First {
            return cells.firsts(exec)?.gather(input, context.out(), exec);
        }
        let (reduction, out) = destination(self.0, self.1, context.out());
        let edges = match &cells.fine {
            Some(fine) => Segments::from_edges(fine, &cells.coarse, None, exec)?,
            // A scatter sums chunks of the rows, whose ends depend on how many there are.
            None if context.fixed_order => Segments::from_keys(&cells.coarse, exec)?,
            None => return segment::scatter(input, &cells.coarse, reduction, out, exec),
        };
        segment::reduce(input, &edges, reduction, out, exec)
    }
}
