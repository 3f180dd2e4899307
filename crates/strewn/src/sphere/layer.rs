//! The operands of one call, checked against each other.

use super::Stencil;
use super::fields::{Extent, Lines, Sink, Source};
use super::pieces::Piece;
use super::product::{pitch, step_cost};
use super::stencil::Line;
use crate::error::ensure;
use crate::gemm::check_groups;
use crate::{Float, Result};

/// About how many rows of a product are made and then consumed at once, so that they stay in
/// cache.
pub(super) const DEPTH: usize = 96;

/// A stencil and an input, with the sizes of the output.
pub(super) struct Layer<'a, T> {
    pub(super) stencil: &'a Stencil<T>,
    pub(super) source: &'a dyn Source<T>,
    pub(super) batch: usize,
    pub(super) groups: usize,
    /// Input channels in a group.
    pub(super) inputs: usize,
    /// Output channels in a group.
    pub(super) outputs: usize,
}

impl<'a, T: Float> Layer<'a, T> {
    pub(super) fn new(
        stencil: &'a Stencil<T>,
        source: &'a dyn Source<T>,
        [input, output]: [Extent; 2],
        groups: usize,
        weights: usize,
    ) -> Result<Self> {
        for (name, found, needed) in
            [("input", input.shape, stencil.input), ("output", output.shape, stencil.output)]
        {
            ensure!(found == needed, Shape, "the {name} is {found}, but must be {needed}");
        }
        let batch = input.batch;
        let other = output.batch;
        ensure!(batch == other, Shape, "the input has {batch} samples, but the output {other}");
        let inputs = input.channels;
        let outputs = output.channels;
        let size = stencil.size;
        ensure!(inputs > 0 && outputs > 0, Shape, "the input and the output need channels");
        check_groups(inputs, outputs, groups)?;
        let inputs = inputs / groups;
        ensure!(
            outputs.saturating_mul(inputs).saturating_mul(size) == weights,
            Shape,
            "{weights} weights are not of shape ({outputs}, {inputs}, {size})"
        );
        Ok(Self { stencil, source, batch, groups, inputs, outputs: outputs / groups })
    }

    /// The distance between the lines of an output row in a buffer.
    pub(super) fn line_pitch(&self) -> usize {
        pitch(self.stencil.period)
    }

    /// The distance between the channels of an output row in a buffer.
    pub(super) fn row_pitch(&self) -> usize {
        pitch(self.stencil.phases() * self.line_pitch())
    }

    /// The channels that are contracted together.
    pub(super) fn contracted_block(&self) -> usize {
        (DEPTH / self.stencil.size).clamp(1, self.inputs)
    }

    /// The cost for one output point and one group of contracting with psi and then mixing.
    pub(super) fn contracted_cost(&self, line: Line<'_, T>) -> f64 {
        let size = self.stencil.size;
        let plain = line.offsets.len() as f64 * step_cost(size);
        let contraction = line.mirror.map_or(plain, |mirror| mirror.cost()) + 2.0 * step_cost(size);
        self.inputs as f64 * contraction + self.mixing_cost()
    }

    /// The part of that which is mixing.
    pub(super) fn mixing_cost(&self) -> f64 {
        (self.inputs * self.stencil.size) as f64 * step_cost(self.outputs)
    }
}

/// A layer with its parameters and its output. A *unit* is one group of one sample.
pub(super) struct Convolution<'a, T> {
    pub(super) layer: Layer<'a, T>,
    pub(super) weights: &'a [T],
    pub(super) bias: Option<&'a [T]>,
    /// Owned, and a run takes the whole by value, so that no two runs write one output.
    pub(super) sink: Box<dyn Sink<T> + 'a>,
}

impl<T: Float> Convolution<'_, T> {
    /// How many pieces keep all threads busy to the end, if each is run so many times.
    pub(super) fn piece_count(runs: usize, threads: usize) -> usize {
        if threads == 1 { 1 } else { threads.saturating_mul(12).div_ceil(runs.max(1)) }
    }

    /// Stores a piece's part of one row of one of a unit's output channels.
    ///
    /// # Safety
    /// No other task may have this piece of this channel.
    pub(super) unsafe fn finish(
        &self,
        unit: usize,
        channel: usize,
        piece: &Piece,
        row: usize,
        sums: &[T],
    ) {
        let Layer { stencil, groups, outputs, .. } = self.layer;
        let bias = self.bias.map_or(T::ZERO, |bias| bias[unit % groups * outputs + channel]);
        let pitch = self.layer.line_pitch();
        let phases = stencil.phases();
        let lines = Lines { values: sums, pitch, phases, columns: piece.columns.clone() };
        // SAFETY: the caller's promise.
        unsafe { self.sink.write(unit * outputs + channel, row, lines, bias) };
    }
}
