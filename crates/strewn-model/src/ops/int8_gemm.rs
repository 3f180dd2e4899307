//! A convolution or linear map in int8, with its residual, ReLU and rescaling.

use strewn::conv::{Int8Output, Int8Weights, Rescaling, Residual, Weights, forward_int8};

use super::int8_guards;
use super::prelude::*;

#[derive(Debug)]
pub(super) struct Int8Gemm {
    weights: Int8Weights,
    /// These three are padded to the width of their rows.
    scale: Vec<f32>,
    bias: Vec<f32>,
    residual_scale: Option<Vec<f32>>,
    relu: bool,
}

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Int8Gemm> {
    let offsets: Option<String> = node.field("offsets")?;
    let region = offsets.map(|name| node.parameters.region(&name)).transpose()?;
    let (input, residual, sites) = match (node.inputs, region.is_some()) {
        (&[input], false) => (input, None, None),
        (&[input, residual], false) => (input, Some(residual), None),
        (&[input, sites], true) => (input, None, Some(sites)),
        (&[input, residual, sites], true) => (input, Some(residual), Some(sites)),
        (all, _) => return Err(Error::Format(format!("it cannot take {} inputs", all.len()))),
    };
    let (depth, dtype) = node.typed(input)?;
    ensure!(dtype == Dtype::UInt8, Format, "node {input} is not unsigned int8");
    if let Some(sites) = sites {
        node.lies_on(input, Kind::Cells)?;
        node.sites(sites, Kind::Cells)?;
    }
    let volume = region.as_ref().map_or(1, |own| own.volume());
    let name = node.field::<String>("weight")?;
    let (given, [.., channels]) = node.parameters.int8(&name, [Some(volume), Some(depth), None])?;
    let relu: bool = node.field("relu")?;
    let is_int8: bool = node.field("bytes")?;
    node.dtype = match (is_int8, relu) {
        (false, _) => Dtype::Float,
        (true, false) => Dtype::Int8,
        (true, true) => Dtype::UInt8,
    };

    let rows = depth.next_multiple_of(4);
    let columns = node.dtype.padded(channels);
    let mut values = memory::zero_rows(volume * rows, columns)?;
    for (at, row) in given.chunks_exact(channels).enumerate() {
        values[(at / depth * rows + at % depth) * columns..][..channels].copy_from_slice(row);
    }
    let weights = Int8Weights::new(Weights::new(&values, volume, rows, columns)?, &exec::Serial)?;
    let mut residual_scale = None;
    let vector = |node: &mut Node<'_, '_>, field, len: usize| {
        let mut values = node.floats(field, [Some(channels)])?.0.to_vec();
        values.resize(len, 0.0);
        Ok::<_, Error>(values)
    };
    if let Some(residual) = residual {
        let (width, dtype) = node.typed(residual)?;
        let is_alike = sites.is_none_or(|sites| node.steps[residual].sites == sites);
        ensure!(width == channels && is_alike, Format, "its residual is not shaped as it is");
        if dtype != Dtype::Float {
            residual_scale = Some(vector(node, "residual_scale", dtype.padded(channels))?);
        }
    }
    let scale = vector(node, "scale", columns)?;
    let bias = vector(node, "bias", columns)?;
    let (shape, needs) = match region {
        Some(region) => (Shape::Placed(channels, Reach::of_kernel(&region)), Needs::Pairs(region)),
        None => (Shape::RowWise(channels), Needs::Identity),
    };
    let gemm = Int8Gemm { weights, scale, bias, residual_scale, relu };
    Ok((gemm, shape, needs, Role::Int8Gemm))
}

impl Operator for Int8Gemm {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        match context.any_out() {
            FeaturesMut::Float(out) => self.multiply(context, out.into_data(), f32::NAN),
            FeaturesMut::Int8(out) => {
                let out = out.into_data();
                self.multiply(context, out, int8_guards::NAN)?;
                let out = Rows::new(out, context.rows, self.scale.len())?;
                int8_guards::check_saturation(out, &context.step.layer)
            }
        }
    }
}

impl Int8Gemm {
    fn multiply<O: Int8Output>(
        &self,
        context: &mut Context<'_>,
        out: &mut [O],
        nan: O,
    ) -> strewn::Result<()> {
        let residual = match (context.inputs.get(1), &self.residual_scale) {
            (Some(rows), Some(scale)) => Some(Residual::Int8(rows.int8(), scale)),
            (rows, _) => rows.map(|rows| Residual::Float(rows.floats())),
        };
        let rescaling =
            Rescaling { scale: &self.scale, bias: &self.bias, residual, relu: self.relu };
        let input = context.inputs[0].int8();
        let input = Rows::new(bytemuck::cast_slice(input.data()), input.rows(), input.width())?;
        let pairs = context.plan().pairs();
        let rows = RowsMut::new(out, context.rows, self.scale.len())?;
        forward_int8(input, &self.weights, pairs, rescaling, rows, context.exec)?;
        if let Some(Residual::Float(rows)) = residual {
            context.int8_has_nan |= !int8_guards::all_finite(rows.data());
        }
        if context.int8_has_nan {
            int8_guards::spread_nan(context.inputs, pairs, out, nan, context.exec)?;
        }
        Ok(())
    }
}
