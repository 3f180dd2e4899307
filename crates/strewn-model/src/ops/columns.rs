//! Some of the channels.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Columns(Vec<i32>);

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Columns> {
    let [width] = node.widths()?;
    let name = node.field::<String>("indices")?;
    let indices = node.parameters.integers(&name, [None])?;
    let are_known = indices.iter().all(|&index| (0..width as i32).contains(&index));
    ensure!(are_known, Format, "it names a column that is not among the input's {width}");
    Ok((Columns(indices.into()), Shape::RowWise(indices.len()), Needs::Nothing, Role::Plain))
}

impl Operator for Columns {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.map_rows(|row, out| {
            out.iter_mut().zip(&self.0).for_each(|(out, &at)| *out = row[at as usize]);
        })
    }
}
