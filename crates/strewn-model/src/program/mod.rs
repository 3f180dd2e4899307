//! A graph that has been checked, in the form that the runtime walks.
//!
//! [`lower`] checks each node and makes a step of it, [`fuse`] merges steps into convolutions, and
//! [`Schedule`] says when each value and plan is last needed.

mod fuse;
mod lower;
mod schedule;

pub(crate) use fuse::fuse;
pub(crate) use lower::lower;
pub(crate) use schedule::{Key, Schedule, Turn, Window};

use crate::ops::{Id, Role, Step};

/// The input's points, which are always the first step.
pub(crate) const POINTS: Id = 0;

#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub(crate) dimension: usize,
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<Id>,
    /// Whether the input's voxels may be numbered in order of coordinate.
    pub(crate) may_sort: bool,
    /// Whether each sum takes its terms in an order that no far row and no cropping can change.
    pub(crate) fixed_order: bool,
    /// Whether grids have no bounds, as a cloud that is labelled has none.
    pub(crate) is_unbounded: bool,
}

impl Program {
    pub(crate) fn is_on_points(&self, value: Id) -> bool {
        self.steps[value].stride.is_empty()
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
        let hides_order = |&output: &Id| {
            let sites = &self.steps[self.steps[output].sites];
            // Points and batches have an order of their own.
            matches!(sites.role, Role::Sortable | Role::Ascending)
                || sites.stride.iter().all(|&size| size == 0)
        };
        let is_read = self.live().any(|(_, step)| matches!(step.role, Role::ReadsOrder));
        self.may_sort = !is_read && self.outputs.iter().all(hides_order);
    }

    /// Leaves one output: for each point, the best column of the first output and its softmax.
    pub(crate) fn choose_classes(&mut self) {
        // Choosing before the gather spares a row of scores for every point. A point that finds no
        // row gets zeros, whose best column is zero too, but whose softmax the caller must mend.
        let first = self.outputs[0];
        let step = &self.steps[self.outputs[0]];
        let is_slice = matches!(step.role, Role::Gather) && step.sites == POINTS;
        let scores = if is_slice { step.inputs[0] } else { first };
        self.steps.push(self.steps[scores].best_column(scores));
        let best = self.steps.len() - 1;
        let output = if self.is_on_points(best) { best } else { self.push_gather(best, POINTS) };
        self.outputs = vec![output];
    }

    /// Adds a step that hands each row of `sites` the row of `value` whose cell holds it.
    pub(crate) fn push_gather(&mut self, value: Id, sites: Id) -> Id {
        self.steps.push(Step::gather(&self.steps, value, sites));
        self.steps.len() - 1
    }
}
