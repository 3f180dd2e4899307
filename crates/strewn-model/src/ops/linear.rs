//! Each row times one matrix.

use strewn::conv::{self, Epilogue};

use super::parameters::Packed;
use super::prelude::*;

/// Multiplies over its plan's pairs by the matrices of this number, with all that was fused into it.
#[derive(Debug)]
pub(super) struct Gemm(pub(super) usize);

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Gemm> {
    let (matrices, width) = node.matrices(None, node.widths::<1>()?[0])?;
    Ok((Gemm(matrices), Shape::RowWise(width), Needs::Identity, Role::Gemm(matrices)))
}

impl Operator for Gemm {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let Packed { weights, int16, bias } = &context.weights[self.0];
        let residual = context.inputs.get(1).map(|residual| residual.floats());
        let epilogue =
            Epilogue { bias: bias.as_deref(), norm: None, residual, relu: context.step.relu };
        let input = context.input(0);
        let pairs = context.plan().pairs();
        match int16 {
            Some(weights) => {
                conv::forward_int16(input, weights, pairs, epilogue, context.out(), context.exec)
            }
            None => conv::forward(input, weights, pairs, epilogue, context.out(), context.exec),
        }
    }
}
