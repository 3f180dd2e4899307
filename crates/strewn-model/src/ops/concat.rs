//! The channels of several inputs, side by side.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Concat;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Concat> {
    node.keep_dtype()?;
    let widths = node.each_input(|input| node.features(input))?;
    let is_whole = widths.iter().all(|&width| node.dtype.padded(width) == width);
    ensure!(is_whole, Format, "its inputs are int8 with {widths:?} channels, not multiples of 4");
    if node.inputs.iter().any(|&input| matches!(node.typed(input), Ok((_, Dtype::Int8)))) {
        node.dtype = Dtype::Int8;
    }
    let width = widths.into_iter().fold(0, usize::saturating_add);
    Ok((Concat, Shape::RowWise(width), Needs::Nothing, Role::Concat))
}

impl Operator for Concat {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let inputs = context.inputs.iter().copied();
        match context.any_out() {
            FeaturesMut::Float(out) => {
                concat(inputs.map(Features::floats).collect(), out, context.exec)
            }
            FeaturesMut::Int8(out) => {
                concat(inputs.map(Features::int8).collect(), out, context.exec)
            }
        }
    }
}

fn concat<T: Copy + Send + Sync>(
    parts: Vec<Rows<'_, T>>,
    out: RowsMut<'_, T>,
    exec: &dyn exec::Executor,
) -> strewn::Result<()> {
    each_row(out, exec, |row, mut out| {
        for part in &parts {
            let (own, rest) = out.split_at_mut(part.width());
            own.copy_from_slice(part.row(row));
            out = rest;
        }
    })
}
