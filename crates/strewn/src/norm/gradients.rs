//! Batch norm's gradients, and those of the ReLU after it.

use super::{Affine, Spans, per_channel, sum_blocks, write_spans};
use crate::exec::{Executor, SharedMut};
use crate::simd::vectorized;
use crate::{Accumulator, Element, Float, Result, Rows, RowsMut};

/// Where a gradient gets through the ReLU that followed a norm.
#[derive(Debug, Clone, Copy)]
pub enum Gate<'a, S: Element> {
    /// Everywhere: there was none.
    Open,
    /// Where this map of the input is positive, which needs no saved output.
    Norm(Affine<'a, S::Wide>),
    /// Where this output is positive.
    Output(Rows<'a, S>),
}

/// A [`Gate`], a gradient and the norm's input, ready to be taken span by span.
struct Gated<'a, S: Element> {
    input: &'a [S],
    gradient: &'a [S],
    output: Option<&'a [S]>,
    norm: Option<[Vec<S::Wide>; 3]>,
}

impl<'a, S: Element<Wide: Float>> Gated<'a, S> {
    fn new(input: Rows<'a, S>, gradient: Rows<'a, S>, gate: Gate<'a, S>) -> Result<Self> {
        gradient.expect_shape("the gradient", input.rows(), input.width())?;
        let mut gated =
            Self { input: input.data(), gradient: gradient.data(), output: None, norm: None };
        match gate {
            Gate::Open => {}
            Gate::Norm(affine) => gated.norm = Some(affine.repeated(Spans::of(input))?),
            Gate::Output(output) => {
                output.expect_shape("the output", input.rows(), input.width())?;
                gated.output = Some(output.data());
            }
        }
        Ok(gated)
    }

    /// Calls `take(at, input, gradient)` on each value of a span, with zero where the gate is shut.
    #[inline(always)]
    fn for_each(&self, first: usize, len: usize, mut take: impl FnMut(usize, S::Wide, S::Wide)) {
        let input = &self.input[first..][..len];
        let gradient = &self.gradient[first..][..len];
        let passed = |at: usize, output: S::Wide| {
            let slope = gradient[at].widen();
            if output <= S::Wide::ZERO { S::Wide::ZERO } else { slope }
        };
        if let Some(output) = self.output {
            let output = &output[first..][..len];
            for at in 0..len {
                take(at, input[at].widen(), passed(at, output[at].widen()));
            }
        } else if let Some([mean, scale, shift]) = &self.norm {
            let mean = &mean[..len];
            let scale = &scale[..len];
            let shift = &shift[..len];
            for at in 0..len {
                let value = input[at].widen();
                take(at, value, passed(at, (value - mean[at]) * scale[at] + shift[at]));
            }
        } else {
            for at in 0..len {
                take(at, input[at].widen(), gradient[at].widen());
            }
        }
    }
}

/// For each channel the sum of `gradient`, and then for each the sum of
/// `gradient * (input - mean)`. All of batch norm's gradients follow from these. The gradient first
/// goes through the ReLU's `gate`, and that result is also written to `passed`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or channels.
pub fn gradient_sums<S: Element<Wide: Float>>(
    input: Rows<'_, S>,
    gradient: Rows<'_, S>,
    mean: &[S::Wide],
    gate: Gate<'_, S>,
    passed: Option<RowsMut<'_, S>>,
    exec: &dyn Executor,
) -> Result<Vec<f64>> {
    let gated = Gated::new(input, gradient, gate)?;
    let spans = Spans::of(input);
    per_channel("the mean", mean, input.width())?;
    if let Some(passed) = &passed {
        passed.as_rows().expect_shape("the passed gradient", input.rows(), input.width())?;
    }
    let mean = spans.repeat(|at| mean[at]);
    let passed = passed.map(|out| SharedMut::new(out.into_data()));
    sum_blocks::<S::Wide, 2>(spans, exec, |block, sums| {
        let (sums, products) = sums.split_at_mut(spans.span);
        vectorized(
            #[inline(always)]
            || {
                for first in block.clone().step_by(spans.span) {
                    let len = spans.span.min(block.end - first);
                    let sums = &mut sums[..len];
                    let products = &mut products[..len];
                    let mean = &mean[..len];
                    gated.for_each(
                        first,
                        len,
                        #[inline(always)]
                        |at, value, slope| {
                            sums[at] += slope;
                            products[at] += slope * (value - mean[at]);
                        },
                    );
                    if let Some(passed) = &passed {
                        // SAFETY: each block belongs to one task.
                        let out = unsafe { passed.part(first, len) };
                        gated.for_each(
                            first,
                            len,
                            #[inline(always)]
                            |at, _, slope| out[at] = S::narrow(slope),
                        );
                    }
                }
            },
        );
    })
}

/// Writes `gradient * gain + affine(input)` to `out`, the form of batch norm's input gradient. The
/// gradient first goes through the ReLU's `gate`.
///
/// With `n` rows, inverse deviation `r`, and the sums `s` and `p` of [`gradient_sums`]: the gain is
/// `weight * r`, the scale `-gain * r * r * p / n`, and the shift `-gain * s / n`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or channels.
pub fn input_gradient<S: Element<Wide: Float>>(
    input: Rows<'_, S>,
    gradient: Rows<'_, S>,
    gain: &[S::Wide],
    affine: Affine<'_, S::Wide>,
    gate: Gate<'_, S>,
    out: RowsMut<'_, S>,
    exec: &dyn Executor,
) -> Result<()> {
    let gated = Gated::new(input, gradient, gate)?;
    let spans = Spans::of(input);
    out.as_rows().expect_shape("the output", input.rows(), input.width())?;
    per_channel("the gain", gain, input.width())?;
    let [mean, scale, shift] = affine.repeated(spans)?;
    let gain = spans.repeat(|at| gain[at]);
    write_spans(
        spans,
        out,
        exec,
        #[inline(always)]
        |first, out| {
            let len = out.len();
            let gain = &gain[..len];
            let mean = &mean[..len];
            let scale = &scale[..len];
            let shift = &shift[..len];
            gated.for_each(
                first,
                len,
                #[inline(always)]
                |at, value, slope| {
                    out[at] =
                        S::narrow(slope * gain[at] + ((value - mean[at]) * scale[at] + shift[at]));
                },
            );
        },
    );
    Ok(())
}
