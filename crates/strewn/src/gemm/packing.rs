//! A layer's weights, as given and as the kernel reads them.

use bytemuck::Pod;

use super::{Panels, Precision, check_groups};
use crate::Float;
use crate::error::{Result, ensure};
use crate::exec::{self, Executor};
use crate::memory::Aligned;
use crate::simd::TileShape;

/// Weights of shape (offsets, input channels / groups, output channels), row-major.
#[derive(Debug, Clone, Copy)]
pub struct Weights<'a, T> {
    values: &'a [T],
    pub(crate) volume: usize,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    pub(crate) groups: usize,
    /// How far apart offsets, input channels and output channels lie.
    strides: [usize; 3],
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
        let strides = [inputs / groups * outputs, outputs, 1];
        Ok(Self { values, volume, inputs, outputs, groups, strides })
    }

    /// The same values, taken to have the shape (output channels, offsets, input channels / groups).
    #[must_use]
    pub fn outputs_first(self) -> Self {
        let depth = self.inputs / self.groups;
        Self { strides: [depth, 1, self.volume * depth], ..self }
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
    /// Lays the weights out for the microkernel of `P`.
    pub(crate) fn pack<P: Precision>(
        weights: Weights<'_, T>,
        transpose: bool,
        shape: TileShape,
        exec: &dyn Executor,
    ) -> Result<Self>
    where
        T: Pod + Send + Sync,
    {
        let Weights { volume, inputs, outputs, groups, .. } = weights;
        let (from, to) = if transpose { (outputs, inputs) } else { (inputs, outputs) };
        let panels = Panels::new::<P>(shape, from, to, groups)?;
        // A constant step leaves plain copies.
        let pack = |offset, packed: &mut [T]| match panels.packing.step {
            1 => pack_matrix(weights, offset, transpose, &panels, 1, packed),
            step => pack_matrix(weights, offset, transpose, &panels, step, packed),
        };
        let values = exec::aligned_rows(exec, volume, panels.matrix_len(), pack)?;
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
    weights: Weights<'_, T>,
    offset: usize,
    transpose: bool,
    panels: &Panels,
    step: usize,
    packed: &mut [T],
) {
    let Weights { values, inputs, groups, strides: [by_offset, by_input, by_output], .. } = weights;
    for panel in &panels.list {
        let (first, by_channel, by_column) = if transpose {
            (
                panel.output % (inputs / groups) * by_input + panel.input * by_output,
                by_output,
                by_input,
            )
        } else {
            (panel.output * by_output, by_input, by_output)
        };
        let packed = &mut packed[panel.column * panels.packed_depth..];
        let step_len = panel.vectors * panels.packing.lanes * step;
        for channel in 0..panels.depth {
            let packed = &mut packed[channel / step * step_len..][..panel.channels * step];
            let row = &values[offset * by_offset + first + channel * by_channel..];
            if step == 1 && by_column == 1 {
                // A call for each short row would take longer than its copy.
                let ((blocks, rest), (given, last)) =
                    (packed.as_chunks_mut::<8>(), row[..panel.channels].as_chunks::<8>());
                for (block, given) in blocks.iter_mut().zip(given) {
                    *block = *std::hint::black_box(given);
                }
                rest.iter_mut().zip(last).for_each(|(to, from)| *to = *from);
            } else {
                let places =
                    packed.chunks_exact_mut(step).map(|weights| &mut weights[channel % step]);
                places.zip(row.iter().step_by(by_column)).for_each(|(to, from)| *to = *from);
            }
        }
    }
}
