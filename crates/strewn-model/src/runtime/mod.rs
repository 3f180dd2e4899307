//! Walks a schedule: builds sites and plans as they are needed, and drops each after its last use.

mod activations;
mod plans;
mod row_wise;
mod sites;
mod workspace;

use std::collections::HashMap;

use plans::{Cells, Plan};
pub(crate) use sites::{Points, Sites, take};
use strewn::conv::{self, Epilogue};
use strewn::coords::{self, CoordinateMap, Insertion, KernelMap};
use strewn::exec::Executor;
use strewn::{Result, Rows, RowsMut, memory};
use workspace::Buffer;
pub use workspace::Workspace;

use crate::program::{Derive, Id, Key, POINTS, Packed, Schedule, Step, Turn, Window, Work};
use crate::progress::{Progress, report};
use crate::segment::Core;

/// One result of a network.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    features: Vec<f32>,
    width: usize,
    coordinates: Option<Vec<i32>>,
    columns: usize,
    /// The input row of each row, if these are the points of a tile's core.
    pub(crate) kept: Option<Vec<u32>>,
}

impl Output {
    /// One row for each input row, voxel or batch.
    pub fn features(&self) -> Rows<'_, f32> {
        whole_rows(&self.features, self.width)
    }

    /// Each row's batch number and voxel, or `None` if the rows are the input's own.
    pub fn coordinates(&self) -> Option<Rows<'_, i32>> {
        self.coordinates.as_deref().map(|values| whole_rows(values, self.columns))
    }

    /// The features and the coordinates, each row after row.
    pub fn into_parts(self) -> (Vec<f32>, Option<Vec<i32>>) {
        (self.features, self.coordinates)
    }
}

fn whole_rows<T>(values: &[T], width: usize) -> Rows<'_, T> {
    Rows::new(values, values.len() / width, width).expect("a matrix is allocated in whole rows")
}

/// A program, and the weights that it names.
#[derive(Clone, Copy)]
pub(crate) struct Network<'a> {
    pub(crate) schedule: &'a Schedule,
    pub(crate) weights: &'a [Packed],
}

/// What a run starts from.
pub(crate) struct Input<'a> {
    pub(crate) points: Points,
    pub(crate) features: &'a [f32],
    /// What cropped sites are measured from.
    pub(crate) core: Core,
}

impl Network<'_> {
    /// Calls `progress` with the share of the steps that are done.
    pub(crate) fn run(
        self,
        Input { points, features, core }: Input<'_>,
        workspace: &mut Workspace,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> crate::Result<Vec<Output>> {
        let mut run = Run {
            network: self,
            steps: &self.schedule.program.steps,
            input: features,
            core,
            sites: HashMap::from([(POINTS, Sites::Points(points))]),
            features: HashMap::new(),
            plans: HashMap::new(),
            numbers: HashMap::new(),
            workspace,
            exec,
        };
        for (done, turn) in self.schedule.turns.iter().enumerate() {
            run.take_turn(turn)?;
            report(progress, (done + 1) as f64 / self.schedule.turns.len() as f64)?;
        }
        let outputs: Result<_> =
            (0..self.schedule.program.outputs.len()).map(|at| run.output(at)).collect();
        run.features.into_values().for_each(|buffer| run.workspace.give_back(buffer));
        Ok(outputs?)
    }
}

struct Run<'a> {
    network: Network<'a>,
    steps: &'a [Step],
    input: &'a [f32],
    core: Core,
    sites: HashMap<Id, Sites>,
    features: HashMap<Id, Buffer>,
    plans: HashMap<Key, Plan>,
    /// For voxels that were sorted, where each row of the format's order went.
    numbers: HashMap<Id, Vec<u32>>,
    workspace: &'a mut Workspace,
    exec: &'a dyn Executor,
}

