//! A graph that has been checked, in the form that the runtime walks.
//!
//! [`lower`] checks each node and makes a step of it, [`fuse`] merges steps into convolutions, and
//! [`Schedule`] says when each value and plan is last needed.

mod fuse;
mod lower;
mod parameters;
mod schedule;

use std::sync::Arc;

pub(crate) use fuse::fuse;
pub(crate) use lower::lower;
pub(crate) use parameters::{Matrices, Packed};
pub(crate) use schedule::{Key, Schedule, Turn, Window};
use strewn::coords::Region;

use crate::format::{Binary, Reduction, Unary};

/// The number of a step, and of the value that it makes.
pub(crate) type Id = usize;

/// The input's points, which are always the first step.
pub(crate) const POINTS: Id = 0;

#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub(crate) dimension: usize,
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<Id>,
    /// Whether each sum takes its terms in an order that no far row and no cropping can change.
    pub(crate) fixed_order: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub(crate) work: Work,
    /// Sites for a set of sites, except a pruning's mask; features for features.
    pub(crate) inputs: Vec<Id>,
    /// The sites that its rows lie on: for a set of sites, itself.
    pub(crate) sites: Id,
    /// Its channels; none for a set of sites.
    pub(crate) width: usize,
    pub(crate) layer: Arc<str>,
}

#[derive(Debug, Clone)]
pub(crate) enum Work {
    /// Makes a set of sites with this tensor stride: empty for points, and zeros for batches.
    Sites(Derive, Vec<i32>),
    Input,
    Constant(Arc<[f32]>),
    /// A convolution, or without a region a linear map. A second input is the residual.
    Product {
        matrices: usize,
        region: Option<Arc<Region>>,
        relu: bool,
    },
    Move(Movement),
    RowWise(RowWise),
}

/// Where a set of sites comes from.
#[derive(Debug, Clone)]
pub(crate) enum Derive {
    Points,
    /// In order of first occurrence, or if `sorted` of coordinate.
    Voxels {
        sorted: bool,
    },
    Batches,
    Expand(Arc<Region>),
    Union,
    Corners,
    Prune,
    /// The sites within a margin of a tile's core. No file holds this one.
    Crop(crate::segment::Margin),
}

/// Carries features from one set of sites to another.
#[derive(Debug, Clone)]
pub(crate) enum Movement {
    Channelwise { region: Arc<Region>, weights: Arc<[f32]> },
    Pool { region: Arc<Region>, reduction: Reduction, empty: f32 },
    Reduce { reduction: Reduction, empty: f32 },
    Gather,
    Interpolate,
    Splat,
}

/// Computes each row from the same row of its inputs.
#[derive(Debug, Clone)]
pub(crate) enum RowWise {
    Affine {
        scale: Arc<[f32]>,
        shift: Arc<[f32]>,
    },
    Unary(Unary),
    Binary(Binary),
    Select,
    Concat,
    Columns(Arc<[u32]>),
    ReduceColumns(Reduction),
    Softmax {
        log: bool,
    },
    LayerNorm {
        epsilon: f32,
    },
    /// The first column with the row's highest value, or NaN, and its softmax. No file holds this one.
    BestColumn,
}

impl Step {
    pub(crate) fn is_sites(&self) -> bool {
        matches!(self.work, Work::Sites(..))
    }

    /// The kernel's offsets, if it has a kernel.
    pub(crate) fn region(&self) -> Option<&Arc<Region>> {
        match &self.work {
            Work::Product { region, .. } => region.as_ref(),
            Work::Sites(Derive::Expand(region), _)
            | Work::Move(Movement::Channelwise { region, .. } | Movement::Pool { region, .. }) => {
                Some(region)
            }
            _ => None,
        }
    }

    /// Whether this input of a feature step must have the step's own rows.
    pub(crate) fn shares_rows_with(&self, input: usize) -> bool {
        match &self.work {
            Work::Product { region, .. } => region.is_none() || input > 0,
            work => matches!(work, Work::RowWise(_)),
        }
    }
}

impl Program {
    /// The tensor stride of the sites that a value lies on.
    pub(crate) fn stride(&self, value: Id) -> &[i32] {
        match &self.steps[self.steps[value].sites].work {
            Work::Sites(_, stride) => stride,
            _ => unreachable!("a step's sites are a set of sites"),
        }
    }

    pub(crate) fn is_on_points(&self, value: Id) -> bool {
        self.stride(value).is_empty()
    }

    /// For each step, how many outputs and live steps read it. Zero means that it is dead.
    pub(crate) fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.steps.len()];
        self.outputs.iter().for_each(|&output| readers[output] += 1);
        for (id, step) in self.steps.iter().enumerate().rev() {
            if readers[id] > 0 {
                let sites = Some(&step.sites).filter(|_| !step.is_sites());
                step.inputs.iter().chain(sites).for_each(|&input| readers[input] += 1);
            }
        }
        readers
    }

    /// The steps that an output depends on, in order.
    pub(crate) fn live(&self) -> impl DoubleEndedIterator<Item = (Id, &Step)> {
        let readers = self.readers();
        self.steps.iter().enumerate().filter(move |&(id, _)| readers[id] > 0)
    }

    /// Has the input's voxels numbered in order of coordinate, in which convolutions read and write
    /// memory in sequence. An output on those voxels is put back in order, but the order of the
    /// sites made from them cannot be, so nothing may show that.
    pub(crate) fn sort_voxels(&mut self) {
        let is_of_points = |step: &Step| {
            matches!(step.work, Work::Sites(Derive::Voxels { .. }, _)) && step.inputs == [POINTS]
        };
        let hides_order = |&output: &Id| {
            let sites = &self.steps[self.steps[output].sites];
            is_of_points(sites)
                || matches!(sites.work, Work::Sites(Derive::Points | Derive::Batches, _))
        };
        let takes_first_voxel = |(_, step): (Id, &Step)| {
            matches!(step.work, Work::Move(Movement::Reduce { reduction: Reduction::First, .. }))
                && !self.is_on_points(step.inputs[0])
        };
        let is_safe = self.outputs.iter().all(hides_order) && !self.live().any(takes_first_voxel);
        for step in self.steps.iter_mut().filter(|step| is_of_points(step)) {
            if let Work::Sites(Derive::Voxels { sorted }, _) = &mut step.work {
                *sorted = is_safe;
            }
        }
    }

    /// Leaves one output: for each point, the best column of the first output and its softmax.
    pub(crate) fn choose_classes(&mut self) {
        // Choosing before the gather spares a row of scores for every point. A point that finds no
        // row gets zeros, whose best column is zero too, but whose softmax the caller must mend.
        let (first, step) = (self.outputs[0], &self.steps[self.outputs[0]]);
        let is_slice = matches!(step.work, Work::Move(Movement::Gather)) && step.sites == POINTS;
        let scores = if is_slice { step.inputs[0] } else { first };
        let (work, inputs) = (Work::RowWise(RowWise::BestColumn), vec![scores]);
        self.steps.push(Step { work, inputs, width: 2, ..self.steps[scores].clone() });
        let best = self.steps.len() - 1;
        let output = if self.is_on_points(best) { best } else { self.push_gather(best, POINTS) };
        self.outputs = vec![output];
    }

    /// Adds a step that hands each row of `sites` the row of `value` whose cell holds it.
    pub(crate) fn push_gather(&mut self, value: Id, sites: Id) -> Id {
        let Step { width, layer, .. } = self.steps[value].clone();
        let work = Work::Move(Movement::Gather);
        self.steps.push(Step { work, inputs: vec![value], sites, width, layer });
        self.steps.len() - 1
    }
}
