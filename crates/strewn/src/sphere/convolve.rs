//! The convolution, with its two sums in the cheaper order.

use super::fields::Source;
use super::layer::{Convolution, Layer};
use super::{Fields, FieldsMut, Stencil, direct, mix_first, weight_gradient};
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
    run(Convolution { layer, weights, bias, sink: Box::new(out.shared()) }, exec)
}

/// [`convolve`] with no bias, and [`weight_gradient`](super::weight_gradient()) for the same input
/// and `gradient`, which share one contraction where that is cheaper.
///
/// Given a layer's output gradient as `input` and its input as `gradient`, with the opposite stencil
/// and each group's weights transposed, this is the layer's whole backward pass.
///
/// # Errors
/// As for [`convolve`].
#[expect(clippy::too_many_arguments, reason = "it has the operands of two kernels")]
pub fn convolve_and_weight_gradient<E: Element<Wide: Float>>(
    input: Fields<'_, E>,
    weights: &[E::Wide],
    gradient: Fields<'_, E>,
    groups: usize,
    stencil: &Stencil<E::Wide>,
    out: FieldsMut<'_, E>,
    of_weights: &mut [E::Wide],
    exec: &dyn Executor,
) -> Result<()> {
    ensure!(gradient.extent == out.extent, Shape, "the gradient must have the output's shape");
    ensure!(
        of_weights.len() == weights.len(),
        Shape,
        "the weights and their gradient differ in size"
    );
    let layer = Layer::new(stencil, &input, [input.extent, out.extent], groups, weights.len())?;
    run_both(
        Convolution { layer, weights, bias: None, sink: Box::new(out.shared()) },
        &gradient,
        of_weights,
        exec,
    )
}

/// Whether to mix first, and the cost of each output row in the order chosen.
fn cheapest<T: Float>(layer: &Layer<'_, T>) -> (bool, Vec<f64>) {
    let costs = direct::row_costs(layer);
    match mix_first::row_costs(layer) {
        Some(other) if other.iter().sum::<f64>() < costs.iter().sum() => (true, other),
        _ => (false, costs),
    }
}

fn run<T: Float>(convolution: Convolution<'_, T>, exec: &dyn Executor) -> Result<()> {
    match cheapest(&convolution.layer) {
        (true, costs) => mix_first::run(convolution, &costs, exec),
        (false, costs) => direct::run(convolution, &costs, exec),
    }
}

fn run_both<T: Float>(
    convolution: Convolution<'_, T>,
    gradient: &dyn Source<T>,
    of_weights: &mut [T],
    exec: &dyn Executor,
) -> Result<()> {
    let layer = &Layer { ..convolution.layer };
    let mixing = layer.mixing_cost() * layer.stencil.output.points() as f64;
    if weight_gradient::can_mix(layer) && mixing < cheapest(layer).1.iter().sum() {
        return weight_gradient::run(layer, gradient, Some(convolution), of_weights, exec);
    }
    run(convolution, exec)?;
    weight_gradient::run(layer, gradient, None, of_weights, exec)
}
