//! The gradient of a convolution in its weights.
//!
//! Fixed shares of the grid and the batch are summed apart and then added in order, so the bits do
//! not depend on the number of threads. As in the convolution, there are two ways: to contract the
//! input and multiply it with the output's gradient, or, for a group with few outputs, to correlate
//! the two at each tap and contract that.

use std::ops::Range;

use super::fields::Source;
use super::layer::{Convolution, Layer};
use super::mixer::{Mixer, packed};
use super::pieces::{Piece, STRIP, balance, blocks};
use super::product::{Correlation, Product, WIDEST, evenly, pitch, step_cost};
use super::stencil::Line;
use super::steps::Offsets;
use super::window::Window;
use super::{Fields, Stencil};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::memory::{self, Aligned};
use crate::{Element, Float, Result};

/// About how many tasks there are, on any machine.
const TASKS: usize = 64;
/// About how many weights of an output channel a task sums: enough to outweigh transposing.
const WEIGHTS_IN_TASK: usize = 320;
/// A task that also mixes has a total for all weights of a group, so there must not be more.
const MOST_MIXED_WEIGHTS: usize = 1 << 18;
/// The most terms that are summed in one run, which keeps the rounding error of a large grid low.
const LONGEST_RUN: usize = 4096;

/// Writes the gradient of [`convolve`](super::convolve) in its weights, given that of its output.
///
/// With the opposite stencil and the two fields swapped, the result is the same with each group
/// transposed. The way that reads the finer grid as `input` is the cheaper one.
///
/// # Errors
/// As for [`convolve`](super::convolve).
pub fn weight_gradient<E: Element<Wide: Float>>(
    input: Fields<'_, E>,
    gradient: Fields<'_, E>,
    groups: usize,
    stencil: &Stencil<E::Wide>,
    out: &mut [E::Wide],
    exec: &dyn Executor,
) -> Result<()> {
    let layer = Layer::new(stencil, &input, [input.extent, gradient.extent], groups, out.len())?;
    run(&layer, &gradient, None, out, exec)
}

/// The cost for one output point and one group of correlating.
fn correlated_cost<T: Float>(layer: &Layer<'_, T>, taps: usize) -> f64 {
    let contraction = (2 * Correlation::<T>::lanes() * layer.stencil.size) as f64;
    let each = step_cost(1) + contraction / layer.stencil.period as f64;
    (layer.inputs * layer.outputs * taps.next_multiple_of(8)) as f64 * each
}

/// Whether to correlate, and the cost of each output row in the way chosen.
fn cheapest<T: Float>(layer: &Layer<'_, T>) -> (bool, Vec<f64>) {
    // Vectors run along the output channels when contracting, so a narrow group wastes lanes.
    let padded =
        Layer { outputs: layer.outputs.next_multiple_of(Correlation::<T>::lanes()), ..*layer };
    let contracted = layer.stencil.row_costs(|line| padded.contracted_cost(line));
    let correlated = layer.stencil.row_costs(|line| correlated_cost(layer, line.offsets.len()));
    let correlates = correlated.iter().sum::<f64>() < contracted.iter().sum();
    (correlates, if correlates { correlated } else { contracted })
}

/// Whether a convolution can be computed along the way, from the same contraction.
pub(super) fn can_mix<T: Float>(layer: &Layer<'_, T>) -> bool {
    layer.outputs * layer.inputs * layer.stencil.size <= MOST_MIXED_WEIGHTS && !cheapest(layer).0
}

