//! Convolution that mixes channels on the input grid and contracts afterwards.
//!
//! Mixing dominates a wide layer, and an upsampling layer has far fewer inputs than outputs.

use std::ops::Range;

use super::layer::{Convolution, Layer};
use super::pieces::{Piece, STRIP, balance, blocks};
use super::product::{Product, evenly, step_cost};
use super::stencil::Line;
use super::steps::Offsets;
use super::window::Window;
use crate::exec::{self, Executor};
use crate::memory::Aligned;
use crate::{Float, Result};

/// About how many mixtures a task makes of each input row: enough to outweigh reading the row.
const MIXTURES: usize = 108;

/// The cost of each output row for one group, unless the input has more longitudes than the output.
pub(super) fn row_costs<T: Float>(layer: &Layer<'_, T>) -> Option<Vec<f64>> {
    let stencil = layer.stencil;
    let mixtures = (layer.outputs * stencil.size) as f64;
    let thinning = stencil.input.points() as f64 / stencil.output.points() as f64;
    // Storing a mixture and continuing it around the sphere costs as much as a few channels.
    let mixing = 1.1 * (layer.inputs + 4) as f64 * thinning;
    let cost = |line: Line<'_, T>| mixtures * (mixing + line.offsets.len() as f64 * step_cost(1));
    (stencil.layout.phases == 1).then(|| stencil.row_costs(cost))
}

pub(super) fn run<T: Float>(
    convolution: Convolution<'_, T>,
    costs: &[f64],
    exec: &dyn Executor,
) -> Result<()> {
    let convolution = &convolution;
    let layer = &convolution.layer;
    let inputs = layer.inputs;
    let size = layer.stencil.size;
    let period = layer.stencil.period;
    let weights = exec::fill_with(exec, convolution.weights.len(), |at| {
        let output = at / inputs / size;
        let function = at / inputs % size;
        let input = at % inputs;
        convolution.weights[(output * inputs + input) * size + function]
    })?;
    let block = layer.outputs.div_ceil((layer.outputs * size).div_ceil(MIXTURES));
    let channels: Vec<_> = blocks(0..layer.outputs, block).collect();
    // Neighbouring pieces mix the rows between them twice, so there are few, of whole rows.
    let runs = layer.batch * layer.groups * channels.len();
    let count = Convolution::<T>::piece_count(2 * runs, exec.threads());
    let pieces = balance(costs, period, period, count);
    let task = |worker: &mut Worker<'_, T>, task: usize| {
        let run = task / channels.len();
        let block = channels[task % channels.len()].clone();
        // SAFETY: each task has another piece, another unit or other channels.
        unsafe { worker.run(run / pieces.len(), block, &pieces[run % pieces.len()]) };
        Ok(())
    };
    exec::try_for_each_with(
        exec,
        runs * pieces.len(),
        || Worker::new(convolution, &weights, block),
        task,
    )
}

struct Worker<'a, T> {
    convolution: &'a Convolution<'a, T>,
    /// By output channel, basis function and input channel.
    weights: &'a [T],
    /// One input row of a group, by channel.
    staged: Aligned<T>,
    staged_rows: Vec<usize>,
    /// Mixtures, by output channel and basis function.
    window: Window<'a, T>,
    /// One output row, by channel and phase.
    sums: Aligned<T>,
    /// The taps of a line for all basis functions, and their values.
    taps: Vec<usize>,
    values: Vec<T>,
}

impl<'a, T: Float> Worker<'a, T> {
    fn new(convolution: &'a Convolution<'a, T>, weights: &'a [T], block: usize) -> Result<Self> {
        let layer = &convolution.layer;
        Ok(Self {
            convolution,
            weights,
            staged: Aligned::zeros(layer.inputs, layer.line_pitch())?,
            staged_rows: evenly(layer.inputs, layer.line_pitch()),
            window: Window::new(layer.stencil, block * layer.stencil.size)?,
            sums: Aligned::zeros(block, layer.row_pitch())?,
            taps: Vec::new(),
            values: Vec::new(),
        })
    }

    /// # Safety
    /// No other task may have this piece of these output channels of this unit.
    unsafe fn run(&mut self, unit: usize, channels: Range<usize>, piece: &Piece) {
        let layer = &self.convolution.layer;
        self.window.restart(channels.len() * layer.stencil.size);
        for row in piece.rows.clone() {
            self.mix(unit, channels.clone(), row);
            self.contract(channels.len(), row);
            for (channel, sums) in channels.clone().zip(self.sums.chunks(layer.row_pitch())) {
                // SAFETY: the caller's promise.
                unsafe { self.convolution.finish(unit, channel, piece, row, sums) };
            }
        }
    }

    /// Fills the window for an output row.
    fn mix(&mut self, unit: usize, channels: Range<usize>, output_row: usize) {
        let layer = &self.convolution.layer;
        let stencil = layer.stencil;
        let first = (unit % layer.groups * layer.outputs + channels.start) * stencil.size;
        self.window.slide(output_row, |row, mixtures| {
            for (channel, line) in self.staged.chunks_mut(layer.line_pitch()).enumerate() {
                layer.source.read(unit * layer.inputs + channel, row, 1, line, layer.line_pitch());
            }
            for strip in blocks(0..stencil.period, STRIP) {
                let mixing = Product {
                    rows: channels.len() * stencil.size,
                    width: strip.len(),
                    scalars: (&self.weights[first * layer.inputs..], layer.inputs),
                    source: &self.staged[strip.start..],
                    offsets: Offsets::new(&self.staged_rows),
                };
                mixing.store(&mut mixtures[strip.start..], stencil.layout.channel(), false);
            }
        });
    }

    /// Sums the mixtures of each of so many channels into an output row.
    fn contract(&mut self, channels: usize, row: usize) {
        let layer = &self.convolution.layer;
        let stencil = layer.stencil;
        for (phase, line) in stencil.lines(row).enumerate() {
            self.window.spread(line.offsets, stencil.size, &mut self.taps);
            self.values.clear();
            for first in (0..stencil.size).map(|function| function * line.values.1) {
                self.values.extend_from_slice(&line.values.0[first..][..line.offsets.len()]);
            }
            let offsets = Offsets::new(&self.taps);
            let scalars = (&self.values[..], 0);
            let mixtures = self.window.values().chunks(stencil.size * stencil.layout.channel());
            for (source, sums) in
                mixtures.zip(self.sums.chunks_mut(layer.row_pitch())).take(channels)
            {
                let contraction =
                    Product { rows: 1, width: stencil.period, scalars, source, offsets };
                contraction.store(&mut sums[phase * layer.line_pitch()..], 0, false);
            }
        }
    }
}
