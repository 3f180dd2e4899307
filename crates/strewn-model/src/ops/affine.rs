//! A scale and a shift for each channel.

use strewn::norm;

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Affine {
    scale: Arc<[f32]>,
    shift: Arc<[f32]>,
}

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Affine> {
    let [width] = node.widths()?;
    let mut row = |field| node.floats(field, [Some(width)]).map(|(row, _)| Arc::from(row));
    let scale = row("scale")?;
    let shift = row("shift")?;
    let role = Role::Affine { scale: Arc::clone(&scale), shift: Arc::clone(&shift) };
    Ok((Affine { scale, shift }, Shape::RowWise(width), Needs::Nothing, role))
}

impl Operator for Affine {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let mean = &vec![0.0; self.scale.len()];
        let scale = &*self.scale;
        let shift = &*self.shift;
        let affine = norm::Affine { mean, scale, shift };
        norm::normalize(context.input(0), affine, None, false, context.out(), context.exec)
    }
}
