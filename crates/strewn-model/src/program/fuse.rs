//! Merges a norm, a residual and a ReLU into the convolution before them.

use super::{Id, Matrices, Program, RowWise, Step, Work};
use crate::format::{Binary, Unary};

/// A product that only one such step reads takes that step's place, and leaves its own dead.
pub(crate) fn fuse(program: &mut Program, weights: &mut [Matrices]) {
    let readers = program.readers();
    for id in (0..program.steps.len()).filter(|&id| readers[id] > 0) {
        if let Some(fused) = fused(&program.steps, id, &readers, weights) {
            program.steps[id] = fused;
        }
    }
}

fn fused(steps: &[Step], id: Id, readers: &[usize], weights: &mut [Matrices]) -> Option<Step> {
    let Step { work: Work::RowWise(work), inputs, width, .. } = &steps[id] else { return None };
    // The epilogue's order is fixed: bias, residual, ReLU.
    let open = |input: Id, after_residual: bool| match steps[input] {
        Step { work: Work::Product { matrices, relu: false, .. }, ref inputs, .. }
            if readers[input] == 1 && (after_residual || inputs.len() == 1) =>
        {
            Some((steps[input].clone(), matrices))
        }
        _ => None,
    };
    match work {
        RowWise::Affine { scale, shift } => {
            let (product, matrices) = open(inputs[0], false)?;
            weights[matrices].fold(scale, shift);
            Some(product)
        }
        RowWise::Binary(Binary::Add) if inputs.iter().all(|&at| steps[at].width == *width) => {
            // The later one is taken if it can be, since moving it keeps no input alive for longer.
            let (early, late) = (inputs[0].min(inputs[1]), inputs[0].max(inputs[1]));
            [(late, early), (early, late)].into_iter().find_map(|(product, residual)| {
                let mut product = open(product, false)?.0;
                product.inputs.push(residual);
                Some(product)
            })
        }
        RowWise::Unary(Unary::Relu {}) => {
            let mut product = open(inputs[0], true)?.0;
            if let Work::Product { relu, .. } = &mut product.work {
                *relu = true;
            }
            Some(product)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use strewn::exec::Serial;

    use super::*;
    use crate::Model;

    #[test]
    fn a_residual_block_is_two_products() {
        let fixture = include_bytes!("../../tests/fixtures/version-1.safetensors");
        let program = Model::from_bytes(fixture, &Serial).unwrap().schedule.program;
        let block = program.live().filter(|(_, step)| step.layer.starts_with("block"));
        let found: Vec<_> = block
            .map(|(_, step)| {
                (matches!(step.work, Work::Product { relu: true, .. }), step.inputs.len())
            })
            .collect();
        assert_eq!(found, [(true, 1), (true, 2)]);
    }
}
