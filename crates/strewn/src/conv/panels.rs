//! How a layer's output channels are cut into register-wide panels.

use crate::error::{Result, ensure};
use crate::simd::{TileShape, Vectors};

/// The output channels that one register tile covers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Panel {
    /// The first input channel of its group.
    pub(super) input: usize,
    /// Its first output channel.
    pub(super) output: usize,
    /// Its output channels.
    pub(super) channels: usize,
    /// Its first column in a padded row.
    pub(super) column: usize,
    /// The vectors that hold its channels; the last may end in padding.
    pub(super) vectors: usize,
}

/// The panels of a layer. A *padded row* holds them one after another in whole vectors, so no
/// kernel needs a masked load. A packed matrix holds each panel's `depth` rows together, starting
/// at `column * depth`.
#[derive(Debug, Clone)]
pub(super) struct Panels {
    pub(super) shape: TileShape,
    pub(super) list: Vec<Panel>,
    /// Values in a vector.
    pub(super) lanes: usize,
    /// Input channels in a group.
    pub(super) depth: usize,
    pub(super) padded_width: usize,
    pub(super) inputs: usize,
    pub(super) outputs: usize,
}

impl Panels {
    pub(super) fn new<T: Vectors>(
        shape: TileShape,
        inputs: usize,
        outputs: usize,
        groups: usize,
    ) -> Result<Self> {
        check_groups(inputs, outputs, groups)?;
        let (lanes, most_vectors) = shape.size::<T>();
        let (depth, group_outputs) = (inputs / groups, outputs / groups);
        let (mut list, mut column) = (Vec::new(), 0);
        let mut output = 0;
        while output < outputs {
            // Panels of nearly one width, since a narrow one needs more loads for its arithmetic.
            let left = group_outputs - output % group_outputs;
            let panels = left.div_ceil(lanes * most_vectors);
            let channels = left.min(lanes * left.div_ceil(lanes * panels));
            let (input, vectors) = (output / group_outputs * depth, channels.div_ceil(lanes));
            crate::memory::reserve(&mut list, 1)?;
            list.push(Panel { input, output, channels, column, vectors });
            column += vectors * lanes;
            output += channels;
        }
        Ok(Self { shape, list, lanes, depth, padded_width: column, inputs, outputs })
    }

    /// The values in one offset's packed matrix.
    pub(super) fn matrix_len(&self) -> usize {
        self.depth * self.padded_width
    }

    /// The columns of a padded row that these consecutive panels cover.
    pub(super) fn columns(&self, panels: &[Panel]) -> std::ops::Range<usize> {
        let end = panels.last().map_or(0, |last| last.column + last.vectors * self.lanes);
        panels.first().map_or(0, |first| first.column)..end
    }
}

/// Joins panels with no padding between them, so that a row is copied in as few runs as can be.
pub(super) fn joined(panels: &[Panel]) -> Vec<Panel> {
    let mut runs: Vec<Panel> = Vec::new();
    for panel in panels {
        match runs.last_mut() {
            Some(run) if run.column + run.channels == panel.column => {
                run.channels += panel.channels;
                run.vectors += panel.vectors;
            }
            _ => runs.push(*panel),
        }
    }
    runs
}

pub(crate) fn check_groups(inputs: usize, outputs: usize, groups: usize) -> Result<()> {
    ensure!(
        groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups),
        Argument,
        "{groups} groups do not divide {inputs} input and {outputs} output channels"
    );
    Ok(())
}
