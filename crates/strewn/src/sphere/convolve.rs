//! The convolution, in whichever order of its sums is cheapest.

use super::layer::{Convolution, Layer};
use super::{Fields, FieldsMut, Stencil, direct, mix_first};
use crate::error::ensure;
use crate::exec::Executor;
use crate::{Element, Float, Result};

/// Filters each channel with each basis function and mixes the results, one row at a time.
///
/// `weights` has shape (output channels, input channels / groups, basis functions). Half types are
/// summed in `f32` and rounded once.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands do not fit each other, and
/// [`Error::Argument`](crate::Error::Argument) if the groups do not divide the channels.
pub fn convolve<E: Element<Wide: Float>>(
    input: Fields<'_, E>,
    weights: &[E::Wide],
    bias: Option<&[E::Wide]>,
    groups: usize,
    stencil: &Stencil<E::Wide>,
    out: FieldsMut<'_, E>,
    exec: &dyn Executor,
) -> Result<()> {
    let layer = Layer::new(stencil, &input, [input.extent, out.extent], groups, weights.len())?;
    let channels = out.extent.channels;
    let biases = bias.map_or(channels, <[_]>::len);
    ensure!(biases == channels, Shape, "the bias has {biases} channels, but needs {channels}");
    run(&Convolution { layer, weights, bias, sink: &out.shared() }, exec)
}

fn run<T: Float>(convolution: &Convolution<'_, T>, exec: &dyn Executor) -> Result<()> {
    let costs = direct::row_costs(&convolution.layer);
    let total = |costs: &[f64]| costs.iter().sum::<f64>();
    match mix_first::row_costs(&convolution.layer) {
        Some(other) if total(&other) < total(&costs) => mix_first::run(convolution, &other, exec),
        _ => direct::run(convolution, &costs, exec),
    }
}
