//! A matrix for each offset of a kernel.

use super::linear::Gemm;
use super::prelude::*;

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Gemm> {
    let inputs = node.moves(Kind::Cells, Kind::Cells)?;
    let region = node.region()?;
    let (matrices, width) = node.matrices(Some(region.volume()), inputs)?;
    let shape = Shape::Placed(width, Reach::of_kernel(&region));
    Ok((Gemm(matrices), shape, Needs::Pairs(region), Role::Gemm(matrices)))
}
