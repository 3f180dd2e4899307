//! Merges a norm, a residual and a ReLU into the convolution before them.

use super::Program;
use crate::ops::{Id, Matrices, Role, Step};

/// If such a step is a GEMM's only reader, the fused GEMM replaces it, and the old one is dead.
pub(crate) fn fuse(program: &mut Program, weights: &mut [Matrices]) {
    let readers = program.readers();
    for id in (0..program.steps.len()).filter(|&id| readers[id] > 0) {
        if let Some(fused) = fused(&program.steps, id, &readers, weights) {
            program.steps[id] = fused;
        }
    }
}

fn fused(steps: &[Step], id: Id, readers: &[usize], weights: &mut [Matrices]) -> Option<Step> {
    let Step { role, inputs, .. } = &steps[id];
    // The epilogue's order is fixed: bias, residual, ReLU.
    let open = |input: Id, after_residual: bool| match steps[input] {
        Step { role: Role::Gemm(matrices), relu: false, ref inputs, .. }
            if readers[input] == 1 && (after_residual || inputs.len() == 1) =>
        {
            Some((steps[input].clone(), matrices))
        }
        _ => None,
    };
    match role {
        Role::Affine { scale, shift } => {
            let (gemm, matrices) = open(inputs[0], false)?;
            weights[matrices].fold(scale, shift);
            Some(gemm)
        }
        Role::Add => {
            // The later one is taken if it can be, since moving it keeps no input alive for longer.
            let early = inputs[0].min(inputs[1]);
            let late = inputs[0].max(inputs[1]);
            [(late, early), (early, late)].into_iter().find_map(|(gemm, residual)| {
                let mut gemm = open(gemm, false)?.0;
                gemm.inputs.push(residual);
                Some(gemm)
            })
        }
        Role::Relu => Some(Step { relu: true, ..open(inputs[0], true)?.0 }),
        _ => None,
    }
}
