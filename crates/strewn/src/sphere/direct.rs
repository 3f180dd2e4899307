//! Convolution straight from the input, in one of two ways for each line.
//!
//! *Contracting* applies every basis function to a few channels and mixes the results while they
//! are in cache. *Folding* first sums the basis functions into one filter for each pair of channels,
//! which is less work when a group has few outputs, or a line few taps.

use std::ops::Range;

use super::layer::{Convolution, DEPTH, Layer};
use super::mixer::{Mixer, packed};
use super::pieces::{Piece, STRIP, balance, blocks};
use super::product::{Product, evenly, pitch, step_cost};
use super::stencil::Line;
use super::steps::Offsets;
use super::window::Window;
use crate::exec::{self, Executor};
use crate::memory::Aligned;
use crate::{Float, Result};

/// The cost for one output point and one group of folding.
fn folded_cost<T: Float>(layer: &Layer<'_, T>, taps: usize) -> f64 {
    let folding =
        (layer.outputs * layer.stencil.size * pitch(taps)) as f64 + 200.0 * layer.outputs as f64;
    let applying = taps as f64 * step_cost(layer.outputs);
    layer.inputs as f64 * (applying + folding / layer.stencil.period as f64)
}

fn folds<T: Float>(layer: &Layer<'_, T>, line: Line<'_, T>) -> bool {
    folded_cost(layer, line.offsets.len()) < layer.contracted_cost(line)
}

/// The channels that are folded together.
fn folded_block<T>(layer: &Layer<'_, T>, taps: usize) -> usize {
    (DEPTH / taps.max(1)).clamp(1, layer.inputs)
}

/// The cost of each output row, for one group.
pub(super) fn row_costs<T: Float>(layer: &Layer<'_, T>) -> Vec<f64> {
    layer
        .stencil
        .row_costs(|line| folded_cost(layer, line.offsets.len()).min(layer.contracted_cost(line)))
}

pub(super) fn run<T: Float>(
    convolution: Convolution<'_, T>,
    costs: &[f64],
    exec: &dyn Executor,
) -> Result<()> {
    let convolution = &convolution;
    let layer = &convolution.layer;
    let units = layer.batch * layer.groups;
    let count = Convolution::<T>::piece_count(units, exec.threads());
    let pieces = balance(costs, layer.stencil.period, STRIP / 2, count);
    let task = |worker: &mut Worker<'_, T>, task: usize| {
        // SAFETY: the pieces do not overlap, and each task has another piece or another unit.
        unsafe { worker.run(task / pieces.len(), &pieces[task % pieces.len()]) };
        Ok(())
    };
    let packed = packed(convolution)?;
    exec::try_for_each_with(exec, units * pieces.len(), || Worker::new(convolution, &packed), task)
}

struct Worker<'a, T> {
    convolution: &'a Convolution<'a, T>,
    window: Window<'a, T>,
    mixer: Mixer<'a, T>,
    /// A strip of a block of channels, by channel and basis function.
    contracted: Aligned<T>,
    /// The filters of a block of channels, by output channel, input channel and tap.
    folded: Aligned<T>,
    /// Where the stencil has the values of each basis function.
    functions: Vec<usize>,
    /// The taps of a block of channels.
    taps: Vec<usize>,
}

impl<'a, T: Float> Worker<'a, T> {
    fn new(convolution: &'a Convolution<'a, T>, packed: &'a [T]) -> Result<Self> {
        let layer = &convolution.layer;
        let stencil = layer.stencil;
        let depth = layer.contracted_block() * stencil.size;
        let lines = (0..stencil.output.latitudes).flat_map(|row| stencil.lines(row));
        let folded = lines.filter(|&line| folds(layer, line)).map(|line| line.offsets.len());
        let folded_width = folded.map(|taps| folded_block(layer, taps) * pitch(taps)).max();
        Ok(Self {
            convolution,
            window: Window::new(stencil, layer.inputs)?,
            mixer: Mixer::new(convolution, packed)?,
            contracted: Aligned::zeros(depth, pitch(STRIP))?,
            folded: Aligned::zeros(layer.outputs, folded_width.unwrap_or(0))?,
            functions: evenly(stencil.size, stencil.taps()),
            taps: Vec::new(),
        })
    }

    /// # Safety
    /// No other task may have this piece of this unit.
    unsafe fn run(&mut self, unit: usize, piece: &Piece) {
        let Convolution { layer, weights, .. } = self.convolution;
        let first = unit % layer.groups * (weights.len() / layer.groups);
        self.window.restart(layer.inputs);
        for row in piece.rows.clone() {
            self.window.read(row, layer.source, unit * layer.inputs);
            for (phase, line) in layer.stencil.lines(row).enumerate() {
                let origin = phase * layer.line_pitch();
                let columns = piece.columns.clone();
                if folds(layer, line) {
                    self.fold(line, &weights[first..], origin, columns);
                } else {
                    self.contract(line, unit, origin, columns);
                }
            }
            // SAFETY: the caller's promise.
            unsafe { self.mixer.finish(unit, piece, row) };
        }
    }

    /// Computes some columns of the line that starts at `origin` in the sums, by contracting.
    fn contract(&mut self, line: Line<'_, T>, unit: usize, origin: usize, columns: Range<usize>) {
        let layer = &self.convolution.layer;
        let window = self.window.values();
        for strip in blocks(columns, STRIP) {
            for channels in blocks(0..layer.inputs, layer.contracted_block()) {
                let out = &mut self.contracted;
                layer.stencil.contract(
                    line,
                    window,
                    channels.clone(),
                    strip.clone(),
                    out,
                    pitch(STRIP),
                );
                self.mixer.add(&self.contracted, unit, channels, origin, strip.clone());
            }
        }
    }

    /// As [`Self::contract`], by folding.
    fn fold(&mut self, line: Line<'_, T>, weights: &[T], origin: usize, columns: Range<usize>) {
        let layer = &self.convolution.layer;
        let size = layer.stencil.size;
        let taps = line.offsets.len();
        let block = folded_block(layer, taps);
        let functions = Offsets::new(&self.functions);
        let filter_pitch = block * pitch(taps);
        self.window.spread(line.offsets, block, &mut self.taps);
        for channels in blocks(0..layer.inputs, block) {
            // Each channel's filters overwrite the padding of the one before.
            for (place, channel) in channels.clone().enumerate() {
                let folding = Product {
                    rows: layer.outputs,
                    width: taps,
                    scalars: (&weights[channel * size..], layer.inputs * size),
                    source: line.values.0,
                    offsets: functions,
                };
                folding.store(&mut self.folded[place * taps..], filter_pitch, false);
            }
            let first = channels.start * layer.stencil.layout.channel() + columns.start;
            let filtering = Product {
                rows: layer.outputs,
                width: columns.len(),
                scalars: (&self.folded, filter_pitch),
                source: &self.window.values()[first..],
                offsets: Offsets::new(&self.taps[..channels.len() * taps]),
            };
            let sums = &mut self.mixer.sums[origin + columns.start..];
            filtering.store(sums, layer.row_pitch(), channels.start > 0);
        }
    }
}
