//! Mixes contracted channels into a row of the output.

use std::ops::Range;

use super::layer::Convolution;
use super::pieces::{Piece, STRIP, blocks};
use super::product::{Product, evenly, pitch};
use super::steps::Offsets;
use crate::memory::{self, Aligned};
use crate::{Float, Result};

/// The weights by group, block of input channels and output channel, so that mixing reads in order.
pub(super) fn packed<T: Float>(convolution: &Convolution<'_, T>) -> Result<Vec<T>> {
    let Convolution { layer, weights, .. } = convolution;
    let mut packed = Vec::new();
    let row_len = layer.inputs * layer.stencil.size;
    memory::reserve(&mut packed, weights.len())?;
    for group in weights.chunks(layer.outputs * row_len) {
        for block in blocks(0..row_len, layer.contracted_block() * layer.stencil.size) {
            group.chunks(row_len).for_each(|row| packed.extend_from_slice(&row[block.clone()]));
        }
    }
    Ok(packed)
}

pub(super) struct Mixer<'a, T> {
    convolution: &'a Convolution<'a, T>,
    packed: &'a [T],
    contracted_rows: Vec<usize>,
    /// One output row of a group, by channel and phase.
    pub(super) sums: Aligned<T>,
}

impl<'a, T: Float> Mixer<'a, T> {
    pub(super) fn new(convolution: &'a Convolution<'a, T>, packed: &'a [T]) -> Result<Self> {
        let layer = &convolution.layer;
        let contracted_rows = evenly(layer.contracted_block() * layer.stencil.size, pitch(STRIP));
        let sums = Aligned::zeros(layer.outputs, layer.row_pitch())?;
        Ok(Self { convolution, packed, contracted_rows, sums })
    }

    /// Adds a block of a unit's channels to a strip of the line that starts at `origin` in the sums.
    /// The first block starts them afresh.
    pub(super) fn add(
        &mut self,
        contracted: &[T],
        unit: usize,
        channels: Range<usize>,
        origin: usize,
        strip: Range<usize>,
    ) {
        let layer = &self.convolution.layer;
        let size = layer.stencil.size;
        let first = unit % layer.groups * layer.inputs + channels.start;
        let mixing = Product {
            rows: layer.outputs,
            width: strip.len(),
            scalars: (&self.packed[first * size * layer.outputs..], channels.len() * size),
            source: contracted,
            offsets: Offsets::new(&self.contracted_rows[..channels.len() * size]),
        };
        mixing.store(&mut self.sums[origin + strip.start..], layer.row_pitch(), channels.start > 0);
    }

    /// Stores a piece's part of the sums as one row of a unit.
    ///
    /// # Safety
    /// No other task may have this piece of this unit.
    pub(super) unsafe fn finish(&self, unit: usize, piece: &Piece, row: usize) {
        for (channel, sums) in self.sums.chunks(self.convolution.layer.row_pitch()).enumerate() {
            // SAFETY: the caller's promise.
            unsafe { self.convolution.finish(unit, channel, piece, row, sums) };
        }
    }
}
