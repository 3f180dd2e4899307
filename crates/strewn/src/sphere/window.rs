//! The input rows that a task is working on, laid out so that every tap is a plain offset.

use super::Stencil;
use super::fields::Source;
use super::product::WIDEST;
use crate::memory::Aligned;
use crate::{Float, Result};

/// A ring of input rows for some channels. Moving south, each row is loaded once.
pub(super) struct Window<'a, T> {
    stencil: &'a Stencil<T>,
    values: Aligned<T>,
    /// The row in each slot.
    held: Vec<Option<usize>>,
    /// The channels in use.
    channels: usize,
}

impl<'a, T: Float> Window<'a, T> {
    pub(super) fn new(stencil: &'a Stencil<T>, most_channels: usize) -> Result<Self> {
        let values = Aligned::zeros(most_channels, stencil.layout.channel())?;
        Ok(Self { stencil, values, held: vec![None; stencil.layout.slots], channels: 0 })
    }

    pub(super) fn values(&self) -> &[T] {
        &self.values
    }

    /// Forgets all rows, to go on with so many other channels.
    pub(super) fn restart(&mut self, channels: usize) {
        self.held.fill(None);
        self.channels = channels;
    }

    /// Lists the offsets of a line's taps in each of the first `channels` channels.
    pub(super) fn spread(&self, taps: &[usize], channels: usize, offsets: &mut Vec<usize>) {
        offsets.clear();
        for first in (0..channels).map(|channel| channel * self.stencil.layout.channel()) {
            offsets.extend(taps.iter().map(|offset| first + offset));
        }
    }

    /// Makes sure of the rows that an output row reads, from consecutive planes of `source`.
    pub(super) fn read(&mut self, output_row: usize, source: &dyn Source<T>, first_plane: usize) {
        let layout = self.stencil.layout;
        let planes = first_plane..first_plane + self.channels;
        self.slide(output_row, |row, lines| {
            for (plane, lines) in planes.clone().zip(lines.chunks_mut(layout.channel())) {
                source.read(plane, row, layout.phases, lines, layout.pitch);
            }
        });
    }

    /// Makes sure of the rows that an output row reads. `fill(row, lines)` writes a missing one for
    /// all channels, given the window from that row's origin on.
    pub(super) fn slide(&mut self, output_row: usize, mut fill: impl FnMut(usize, &mut [T])) {
        let Stencil { layout, period, ref bands, ref reaches, .. } = *self.stencil;
        for row in bands[output_row].clone() {
            if self.held[row % layout.slots].replace(row) == Some(row) {
                continue;
            }
            fill(row, &mut self.values[layout.origin(row, 0)..]);
            for phase in 0..layout.phases {
                let reach = reaches[row];
                let origin = layout.origin(row, phase);
                let len = period.next_multiple_of(WIDEST) + 2 * reach;
                for channel in self.values.chunks_mut(layout.channel()).take(self.channels) {
                    continue_around(&mut channel[origin - reach..][..len], reach, period);
                }
            }
        }
    }
}

/// Repeats the `period` values from `origin` on through the rest of `line`.
fn continue_around<T: Copy>(line: &mut [T], origin: usize, period: usize) {
    line.copy_within(period..period + origin, 0);
    for to in (origin + period..line.len()).step_by(period) {
        line.copy_within(origin..origin + period.min(line.len() - to), to);
    }
}
