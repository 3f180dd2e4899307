//! Convolution of `bf16` features with `bf16` weights, multiplied as they are.

use super::epilogue::Epilogue;
use super::forward::gather_gemm;
use super::source::Source;
use crate::coords::KernelMap;
use crate::exec::Executor;
use crate::gemm::bfloat16::Bf16;
use crate::gemm::{PackedWeights, Weights};
use crate::simd::TileShape;
use crate::{Result, Rows, RowsMut, bf16};

/// Weights for [`forward_bf16`].
#[derive(Debug)]
pub struct Bf16Weights(PackedWeights<bf16>);

impl Bf16Weights {
    /// Packs `weights`, or with `transpose` each matrix's transpose.
    ///
    /// Gives `None` for an odd number of channels in a group, and on a processor that has no fast
    /// instruction for them.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the copy cannot be allocated.
    pub fn new(
        weights: Weights<'_, bf16>,
        transpose: bool,
        exec: &dyn Executor,
    ) -> Result<Option<Self>> {
        let depth = if transpose { weights.outputs } else { weights.inputs } / weights.groups;
        let shape = TileShape::native();
        if !depth.is_multiple_of(2) || Bf16::detect(shape).is_none() {
            return Ok(None);
        }
        PackedWeights::pack::<Bf16>(weights, transpose, shape, exec)
            .map(|packed| Some(Self(packed)))
    }
}

/// As [`forward`](super::forward), but that denormal values count as zero.
///
/// # Errors
/// As for [`forward`](super::forward).
pub fn forward_bf16(
    input: Rows<'_, bf16>,
    Bf16Weights(weights): &Bf16Weights,
    map: &KernelMap,
    epilogue: Epilogue<'_, bf16>,
    out: RowsMut<'_, bf16>,
    exec: &dyn Executor,
) -> Result<()> {
    epilogue.check(map.targets(), weights.outputs())?;
    let source = Source::direct(input);
    gather_gemm::<Bf16, _>(source, weights.matrices(), map, epilogue.bias, epilogue, out, exec)
}
