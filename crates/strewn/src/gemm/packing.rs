//! A layer's weights, as given and as the kernel reads them.

use bytemuck::Pod;

use super::{Panels, Precision, check_groups};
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

pub(crate) fn check_len(name: &str, len: usize, shape: [usize; 3]) -> Result<()> {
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
    pub(crate) values: Aligned<T>,
    pub(crate) panels: Panels,
    pub(crate) volume: usize,
}

impl<T: Float> PackedWeights<T> {
    /// Packs `weights` for the forward pass.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the copy cannot be allocated.
    pub fn new(weights: Weights<'_, T>, exec: &dyn Executor) -> Result<Self> {
        Self::pack::<T>(weights, false, TileShape::native(), exec)
    }

    /// Packs the transpose of each matrix, for the input gradient.
    ///
    /// # Errors
    /// As for [`PackedWeights::new`].
    pub fn transposed(weights: Weights<'_, T>, exec: &dyn Executor) -> Result<Self> {
        Self::pack::<T>(weights, true, TileShape::native(), exec)
    }
}

impl<T> PackedWeights<T> {
    pub(crate) fn pack<P: Precision<Weight = T>>(
        weights: Weights<'_, T>,
        transpose: bool,
        shape: TileShape,
        exec: &dyn Executor,
    ) -> Result<Self>
    where
        T: Pod + Send + Sync,
    {
        let Weights { values: given, volume, inputs, outputs, groups } = weights;
        let (from, to) = if transpose { (outputs, inputs) } else { (inputs, outputs) };
        let panels = Panels::new::<P>(shape, from, to, groups)?;
        let (rows, matrix_len) = (inputs / groups, panels.matrix_len());
        let mut values = exec::aligned_zeros(exec, volume, matrix_len)?;
        let chunks = Chunks::by_cost(volume, matrix_len);
        exec::for_each_chunk_mut(exec, &mut values, chunks.size() * matrix_len, |chunk, packed| {
            for (offset, packed) in chunks.range(chunk).zip(packed.chunks_exact_mut(matrix_len)) {
                let matrix = &given[offset * rows * outputs..][..rows * outputs];
                // A constant step leaves plain copies.
                match panels.packing.step {
                    1 => pack_matrix(matrix, [rows, outputs], transpose, &panels, 1, packed),
                    step => pack_matrix(matrix, [rows, outputs], transpose, &panels, step, packed),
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

#[inline(always)]
fn pack_matrix<T: Copy>(
    matrix: &[T],
    [rows, columns]: [usize; 2],
    transpose: bool,
    panels: &Panels,
    step: usize,
    packed: &mut [T],
) {
    for panel in &panels.list {
        let packed = &mut packed[panel.column * panels.packed_depth..];
        let step_len = panel.vectors * panels.packing.lanes * step;
        for channel in 0..panels.depth {
            let packed = &mut packed[channel / step * step_len..][..panel.channels * step];
            let places = packed.chunks_exact_mut(step).map(|weights| &mut weights[channel % step]);
            let row = channel * columns + panel.output;
            if transpose {
                let column = &matrix[panel.output % rows * columns + panel.input + channel..];
                places.zip(column.iter().step_by(columns)).for_each(|(to, from)| *to = *from);
            } else if step > 1 {
                places.zip(&matrix[row..]).for_each(|(to, from)| *to = *from);
            } else {
                packed.copy_from_slice(&matrix[row..][..panel.channels]);
            }
        }
    }
}
