//! A layer's weights, as given and as the kernel reads them.

use bytemuck::Pod;

use super::{Panel, Panels, Precision, check_groups};
use crate::Float;
use crate::error::{Result, ensure};
use crate::exec::{self, Executor};
use crate::memory::Aligned;
use crate::simd::{TileShape, transpose_square, vectorized};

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
        let panels = weights.panels::<P>(transpose, shape)?;
        let volume = weights.volume;
        let write = |_: &mut (), offset, packed: &mut [T]| {
            weights.pack_matrix(offset, transpose, &panels, &panels.list, packed);
        };
        let len = panels.matrix_len();
        let values = exec::aligned_blocks(exec, volume.saturating_mul(len), len, || Ok(()), write)?;
        Ok(Self { values, panels, volume })
    }

    pub(crate) fn matrices(&self) -> Matrices<'_, T> {
        Matrices { panels: &self.panels, volume: self.volume, values: Values::Packed(&self.values) }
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

/// A layer's matrices, as a convolution asks for them.
#[derive(Clone, Copy)]
pub(crate) struct Matrices<'a, T> {
    pub(crate) panels: &'a Panels,
    pub(crate) volume: usize,
    values: Values<'a, T>,
}

#[derive(Clone, Copy)]
enum Values<'a, T> {
    Packed(&'a [T]),
    Given { weights: Weights<'a, T>, transpose: bool },
}

impl<'a, T: Pod> Matrices<'a, T> {
    /// Matrices that are packed each time that they are read. `panels` must be the weights' own.
    pub(crate) fn unpacked(weights: Weights<'a, T>, transpose: bool, panels: &'a Panels) -> Self {
        Self { panels, volume: weights.volume, values: Values::Given { weights, transpose } }
    }

    /// What [`Self::get`] needs to work in.
    pub(crate) fn room(&self) -> Result<Aligned<T>> {
        let is_given = matches!(self.values, Values::Given { .. });
        Aligned::zeros(is_given.into(), self.panels.matrix_len())
    }

    /// A packed matrix, of which only these panels may be read.
    #[inline(always)]
    pub(crate) fn get<'b>(&'b self, offset: usize, list: &[Panel], room: &'b mut [T]) -> &'b [T] {
        let len = self.panels.matrix_len();
        match self.values {
            Values::Packed(values) => &values[offset * len..][..len],
            Values::Given { weights, transpose } => {
                weights.pack_matrix(offset, transpose, self.panels, list, room);
                &room[..len]
            }
        }
    }
}

impl<T: Pod> Weights<'_, T> {
    pub(crate) fn panels<P: Precision>(&self, transpose: bool, shape: TileShape) -> Result<Panels> {
        let Self { inputs, outputs, groups, .. } = *self;
        let (from, to) = if transpose { (outputs, inputs) } else { (inputs, outputs) };
        Panels::new::<P>(shape, from, to, groups)
    }

    /// Writes some panels of one offset's matrix, and leaves their padding alone.
    #[inline(never)]
    fn pack_matrix(
        &self,
        offset: usize,
        transpose: bool,
        panels: &Panels,
        list: &[Panel],
        packed: &mut [T],
    ) {
        let Self { values, inputs, groups, strides: [by_offset, by_input, by_output], .. } = *self;
        let depth = panels.depth;
        let step = panels.packing.step;
        for panel in list.iter().filter(|_| depth > 0) {
            let (first, by_channel, by_column) = if transpose {
                let row = panel.output % (inputs / groups);
                (row * by_input + panel.input * by_output, by_output, by_input)
            } else {
                (panel.output * by_output, by_input, by_output)
            };
            let columns = panel.channels;
            let width = panel.vectors * panels.packing.lanes;
            let from = &values[offset * by_offset + first..];
            let to =
                &mut packed[panel.column * panels.packed_depth..][..width * panels.packed_depth];
            if step == 1 && by_column == 1 {
                copy_rows(from, by_channel, columns, to, width);
            } else if step == 1 && by_channel == 1 && size_of::<T>() == 4 && depth.min(columns) >= 4
            {
                copy_columns(from, by_column, columns, to, width);
            } else if step == 2 && by_column == 1 && depth.is_multiple_of(2) {
                for (to, from) in to.chunks_exact_mut(2 * width).zip(from.chunks(2 * by_channel)) {
                    let both = from[..columns].iter().zip(&from[by_channel..]);
                    to.as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(both)
                        .for_each(|(to, (a, b))| *to = [*a, *b]);
                }
            } else {
                for channel in 0..depth {
                    let to = to[channel / step * step * width + channel % step..].iter_mut();
                    let row = from[channel * by_channel..].iter().step_by(by_column).take(columns);
                    to.step_by(step).zip(row).for_each(|(to, from)| *to = *from);
                }
            }
        }
    }
}

/// Fills some `columns` of rows of `width` values, from rows that are `pitch` apart.
fn copy_rows<T: Copy>(from: &[T], pitch: usize, columns: usize, to: &mut [T], width: usize) {
    vectorized(
        #[inline(always)]
        || {
            for (row, to) in to.chunks_exact_mut(width).enumerate() {
                // A call for each short row would take longer than its copy.
                let (blocks, rest) = to[..columns].as_chunks_mut::<8>();
                let (given, last) = from[row * pitch..][..columns].as_chunks::<8>();
                for (block, given) in blocks.iter_mut().zip(given) {
                    *block = *std::hint::black_box(given);
                }
                if !rest.is_empty() {
                    rest.copy_from_slice(last);
                }
            }
        },
    );
}

/// The same from columns that are `pitch` apart, in squares of four by four values of four bytes.
fn copy_columns<T: Pod>(from: &[T], pitch: usize, columns: usize, to: &mut [T], width: usize) {
    let rows = to.len() / width;
    assert!(size_of::<T>() == 4 && rows.min(columns) >= 4 && columns <= width);
    let from = &from[..(columns - 1) * pitch + rows];
    // The last square steps back over values that are done.
    for column in (0..columns).step_by(4).map(|column| column.min(columns - 4)) {
        for row in (0..rows).step_by(4).map(|row| row.min(rows - 4)) {
            // SAFETY: the square lies inside both slices.
            unsafe {
                let from = from.as_ptr().add(column * pitch + row).cast();
                let to = to.as_mut_ptr().add(row * width + column).cast();
                transpose_square::<u32>(from, 4 * pitch as isize, to, 4 * width as isize);
            }
        }
    }
}
