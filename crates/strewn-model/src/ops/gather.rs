//! For each site, the row whose cell holds it.

use super::*;

#[derive(Debug)]
pub(super) struct Gather;

impl Operator for Gather {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        node.keep_number()?;
        let width = node.moves(Kind::Cells, Kind::Any)?;
        Ok((Self, Shape::Placed(width), Needs::Parents, Role::Copies))
    }

    fn reach(&self, grids: Grids) -> Reach {
        Reach::Within(Margin(grids.source.map(|size| [1 - size, 1])))
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let (input, cells) = (context.inputs[0], context.plan().cells());
        if context.step.number == Number::Float || cells.fine.is_none() {
            return cells.gather(input, context.out(), context.exec);
        }
        // A sum of one row would not keep the bits of bytes.
        context.each_row(|row, out| match usize::try_from(cells.parents[row]) {
            Ok(parent) => out.copy_from_slice(input.row(parent)),
            Err(_) => out.fill(0.0),
        })
    }
}

impl Step {
    /// The step that gathers the step `value` to the step `sites`.
    pub(crate) fn gather(steps: &[Self], value: Id, sites: Id) -> Self {
        let step = steps[value].follower(value, Gather, Needs::Parents);
        Self { sites, stride: steps[sites].stride.clone(), ..step }
    }
}
