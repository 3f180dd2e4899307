//! Taps that have been checked, with their values, laid out for the kernels.

use std::ops::Range;

use super::mirror::Mirror;
use super::product::{Product, WIDEST, pitch};
use super::steps::Offsets;
use super::{Direction, Shape, Taps};
use crate::error::ensure;
use crate::exec::{self, Executor};
use crate::{Float, Result, memory};

/// Psi, ready to be applied in one direction.
#[derive(Debug, Clone)]
pub struct Stencil<T> {
    pub(super) input: Shape,
    pub(super) output: Shape,
    /// The number of basis functions.
    pub(super) size: usize,
    /// The outputs in a line.
    pub(super) period: usize,
    pub(super) layout: Layout,
    /// The input rows that each output row reads.
    pub(super) bands: Vec<Range<usize>>,
    /// How far east or west of an output each input row is read, in steps along a line.
    pub(super) reaches: Vec<usize>,
    starts: Vec<u32>,
    /// Where each tap is in one channel of a window.
    offsets: Vec<usize>,
    /// A row of taps for each function, and a vector of padding.
    values: Vec<T>,
    /// Each line again, where symmetry makes it cheaper.
    mirrors: Vec<Option<Mirror<T>>>,
}

/// One channel of a [`Window`](super::window::Window): `slots` input rows, each split into `phases`
/// lines, each with a margin on both sides that continues it around the sphere.
#[derive(Debug, Clone, Copy)]
pub(super) struct Layout {
    pub(super) slots: usize,
    pub(super) phases: usize,
    pub(super) margin: usize,
    /// The distance between lines.
    pub(super) pitch: usize,
}

impl Layout {
    /// Where the line of this input row and phase begins, after its margin.
    pub(super) fn origin(self, row: usize, phase: usize) -> usize {
        (row % self.slots * self.phases + phase) * self.pitch + self.margin
    }

    /// The distance between channels.
    pub(super) fn channel(self) -> usize {
        pitch(self.slots * self.phases * self.pitch)
    }
}

/// The taps of one line.
#[derive(Clone, Copy)]
pub(super) struct Line<'a, T> {
    pub(super) offsets: &'a [usize],
    /// The first function's values, and the distance to those of the next.
    pub(super) values: (&'a [T], usize),
    pub(super) mirror: Option<&'a Mirror<T>>,
}

