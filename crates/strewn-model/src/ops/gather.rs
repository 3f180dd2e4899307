//! For each site, the row whose cell holds it.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Gather;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Gather> {
    node.keep_dtype()?;
    let width = node.moves(Kind::Cells, Kind::Any)?;
    Ok((Gather, Shape::Placed(width, Reach::Parent), Needs::Parents, Role::Gather))
}

impl Operator for Gather {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let cells = context.plan().cells();
        match context.any_out() {
            FeaturesMut::Float(out) => gather(context.input(0), cells, out, context.exec),
            FeaturesMut::Int8(out) => gather(context.inputs[0].int8(), cells, out, context.exec),
        }
    }
}

pub(super) fn gather<T: strewn::Element>(
    input: Rows<'_, T>,
    cells: &Cells,
    out: RowsMut<'_, T>,
    exec: &dyn exec::Executor,
) -> strewn::Result<()> {
    if cells.fine.is_none() {
        return segment::gather(input, &cells.coarse, out, exec);
    }
    each_row(out, exec, |row, out| match usize::try_from(cells.parents[row]) {
        Ok(parent) => out.copy_from_slice(input.row(parent)),
        Err(_) => out.fill(T::zeroed()),
    })
}

impl Step {
    /// The step that gathers the step `value` to the step `sites`.
    pub(crate) fn gather(steps: &[Self], value: Id, sites: Id) -> Self {
        let step = steps[value].follower(value, Gather, Needs::Parents, Reach::Parent);
        Self { sites, stride: steps[sites].stride.clone(), ..step }
    }
}
