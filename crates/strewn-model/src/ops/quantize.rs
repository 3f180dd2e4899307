//! From floats to the unsigned int8 that a GEMM reads.

use strewn::conv::to_int8;

use super::int8_guards;
use super::prelude::*;

#[derive(Debug)]
pub(super) struct Quantize(Vec<f32>);

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Quantize> {
    let [inputs] = node.widths()?;
    let (scale, [width]) = node.floats("scale", [None])?;
    ensure!(width % inputs == 0, Format, "it has {width} scales for {inputs} channels");
    node.dtype = Dtype::UInt8;
    Ok((Quantize(scale.to_vec()), Shape::RowWise(width), Needs::Nothing, Role::Plain))
}

impl Operator for Quantize {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let input = context.input(0);
        int8_guards::check_range(input, &self.0)?;
        context.int8_has_nan |= !int8_guards::all_finite(input.data());
        each_row(
            context.int8_out(),
            context.exec,
            #[inline(always)]
            |row, out| {
                let from = input.row(row);
                out[self.0.len()..].fill(0);
                for (out, scale) in out.chunks_mut(from.len()).zip(self.0.chunks_exact(from.len()))
                {
                    for (out, (value, scale)) in out.iter_mut().zip(from.iter().zip(scale)) {
                        let rounded = to_int8(value * scale, 0.0);
                        *out = if value.is_finite() { rounded } else { int8_guards::NAN };
                    }
                }
            },
        )
    }
}
