//! From floats to bytes that a product can read.

use strewn::conv::to_int8;

use super::*;

#[derive(Debug)]
pub(super) struct Quantize(Vec<f32>);

impl Operator for Quantize {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let [inputs] = node.widths()?;
        let (scale, [width]) = node.floats("scale", [None])?;
        ensure!(width % inputs == 0, Format, "it has {width} scales for {inputs} channels");
        node.number = Number::Unsigned;
        Ok((Self(scale.to_vec()), Shape::RowWise(width), Needs::Nothing, Role::Plain))
    }

    fn reach(&self, _: Grids) -> Reach {
        Reach::SameRows
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.map_rows(
            #[inline(always)]
            |from, words| {
                words[words.len() - 1] = 0.0;
                let bytes = bytemuck::cast_slice_mut::<_, i8>(words).chunks_mut(from.len());
                for (bytes, scale) in bytes.zip(self.0.chunks_exact(from.len())) {
                    for (byte, (value, scale)) in bytes.iter_mut().zip(from.iter().zip(scale)) {
                        *byte = to_int8(value * scale, 0.0);
                    }
                }
            },
        )
    }
}
