//! How a layer's output channels are cut into register-wide panels.

use super::{Packing, Precision};
use crate::error::{Result, ensure};
use crate::simd::TileShape;

/// The output channels that one register tile covers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Panel {
    /// The first input channel of its group.
    pub(crate) input: usize,
    /// Its first output channel.
    pub(crate) output: usize,
    /// Its output channels.
    pub(crate) channels: usize,
    /// Its first column in a padded row.
    pub(crate) column: usize,
    /// The vectors that hold its channels; the last may end in padding.
    pub(crate) vectors: usize,
}

/// The panels of a layer. A *padded row* holds them one after another in whole vectors, so no
/// kernel needs a masked load. A packed matrix holds each panel's rows together, starting at
/// `column * packed_depth`.
#[derive(Debug, Clone)]
pub(crate) struct Panels {
    pub(crate) shape: TileShape,
    pub(crate) list: Vec<Panel>,
    pub(crate) packing: Packing,
    /// Input channels in a group.
    pub(crate) depth: usize,
    /// The same, rounded up to whole steps.
    pub(crate) packed_depth: usize,
    pub(crate) padded_width: usize,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
}

impl Panels {
    pub(crate) fn new<P: Precision>(
        shape: TileShape,
        inputs: usize,
        outputs: usize,
        groups: usize,
    ) -> Result<Self> {
        check_groups(inputs, outputs, groups)?;
        let packing @ Packing { lanes, widest, step } = Packing::of::<P>(shape);
        let depth = inputs / groups;
        let group_outputs = outputs / groups;
        let mut list = Vec::new();
        let mut column = 0;
        let mut output = 0;
        while output < outputs {
            // Panels of nearly one width, since a narrow one needs more loads for its arithmetic.
            let left = group_outputs - output % group_outputs;
            let panels = left.div_ceil(lanes * widest);
            let channels = left.min(lanes * left.div_ceil(lanes * panels));
            let input = output / group_outputs * depth;
            let vectors = channels.div_ceil(lanes);
            crate::memory::reserve(&mut list, 1)?;
            list.push(Panel { input, output, channels, column, vectors });
            column += vectors * lanes;
            output += channels;
        }
        let packed_depth = depth.next_multiple_of(step);
        Ok(Self {
            shape,
            list,
            packing,
            depth,
            packed_depth,
            padded_width: column,
            inputs,
            outputs,
        })
    }

    /// The values in one offset's packed matrix.
    pub(crate) fn matrix_len(&self) -> usize {
        self.packed_depth * self.padded_width
    }

    /// The columns of a padded row that these consecutive panels cover.
    pub(crate) fn columns(&self, panels: &[Panel]) -> std::ops::Range<usize> {
        let end = panels.last().map_or(0, |last| last.column + last.vectors * self.packing.lanes);
        panels.first().map_or(0, |first| first.column)..end
    }
}

/// Joins panels with no padding between them, so that a row is copied in as few runs as can be.
pub(crate) fn joined(panels: &[Panel]) -> Vec<Panel> {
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
