//! Cuts a plan into boxes that fit the first-level cache, and visits them.

use smallvec::smallvec;

use super::layout::{MAX_DIMS, PerAxis};
use super::plan::{Axis, Offsets, Plan};
use crate::memory::LINE;

/// The size of one operand's part of a tile.
pub(super) const TILE_BYTES: usize = 16 << 10;

/// One box of a walk.
pub(super) struct Tile<'a> {
    pub(super) axes: &'a [Axis],
    /// Where the box starts along each axis.
    pub(super) corner: PerAxis<usize>,
    /// Its length along each axis.
    pub(super) extents: PerAxis<usize>,
    /// Each operand's offset at the corner.
    pub(super) offsets: Offsets,
    /// The axis that the walk mostly advances along, if there is more than one box.
    advancing: Option<usize>,
}

impl Tile<'_> {
    /// The number of workloads.
    pub(super) fn len(&self) -> usize {
        self.extents.iter().product()
    }

    /// How far one operand's next box probably is from this one.
    pub(super) fn ahead(&self, operand: usize) -> isize {
        let step =
            |at: usize| self.axes[at].strides[operand].wrapping_mul(self.extents[at] as isize);
        self.advancing.map_or(0, step)
    }

    /// The length and one operand's stride along each axis.
    pub(super) fn dims(&self, operand: usize) -> impl Iterator<Item = (usize, isize)> {
        self.axes.iter().zip(&self.extents).map(move |(axis, &len)| (len, axis.strides[operand]))
    }
}

/// Visits boxes of `steps` positions along each axis, advancing the innermost axis first.
pub(super) fn walk(axes: &[Axis], steps: &[usize], starts: Offsets, visit: &mut dyn FnMut(&Tile)) {
    if axes.iter().any(|axis| axis.len == 0) {
        return;
    }
    let extents: PerAxis<_> =
        axes.iter().zip(steps).map(|(axis, &step)| step.min(axis.len)).collect();
    let advancing = axes.iter().zip(steps).position(|(axis, &step)| step < axis.len);
    let mut tile =
        Tile { axes, corner: smallvec![0; axes.len()], extents, offsets: starts, advancing };
    'tiles: loop {
        visit(&tile);
        for (at, axis) in axes.iter().enumerate() {
            let from = tile.corner[at];
            let next = tile.corner[at] + tile.extents[at];
            let to = if next < axis.len { next } else { 0 };
            (tile.corner[at], tile.extents[at]) = (to, steps[at].min(axis.len - to));
            for (offset, stride) in tile.offsets.iter_mut().zip(&axis.strides) {
                *offset += stride * (to as isize - from as isize);
            }
            if to > 0 {
                continue 'tiles;
            }
        }
        return;
    }
}

/// The step that covers an axis, or else the largest power of two within `room`.
pub(super) fn step_within(len: usize, room: usize) -> usize {
    if len <= room { len.max(1) } else { 1 << room.max(1).ilog2() }
}

impl Plan {
    /// Visits each position of all but the `inner` innermost axes, in order.
    pub(super) fn for_each_block(&self, inner: usize, visit: &mut dyn FnMut(&Offsets)) {
        if self.workloads() > 0 {
            let outer = &self.axes[inner.min(self.axes.len())..];
            walk(outer, &[1; MAX_DIMS], self.starts, &mut |tile| visit(&tile.offsets));
        }
    }

    /// The shape of a tile of at most `room` workloads.
    ///
    /// Each operand first gets a few cache lines along its own fastest axes, which is what blocks a
    /// transpose. The innermost axes take what is left, so short ones are joined into long runs.
    pub(super) fn tile_shape(&self, operands: usize, room: usize) -> PerAxis<usize> {
        let volume = |steps: &PerAxis<usize>| steps.iter().product::<usize>();
        let mut steps: PerAxis<usize> = smallvec![1; self.axes.len()];
        if self.axes.len() > 1 && self.workloads() > room {
            let blocks = [4 * LINE, 2 * LINE, LINE].map(|bytes| self.covering(operands, bytes));
            steps = blocks.into_iter().find(|steps| volume(steps) <= room).unwrap_or(steps);
        }
        for (at, axis) in self.axes.iter().enumerate() {
            let others = volume(&steps) / steps[at];
            steps[at] = steps[at].max(step_within(axis.len, room / others));
        }
        steps
    }

    /// The smallest box that spans `bytes` of neighbouring elements in every operand.
    fn covering(&self, operands: usize, bytes: usize) -> PerAxis<usize> {
        let mut steps: PerAxis<usize> = smallvec![1; self.axes.len()];
        for (step, axis) in steps.iter_mut().zip(&self.axes) {
            for stride in axis.strides[..operands].iter().filter(|&&stride| stride != 0) {
                *step = (*step).max(step_within(axis.len, bytes / stride.unsigned_abs()));
            }
        }
        steps
    }
}
