//! Functions of one value. The common ones have no branch or call, so that their loops vectorise.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::prelude::*;

/// Variants without fields keep their braces, so that serde refuses a field that it does not know.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(tag = "function", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Unary {
    Relu {},
    LeakyRelu { slope: f32 },
    Elu { alpha: f32 },
    Gelu {},
    GeluTanh {},
    Sigmoid {},
    Silu {},
    Tanh {},
    Softplus {},
    Clamp { min: Option<f32>, max: Option<f32> },
    Abs {},
    Exp {},
    Log {},
    Sin {},
    Cos {},
    Power { exponent: f32 },
}

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Unary> {
    let function = node.all_fields()?;
    let role = if function == (Unary::Relu {}) { Role::Relu } else { Role::Plain };
    Ok((function, Shape::RowWise(node.widths::<1>()?[0]), Needs::Nothing, role))
}

impl Operator for Unary {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let input = context.input(0).data();
        let out = context.out().into_data();
        // The engine's own loops for these two vectorise, which the standard library's do not.
        if let Self::Sin {} | Self::Cos {} = self {
            let wave =
                if *self == (Self::Sin {}) { strided::Unary::Sin } else { strided::Unary::Cos };
            let shape = [input.len()];
            let input = View::new(input, &shape)?;
            let mut out = ViewMut::new(out, &shape)?;
            return strided::unary(wave, &input, &mut out, context.exec);
        }
        exec::for_each_chunk_mut(context.exec, out, TASK_VALUES, |chunk, out| {
            vectorized(
                #[inline(always)]
                || evaluate(*self, &input[chunk * TASK_VALUES..], out),
            );
        });
        Ok(())
    }
}

#[inline(always)]
fn evaluate(function: Unary, input: &[f32], out: &mut [f32]) {
    macro_rules! each {
        ($x:ident => $value:expr) => {
            for (out, &$x) in out.iter_mut().zip(input) {
                *out = $value;
            }
        };
    }
    match function {
        Unary::Relu {} => each!(x => if x < 0.0 { 0.0 } else { x }),
        Unary::LeakyRelu { slope } => each!(x => if x < 0.0 { x * slope } else { x }),
        Unary::Elu { alpha } => each!(x => if x < 0.0 { alpha * (exp(x) - 1.0) } else { x }),
        Unary::Gelu {} => each!(x => x * normal_distribution(x)),
        Unary::GeluTanh {} => {
            let gain = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
            each!(x => x * sigmoid(gain * (x + 0.044_715 * x * x * x)));
        }
        Unary::Sigmoid {} => each!(x => sigmoid(x)),
        Unary::Silu {} => each!(x => x * sigmoid(x)),
        Unary::Tanh {} => each!(x => tanh(x)),
        Unary::Softplus {} => each!(x => x.max(0.0) + exp(-x.abs()).ln_1p()),
        Unary::Clamp { min, max } => {
            let min = min.unwrap_or(f32::NEG_INFINITY);
            let max = max.unwrap_or(f32::INFINITY);
            each!(x => {
                let raised = if x < min { min } else { x };
                if raised > max { max } else { raised }
            });
        }
        Unary::Abs {} => each!(x => x.abs()),
        Unary::Exp {} => each!(x => exp(x)),
        Unary::Log {} => each!(x => x.ln()),
        Unary::Sin {} | Unary::Cos {} => unreachable!("the strided engine has these"),
        Unary::Power { exponent: 2.0 } => each!(x => x * x),
        Unary::Power { exponent: 0.5 } => each!(x => x.sqrt()),
        Unary::Power { exponent: -0.5 } => each!(x => x.sqrt().recip()),
        Unary::Power { exponent: -1.0 } => each!(x => x.recip()),
        Unary::Power { exponent } => each!(x => x.powf(exponent)),
    }
}

#[inline(always)]
fn polynomial<const TERMS: usize>(x: f32, highest_first: [f32; TERMS]) -> f32 {
    let mut sum = highest_first[0];
    for coefficient in &highest_first[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    (1.0 + exp(-x)).recip()
}

#[inline(always)]
fn tanh(x: f32) -> f32 {
    // Near zero the exponential form cancels, and the Taylor series does not.
    let near = x * polynomial(x * x, [-17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    if x.abs() < 0.2 { near } else { 1.0 - 2.0 * sigmoid(-2.0 * x) }
}

/// By formula 7.1.26 of Abramowitz and Stegun, whose error is below 1.5e-7.
#[inline(always)]
fn normal_distribution(x: f32) -> f32 {
    let z = x.abs() * FRAC_1_SQRT_2;
    let t = (1.0 + 0.327_591_1 * z).recip();
    let series =
        polynomial(t, [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6]);
    let tail = 0.5 * t * series * exp(-z * z);
    if x < 0.0 { tail } else { 1.0 - tail }
}
