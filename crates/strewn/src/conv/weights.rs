//! A layer's weights, as given and as the kernel reads them.

use super::panels::{Panels, check_groups};
use crate::Float;
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor};
use crate::memory::Aligned;
use crate::simd::TileShape;

/// Weights of shape (offsets, input channels / groups, output channels), row-major.
#[derive(Debug, Clone, Copy)]
pub struct Weights<'a, T> {
    values: &'a [T],
    volume: usize,
    inputs: usize,
    outputs: usize,
    groups: usize,
}

impl<'a, T> Weights<'a, T> {
    /// One matrix of `inputs` rows and `outputs` columns for each of `volume` offsets.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if `values` has another length.
    pub fn new(values: &'a [T], volume: usize, inputs: usize, outputs: usize) -> Result<Self> {
        Self::grouped(values, volume, inputs, outputs, 1)
    }

    /// Weights with which each of `groups` blocks of outputs reads only its own block of inputs.
    ///
    /// # Errors
    /// If the groups do not divide the channels, or `values` has another length.
    pub fn grouped(
        values: &'a [T],
        volume: usize,
        inputs: usize,
        outputs: usize,
        groups: usize,
    ) -> Result<Self> {
        check_groups(inputs, outputs, groups)?;
        check_len("the kernel", values.len(), [volume, inputs / groups, outputs])?;
        Ok(Self { values, volume, inputs, outputs, groups })
    }
}

pub(super) fn check_len(name: &str, len: usize, shape: [usize; 3]) -> Result<()> {
    ensure!(
        shape.into_iter().try_fold(1, usize::checked_mul) == Some(len),
        Shape,
        "{name} has {len} values, but needs the shape {shape:?}"
    );
    Ok(())
}

/// Weights in the order that the register tile reads them. Pack once and run many times.
#[derive(Debug)]
pub struct PackedWeights<T> {
    pub(super) values: Aligned<T>,
    pub(super) panels: Panels,
    pub(super) volume: usize,
}

impl<T: Float> PackedWeights<T> {
    /// Packs `weights` for the forward pass.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the copy cannot be allocated.
    pub fn new(weights: Weights<'_, T>, exec: &dyn Executor) -> Result<Self> {
        Self::pack(weights, false, TileShape::native(), exec)
    }

    /// Packs the transpose of each matrix, for the input gradient.
    ///
    /// # Errors
    /// As for [`PackedWeights::new`].
    pub fn transposed(weights: Weights<'_, T>, exec: &dyn Executor) -> Result<Self> {
        Self::pack(weights, true, TileShape::native(), exec)
    }

    pub(super) fn pack(
        weights: Weights<'_, T>,
        transpose: bool,
        shape: TileShape,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let Weights { values: given, volume, inputs, outputs, groups } = weights;
        let (from, to) = if transpose { (outputs, inputs) } else { (inputs, outputs) };
        let panels = Panels::new::<T>(shape, from, to, groups)?;
        let (rows, matrix_len) = (inputs / groups, panels.matrix_len());
        let mut values = exec::aligned_zeros(exec, volume, matrix_len)?;
        let chunks = Chunks::by_cost(volume, matrix_len);
        exec::for_each_chunk_mut(exec, &mut values, chunks.size() * matrix_len, |chunk, packed| {
            for (offset, packed) in chunks.range(chunk).zip(packed.chunks_exact_mut(matrix_len)) {
                let matrix = &given[offset * rows * outputs..][..rows * outputs];
                for panel in &panels.list {
                    let packed = &mut packed[panel.column * panels.depth..];
                    let packed = packed.chunks_exact_mut(panel.vectors * panels.lanes);
                    for (step, packed) in packed.take(panels.depth).enumerate() {
                        let packed = &mut packed[..panel.channels];
                        if transpose {
                            let first = panel.output % rows * outputs + panel.input + step;
                            let column = matrix[first..].iter().step_by(outputs);
                            packed.iter_mut().zip(column).for_each(|(to, from)| *to = *from);
                        } else {
                            let row = &matrix[step * outputs + panel.output..];
                            packed.copy_from_slice(&row[..panel.channels]);
                        }
                    }
                }
            }
        });
        Ok(Self { values, panels, volume })
    }

    /// The number of input channels.
    pub fn inputs(&self) -> usize {
        self.panels.inputs
    }

    /// The number of output channels.
    pub fn outputs(&self) -> usize {
        self.panels.outputs
    }
}