/// Also computes `along`, a convolution of the same layer, which must be one that [`can_mix`].
pub(super) fn run<T: Float>(
    layer: &Layer<'_, T>,
    gradient: &dyn Source<T>,
    along: Option<Convolution<'_, T>>,
    out: &mut [T],
    exec: &dyn Executor,
) -> Result<()> {
    let along = along.as_ref();
    let stencil = layer.stencil;
    let (correlates, costs) = cheapest(layer);
    let cuts =
        if along.is_some() { 1 } else { (layer.inputs * stencil.size).div_ceil(WEIGHTS_IN_TASK) };
    let block = layer.inputs.div_ceil(cuts);
    let channels: Vec<_> = blocks(0..layer.inputs, block).collect();
    let parts = layer.groups * channels.len();
    let samples = Chunks::at_most(layer.batch, TASKS.div_ceil(parts));
    let count = TASKS.div_ceil(parts * samples.count().max(1));
    let pieces = balance(&costs, stencil.period, STRIP / 2, count);
    let shares = samples.count() * pieces.len();

    // Each part has a total for each share, by output channel, input channel and basis function.
    let stride = block * stencil.size;
    let total_len = layer.outputs * block * stencil.size;
    let mut totals = memory::zero_rows::<T>(parts * shares, total_len)?;
    let slots = SharedMut::new(&mut totals);
    let task = |worker: &mut Worker<'_, T>, task: usize| {
        let part = task / shares;
        let share = task % shares;
        let group = part / channels.len();
        let channels = &channels[part % channels.len()];
        let units = samples.range(share / pieces.len()).map(|sample| sample * layer.groups + group);
        // SAFETY: each task has a total of its own.
        let total = unsafe { slots.part(task * total_len, total_len) };
        // SAFETY: with a mixer there is one block of channels, so tasks differ in units or piece.
        unsafe { worker.run(units, channels.clone(), &pieces[share % pieces.len()], total) };
        Ok(())
    };
    let packed = along.map(packed).transpose()?;
    let worker = || {
        let mixer = along.zip(packed.as_ref()).map(|(along, packed)| Mixer::new(along, packed));
        Worker::new(layer, gradient, mixer.transpose()?, block, correlates)
    };
    exec::try_for_each_with(exec, parts * shares, worker, task)?;

    exec::for_each_chunk_mut(exec, out, layer.inputs * stencil.size, |output, weights| {
        let group = output / layer.outputs;
        let output = output % layer.outputs;
        weights.fill(T::ZERO);
        for (part, weights) in (group * channels.len()..).zip(weights.chunks_mut(stride)) {
            for task in part * shares..(part + 1) * shares {
                let total = &totals[task * total_len + output * stride..];
                weights.iter_mut().zip(total).for_each(|(weight, &sum)| *weight += sum);
            }
        }
    });
    Ok(())
}

struct Worker<'a, T> {
    layer: &'a Layer<'a, T>,
    gradient: &'a dyn Source<T>,
    mixer: Option<Mixer<'a, T>>,
    correlates: bool,
    window: Window<'a, T>,
    /// One row of the gradient, by channel and phase. Its padding stays zero.
    staged: Aligned<T>,
    /// A strip of a block of channels, by channel and basis function.
    contracted: Aligned<T>,
    /// The gradient by column, or correlations by tap. Its rows are like those of `sums`.
    factors: Aligned<T>,
    factor_rows: Vec<usize>,
    /// A row for each input channel and basis function, with `lanes` values for each output channel.
    sums: Aligned<T>,
    lanes: usize,
    pitch: usize,
}

impl<'a, T: Float> Worker<'a, T> {
    fn new(
        layer: &'a Layer<'a, T>,
        gradient: &'a dyn Source<T>,
        mixer: Option<Mixer<'a, T>>,
        block: usize,
        correlates: bool,
    ) -> Result<Self> {
        let size = layer.stencil.size;
        let lanes = if correlates { Correlation::<T>::lanes() } else { 1 };
        let row_pitch = pitch(layer.outputs * lanes);
        Ok(Self {
            layer,
            gradient,
            mixer,
            correlates,
            window: Window::new(layer.stencil, block)?,
            staged: Aligned::zeros(layer.outputs, layer.row_pitch())?,
            contracted: Aligned::zeros(layer.contracted_block() * size, pitch(STRIP))?,
            factors: Aligned::zeros(STRIP, row_pitch)?,
            factor_rows: evenly(STRIP, row_pitch),
            sums: Aligned::zeros(block * size, row_pitch)?,
            lanes,
            pitch: row_pitch,
        })
    }

