//! A convolution or linear map in eight bits, with its residual, ReLU and rescaling.

use strewn::conv::{Int8Weights, Rescaling, Residual, Weights, forward_int8};
use strewn::{Rows, RowsMut};

use super::*;

#[derive(Debug)]
pub(super) struct ByteProduct {
    region: Option<Arc<Region>>,
    weights: Int8Weights,
    /// These three are padded as the rows that they go with.
    scale: Vec<f32>,
    bias: Vec<f32>,
    residual_scale: Option<Vec<f32>>,
    relu: bool,
}

impl Operator for ByteProduct {
    fn check(node: &mut Node<'_, '_>) -> Checked<Self> {
        let offsets: Option<String> = node.field("offsets")?;
        let region = offsets.map(|name| node.parameters.region(&name)).transpose()?;
        let (input, residual, sites) = match (node.inputs, region.is_some()) {
            (&[input], false) => (input, None, None),
            (&[input, residual], false) => (input, Some(residual), None),
            (&[input, sites], true) => (input, None, Some(sites)),
            (&[input, residual, sites], true) => (input, Some(residual), Some(sites)),
            (all, _) => return Err(Error::Format(format!("it cannot take {} inputs", all.len()))),
        };
        let (depth, number) = node.numbers(input)?;
        ensure!(number == Number::Unsigned, Format, "node {input} is not unsigned bytes");
        if let Some(sites) = sites {
            node.lies_on(input, Kind::Cells)?;
            node.sites(sites, Kind::Cells)?;
        }
        let (volume, name) =
            (region.as_ref().map_or(1, |own| own.volume()), node.field::<String>("weight")?);
        let (given, [.., channels]) =
            node.parameters.bytes(&name, [Some(volume), Some(depth), None])?;
        let (relu, is_bytes): (bool, bool) = (node.field("relu")?, node.field("bytes")?);
        node.number = if is_bytes { Number::of_bytes(relu) } else { Number::Float };

        let (rows, columns) = (depth.next_multiple_of(4), node.number.padded(channels));
        let mut values = memory::zero_rows(volume * rows, columns)?;
        for (at, row) in given.chunks_exact(channels).enumerate() {
            values[(at / depth * rows + at % depth) * columns..][..channels].copy_from_slice(row);
        }
        let weights =
            Int8Weights::new(Weights::new(&values, volume, rows, columns)?, &exec::Serial)?;
        let mut residual_scale = None;
        let vector = |node: &mut Node<'_, '_>, field, len: usize| {
            let mut values = node.floats(field, [Some(channels)])?.0.to_vec();
            values.resize(len, 0.0);
            Ok::<_, Error>(values)
        };
        if let Some(residual) = residual {
            let (width, number) = node.numbers(residual)?;
            let is_alike = sites.is_none_or(|sites| node.steps[residual].sites == sites);
            ensure!(width == channels && is_alike, Format, "its residual is not shaped as it is");
            if number != Number::Float {
                residual_scale = Some(vector(node, "residual_scale", number.padded(channels))?);
            }
        }
        let (scale, bias) = (vector(node, "scale", columns)?, vector(node, "bias", columns)?);
        let (shape, needs) = match &region {
            Some(region) => (Shape::Placed(channels), Needs::Pairs(Arc::clone(region))),
            None => (Shape::RowWise(channels), Needs::Identity),
        };
        Ok((
            Self { region, weights, scale, bias, residual_scale, relu },
            shape,
            needs,
            Role::Quantized,
        ))
    }

    fn reach(&self, _: Grids) -> Reach {
        self.region.as_deref().map_or(Reach::SameRows, Reach::of_kernel)
    }

    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        fn bytes<B: bytemuck::Pod>(words: Rows<'_, f32>) -> strewn::Result<Rows<'_, B>> {
            Rows::new(bytemuck::cast_slice(words.data()), words.rows(), 4 * words.width())
        }
        let residual = match (context.inputs.get(1), &self.residual_scale) {
            (Some(&rows), Some(scale)) => Some(Residual::Int8(bytes(rows)?, scale)),
            (rows, _) => rows.copied().map(Residual::Float),
        };
        let rescaling =
            Rescaling { scale: &self.scale, bias: &self.bias, residual, relu: self.relu };
        let (input, pairs, exec) =
            (bytes(context.inputs[0])?, context.plan().pairs(), context.exec);
        if context.step.number == Number::Float {
            return forward_int8(input, &self.weights, pairs, rescaling, context.out(), exec);
        }
        let out = bytemuck::cast_slice_mut::<_, i8>(context.out().into_data());
        let out = RowsMut::new(out, context.rows, self.scale.len())?;
        forward_int8(input, &self.weights, pairs, rescaling, out, exec)
    }
}