impl<T: Float> Stencil<T> {
    /// Fills `taps`, which were made for these shapes and `size` functions, with psi's values.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) if the taps do not fit the other arguments.
    pub fn new(
        taps: Taps<&[u32]>,
        psi_values: &[f64],
        size: usize,
        input: Shape,
        output: Shape,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let is_forward = input.longitudes >= output.longitudes;
        if is_forward { Direction::Forward } else { Direction::Transposed }.check(input, output)?;
        super::basis::check_size(size)?;
        let period = input.longitudes.min(output.longitudes);
        let Taps { starts, sources, entries } = taps;
        ensure!(
            starts.len() == output.points() / period + 1
                && starts.is_sorted()
                && starts.last().is_some_and(|&end| end as usize == sources.len())
                && entries.len() == size.saturating_mul(sources.len())
                && sources.iter().all(|&source| (source as usize) < input.points()),
            Argument,
            "these taps do not take {size} basis functions from {input} to {output}"
        );
        // Adding one takes `ABSENT` to zero.
        let needed = entries.iter().map(|entry| entry.wrapping_add(1)).max().unwrap_or(0) as usize;
        let found = psi_values.len();
        ensure!(needed <= found, Argument, "psi has {found} values, but {needed} entries");
        let value = |at: usize| entries.get(at).and_then(|&entry| psi_values.get(entry as usize));
        let rounded = |at| value(at).map_or(T::ZERO, |&value| T::from_f64(value));
        let values = exec::fill_with(exec, entries.len() + WIDEST, rounded)?;

        // A tap's input row and phase, and its shift along the line, the short way round.
        let phases = input.longitudes / period;
        let locate = |source: u32| {
            let row = source / input.longitudes as u32;
            let longitude = source % input.longitudes as u32;
            let shift = (longitude / phases as u32) as isize;
            let phase = longitude % phases as u32;
            let around = if shift > period as isize / 2 { period as isize } else { 0 };
            (row as usize, phase as usize, shift - around)
        };
        let mut bands = Vec::new();
        let mut reaches = memory::zeros::<usize>(input.latitudes)?;
        let lines_in_row = output.longitudes / period;
        for lines in starts.windows(lines_in_row + 1).step_by(lines_in_row) {
            let mut first = usize::MAX;
            let mut end = 0;
            for &source in &sources[lines[0] as usize..lines[lines_in_row] as usize] {
                let (row, _, shift) = locate(source);
                reaches[row] = reaches[row].max(shift.unsigned_abs());
                (first, end) = (first.min(row), end.max(row + 1));
            }
            bands.push(first.min(end)..end);
        }
        let margin = reaches.iter().max().map_or(0, |reach| reach.next_multiple_of(WIDEST));
        let slots = bands.iter().map(Range::len).fold(1, usize::max);
        let layout = Layout { slots, phases, margin, pitch: pitch(period + 2 * margin) };
        let offsets = exec::fill_with(exec, sources.len(), |tap| {
            let (row, phase, shift) = locate(sources[tap]);
            layout.origin(row, phase).wrapping_add_signed(shift)
        })?;
        let mirrors = exec::try_map(exec, starts.len() - 1, |line| {
            let own = starts[line] as usize..starts[line + 1] as usize;
            // The line's meridian must lie on an input's longitude, or halfway between two.
            let around = input.longitudes as u32;
            let twice = 2 * (line % lines_in_row);
            if !twice.is_multiple_of(lines_in_row) {
                return Ok(None);
            }
            let reflect = |source: u32| {
                let longitude = source % around;
                source - longitude + (around + (twice / lines_in_row) as u32 - longitude) % around
            };
            let rows: Vec<_> =
                (0..size).map(|row| &values[row * sources.len()..][own.clone()]).collect();
            Mirror::find(&sources[own.clone()], reflect, &offsets[own], &rows)
        })?;
        let starts = memory::copied(starts)?;
        Ok(Self {
            input,
            output,
            size,
            period,
            layout,
            bands,
            reaches,
            starts,
            offsets,
            values,
            mirrors,
        })
    }

    /// The lines in an output row.
    pub(super) fn phases(&self) -> usize {
        self.output.longitudes / self.period
    }

    /// The lines of an output row, by phase.
    pub(super) fn lines(&self, row: usize) -> impl Iterator<Item = Line<'_, T>> {
        (row * self.phases()..(row + 1) * self.phases()).map(|line| {
            let first = self.starts[line] as usize;
            let end = self.starts[line + 1] as usize;
            let values = (&self.values[first..], self.taps());
            Line { offsets: &self.offsets[first..end], values, mirror: self.mirrors[line].as_ref() }
        })
    }

    /// The taps of all lines.
    pub(super) fn taps(&self) -> usize {
        self.offsets.len()
    }

    /// The cost of each output row, from the cost of one output of each line.
    pub(super) fn row_costs(&self, cost: impl Fn(Line<'_, T>) -> f64) -> Vec<f64> {
        let of_row = |row| self.lines(row).map(&cost).sum::<f64>();
        (0..self.output.latitudes).map(|row| of_row(row) * self.period as f64).collect()
    }

    /// Contracts some columns of some channels of a window with every basis function. Row
    /// `channel * size + function` of `out` gets the result.
    pub(super) fn contract(
        &self,
        line: Line<'_, T>,
        window: &[T],
        channels: Range<usize>,
        columns: Range<usize>,
        out: &mut [T],
        pitch: usize,
    ) {
        let distance = self.layout.channel();
        let width = columns.len();
        let sources = channels.map(|channel| &window[channel * distance + columns.start..]);
        let channels = sources.zip(out.chunks_mut(self.size * pitch));
        if let Some(mirror) = line.mirror {
            return mirror.contract(channels, width, pitch);
        }
        let offsets = Offsets::new(line.offsets);
        for (source, out) in channels {
            Product { rows: self.size, width, scalars: line.values, source, offsets }
                .store(out, pitch, false);
        }
    }
}