impl Run<'_> {
    fn take_turn(&mut self, turn: &Turn) -> Result<()> {
        let (id, step) = (turn.step, &self.steps[turn.step]);
        if let Some(key) = turn.plan.as_ref().filter(|key| !self.plans.contains_key(key)) {
            self.plans.insert(key.clone(), self.plan(key)?);
        }
        match &step.work {
            Work::Sites(derive, stride) => self.derive(id, derive, stride)?,
            Work::Input => {}
            _ => {
                let rows = self.sites[&step.sites].len();
                let is_final = self.network.schedule.program.outputs.contains(&id)
                    && !self.numbers.contains_key(&step.sites);
                let mut buffer = if is_final {
                    Buffer::Owned(memory::zero_rows(rows, step.width)?)
                } else {
                    self.workspace.take(rows, step.width)?
                };
                let plan = turn.plan.as_ref().map(|key| &self.plans[key]);
                self.compute(step, plan, RowsMut::new(&mut buffer, rows, step.width)?)?;
                self.features.insert(id, buffer);
            }
        }
        for key in &turn.releases {
            let Key::Value(id) = key else {
                self.plans.remove(key);
                continue;
            };
            self.sites.remove(id);
            self.numbers.remove(id);
            if let Some(buffer) = self.features.remove(id) {
                self.workspace.give_back(buffer);
            }
        }
        Ok(())
    }

    fn rows(&self, id: Id) -> Rows<'_, f32> {
        let step = &self.steps[id];
        let is_input = matches!(step.work, Work::Input);
        whole_rows(if is_input { self.input } else { &self.features[&id] }, step.width)
    }

    fn compute(&self, step: &Step, plan: Option<&Plan>, out: RowsMut<'_, f32>) -> Result<()> {
        let inputs: Vec<_> = step.inputs.iter().map(|&input| self.rows(input)).collect();
        match (&step.work, plan) {
            (&Work::Product { matrices, relu, .. }, Some(Plan::Pairs(pairs))) => {
                let Packed { weights, bias } = &self.network.weights[matrices];
                let (bias, residual) = (bias.as_deref(), inputs.get(1).copied());
                let epilogue =
                    Epilogue::default().with_bias(bias).with_residual(residual).with_relu(relu);
                conv::forward(inputs[0], weights, pairs, epilogue, out, self.exec)
            }
            (Work::Move(movement), Some(plan)) => {
                let fixed_order = self.network.schedule.program.fixed_order;
                plan.carry(movement, inputs[0], fixed_order, out, self.exec)
            }
            (Work::RowWise(work), _) => row_wise::apply(work, &inputs, out, self.exec),
            (Work::Constant(values), _) => {
                row_wise::each_row(out, self.exec, |_, row| row.copy_from_slice(values));
                Ok(())
            }
            _ => unreachable!("the schedule gives a plan to each step that needs one"),
        }
    }

    fn plan(&self, key: &Key) -> Result<Plan> {
        let (sites, exec) = (|id: &Id| &self.sites[id], self.exec);
        let between = |Window { source, target, region }: &Window| {
            KernelMap::between(sites(source).map(), sites(target).map(), region, exec)
        };
        match key {
            Key::Identity(of) => KernelMap::identity(sites(of).len(), exec).map(Plan::Pairs),
            Key::Pairs(window) => match self
                .network
                .schedule
                .program
                .reverse(window)
                .and_then(|key| self.plans.get(&key))
            {
                Some(Plan::Pairs(reverse)) => reverse.transposed(exec).map(Plan::Pairs),
                _ => between(window).map(Plan::Pairs),
            },
            Key::Edges(window) => Plan::edges(&between(window)?, exec),
            Key::Cells { fine, coarse } => {
                let coarse = sites(coarse).map();
                Cells::new(sites(fine).parents(coarse, exec)?, coarse.len(), exec).map(Plan::Cells)
            }
            Key::Corners { voxels, points } => {
                Plan::corners(sites(voxels).map(), sites(points).points(), exec)
            }
            Key::Value(_) => unreachable!("a value is not a plan"),
        }
    }

    /// Makes a set of sites, and keeps what that tells of its rows if a later step asks for it.
    fn derive(&mut self, id: Id, derive: &Derive, stride: &[i32]) -> Result<()> {
        let (inputs, exec) = (&self.steps[id].inputs, self.exec);
        let Some(&input) = inputs.first() else { return Ok(()) };
        let parent = self.steps[input].sites;
        let from = &self.sites[&parent];
        let alone = |map| (Sites::Cells(map), None);
        let coarser = |Insertion { map, inverse, .. }| {
            let link = (Key::Cells { fine: parent, coarse: id }, inverse, map.len());
            (Sites::Cells(map), Some(link))
        };
        let fewer = |(sites, kept)| {
            (sites, Some((Key::Cells { fine: id, coarse: parent }, kept, from.len())))
        };
        let (sites, link) = match derive {
            Derive::Points => return Ok(()),
            Derive::Voxels { sorted: false } => coarser(from.voxels(stride, exec)?),
            Derive::Voxels { sorted: true } => {
                let (voxels, numbers) = sites::sorted(from.voxels(stride, exec)?, exec)?;
                self.numbers.insert(id, numbers);
                coarser(voxels)
            }
            Derive::Batches => coarser(from.batches(stride, exec)?),
            Derive::Expand(region) => alone(from.map().expand(region, stride, exec)?),
            Derive::Corners => alone(coords::splat_sites(from.points(), exec)?),
            Derive::Union => {
                let maps: Vec<_> = inputs.iter().map(|part| self.sites[part].map()).collect();
                alone(CoordinateMap::merge(&maps, exec)?.map)
            }
            Derive::Prune => {
                let mut keep = memory::zeros(from.len())?;
                let mask = self.rows(input).data();
                keep.iter_mut().zip(mask).for_each(|(keep, &value)| *keep = (value != 0.0).into());
                fewer(from.pruned(&keep, exec)?)
            }
            Derive::Crop(margin) => {
                fewer(from.pruned(&from.inside(self.core.padded(margin), exec)?, exec)?)
            }
        };
        if let Some((key, rows, groups)) = link.filter(|link| self.network.schedule.uses(&link.0)) {
            self.plans
                .insert(key, Plan::Cells(Cells::new(bytemuck::cast_vec(rows), groups, exec)?));
        }
        self.sites.insert(id, sites);
        Ok(())
    }

    fn output(&mut self, number: usize) -> Result<Output> {
        let program = &self.network.schedule.program;
        let (id, later) = (program.outputs[number], &program.outputs[number + 1..]);
        let (Step { sites, width, .. }, columns) = (self.steps[id].clone(), program.dimension + 1);
        if let Some(numbers) = self.numbers.get(&sites) {
            let features = take(self.rows(id), numbers, self.exec)?;
            let coordinates =
                Some(take(self.sites[&sites].map().coordinates(), numbers, self.exec)?);
            return Ok(Output { features, width, coordinates, columns, kept: None });
        }
        let own = if later.contains(&id) { None } else { self.features.remove(&id) };
        let features =
            own.map_or_else(|| memory::copied(self.rows(id).data()), Buffer::into_vec)?;
        let (coordinates, kept) = match &self.sites[&sites] {
            Sites::Points(points) => {
                (None, points.kept.as_deref().map(memory::copied).transpose()?)
            }
            Sites::Cells(map) => (Some(memory::copied(map.coordinates().data())?), None),
        };
        Ok(Output { features, width, coordinates, columns, kept })
    }
}