    /// Adds one piece of some input channels of some units to `total`.
    ///
    /// # Safety
    /// With a mixer, no other task may have this piece of these units.
    unsafe fn run(
        &mut self,
        units: impl Iterator<Item = usize>,
        channels: Range<usize>,
        piece: &Piece,
        total: &mut [T],
    ) {
        let layer = self.layer;
        let mut terms = 0;
        let phases = layer.stencil.phases();
        for unit in units {
            self.window.restart(channels.len());
            for row in piece.rows.clone() {
                self.window.read(row, layer.source, unit * layer.inputs + channels.start);
                let planes = unit * layer.outputs..;
                for (plane, lines) in planes.zip(self.staged.chunks_mut(layer.row_pitch())) {
                    self.gradient.read(plane, row, phases, lines, layer.line_pitch());
                }
                for (phase, line) in layer.stencil.lines(row).enumerate() {
                    let origin = phase * layer.line_pitch();
                    let columns = piece.columns.clone();
                    if self.correlates {
                        terms += line.offsets.len();
                        self.correlate(line, channels.len(), origin, columns);
                    } else {
                        terms += columns.len();
                        self.contract(line, unit, channels.len(), origin, columns);
                    }
                    if terms >= LONGEST_RUN {
                        self.flush(total);
                        terms = 0;
                    }
                }
                if let Some(mixer) = &self.mixer {
                    // SAFETY: the caller's promise.
                    unsafe { mixer.finish(unit, piece, row) };
                }
            }
        }
        self.flush(total);
    }

    /// Adds some columns of the line that starts at `origin` in the staged row, by contracting.
    fn contract(
        &mut self,
        line: Line<'_, T>,
        unit: usize,
        channels: usize,
        origin: usize,
        columns: Range<usize>,
    ) {
        let layer = self.layer;
        let window = self.window.values();
        let size = layer.stencil.size;
        for strip in blocks(columns, STRIP) {
            for (output, staged) in self.staged.chunks(layer.row_pitch()).enumerate() {
                let column = self.factors[output..].iter_mut().step_by(self.pitch);
                column.zip(&staged[origin..][strip.clone()]).for_each(|(to, &from)| *to = from);
            }
            for block in blocks(0..channels, layer.contracted_block()) {
                let out = &mut self.contracted;
                layer.stencil.contract(
                    line,
                    window,
                    block.clone(),
                    strip.clone(),
                    out,
                    pitch(STRIP),
                );
                let product = Product {
                    rows: block.len() * size,
                    width: layer.outputs,
                    scalars: (&self.contracted, pitch(STRIP)),
                    source: &self.factors,
                    offsets: Offsets::new(&self.factor_rows[..strip.len()]),
                };
                product.store(&mut self.sums[block.start * size * self.pitch..], self.pitch, true);
                if let Some(mixer) = &mut self.mixer {
                    mixer.add(&self.contracted, unit, block, origin, strip.clone());
                }
            }
        }
    }

    /// As [`Self::contract`], by correlating.
    fn correlate(
        &mut self,
        line: Line<'_, T>,
        channels: usize,
        origin: usize,
        columns: Range<usize>,
    ) {
        let layer = self.layer;
        let stencil = self.layer.stencil;
        let width = columns.len().next_multiple_of(WIDEST);
        for taps in blocks(0..line.offsets.len(), STRIP) {
            let offsets = Offsets::new(&line.offsets[taps.clone()]);
            let sums = self.sums.chunks_mut(stencil.size * self.pitch).take(channels);
            for (window, sums) in self.window.values().chunks(stencil.layout.channel()).zip(sums) {
                for (output, staged) in self.staged.chunks(layer.row_pitch()).enumerate() {
                    let correlation = Correlation {
                        line: &staged[origin + columns.start..][..width],
                        source: &window[columns.start..],
                        offsets,
                        out: &mut self.factors[output * self.lanes..],
                        pitch: self.pitch,
                    };
                    correlation.store();
                }
                let contraction = Product {
                    rows: stencil.size,
                    width: layer.outputs * self.lanes,
                    scalars: (&line.values.0[taps.start..], line.values.1),
                    source: &self.factors,
                    offsets: Offsets::new(&self.factor_rows[..taps.len()]),
                };
                contraction.store(sums, self.pitch, true);
            }
        }
    }

    /// Moves the sums into `total`.
    fn flush(&mut self, total: &mut [T]) {
        let rows = total.len() / self.layer.outputs;
        for (row, sums) in self.sums.chunks_mut(self.pitch).enumerate() {
            for (total, lanes) in total[row..].iter_mut().step_by(rows).zip(sums.chunks(self.lanes))
            {
                *total += lanes[1..].iter().fold(lanes[0], |sum, &lane| sum + lane);
            }
            sums.fill(T::ZERO);
        }
    }
}
