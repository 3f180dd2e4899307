//! Walks a schedule: builds sites and plans as they are needed, and drops each after its last use.

mod output;
mod workspace;

use std::collections::HashMap;

pub use output::Output;
use output::whole_rows;
use strewn::coords::KernelMap;
use strewn::exec::Executor;
use strewn::{Result, Rows, memory};
use workspace::Buffer;
pub use workspace::Workspace;

use crate::ops::{Context, Features, Id, Link, Needs, Packed, Step};
use crate::plans::{Cells, Plan};
use crate::program::{Key, POINTS, Schedule, Turn, Window};
use crate::progress::{Progress, report};
use crate::sites::{Points, Sites, take};
use crate::tiling::Core;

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
    /// Sees each step's features.
    pub(crate) watch: Option<&'a mut Watch<'a>>,
}

type Watch<'a> = dyn FnMut(Id, Rows<'_, f32>) -> Result<()> + 'a;

impl Network<'_> {
    /// Calls `progress` with the share of the steps that are done.
    pub(crate) fn run(
        self,
        Input { points, features, core, mut watch }: Input<'_>,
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
            int8_has_nan: false,
            workspace,
            exec,
        };
        for (done, turn) in self.schedule.turns.iter().enumerate() {
            run.take_turn(turn)?;
            if let Some(watch) = watch.as_mut().filter(|_| run.steps[turn.step].value.is_float()) {
                watch(turn.step, run.rows(turn.step).floats())?;
            }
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
    int8_has_nan: bool,
    workspace: &'a mut Workspace,
    exec: &'a dyn Executor,
}

impl Run<'_> {
    fn take_turn(&mut self, turn: &Turn) -> Result<()> {
        if let Some(key) = turn.plan.as_ref().filter(|key| !self.plans.contains_key(key)) {
            self.plans.insert(key.clone(), self.plan(key)?);
        }
        self.compute(turn)?;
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

    fn rows(&self, id: Id) -> Features<'_> {
        let step = &self.steps[id];
        if matches!(step.needs, Needs::Input) {
            return Features::Float(whole_rows(self.input, step.channels()));
        }
        self.features[&id].rows(step.value)
    }

    fn compute(&mut self, turn: &Turn) -> Result<()> {
        let id = turn.step;
        let step = &self.steps[turn.step];
        let program = &self.network.schedule.program;
        let rows = self.sites.get(&step.sites).map_or(0, Sites::len);
        let mut buffer = if step.is_sites() || matches!(step.needs, Needs::Input) {
            None
        } else if program.outputs.contains(&id) && !self.numbers.contains_key(&step.sites) {
            Some(Buffer::Owned(memory::zero_rows(rows, step.channels())?))
        } else {
            Some(self.workspace.take(rows, step.value)?)
        };
        let features = step.inputs.iter().filter(|&&input| !self.steps[input].is_sites());
        let sources = step.inputs.iter().map(|&input| &self.sites[&self.steps[input].sites]);
        let mut context = Context {
            step,
            inputs: &Vec::from_iter(features.map(|&input| self.rows(input))),
            sources: &Vec::from_iter(sources),
            plan: turn.plan.as_ref().map(|key| &self.plans[key]),
            weights: self.network.weights,
            core: self.core,
            may_sort: program.may_sort,
            fixed_order: program.fixed_order,
            is_unbounded: program.is_unbounded,
            int8_has_nan: self.int8_has_nan,
            exec: self.exec,
            out: buffer.as_mut().map(|out| out.rows_mut(rows, step.value)).transpose()?,
            rows,
            made: None,
            numbers: None,
        };
        step.op.run(&mut context)?;
        let Context { made, numbers, int8_has_nan, .. } = context;
        self.int8_has_nan = int8_has_nan;
        self.features.extend(buffer.map(|buffer| (id, buffer)));
        self.numbers.extend(numbers.map(|numbers| (id, numbers)));
        let Some((sites, link)) = made else { return Ok(()) };
        self.sites.insert(id, sites);
        link.map_or(Ok(()), |link| self.keep(id, link))
    }

    fn plan(&self, key: &Key) -> Result<Plan> {
        let sites = |id: &Id| &self.sites[id];
        let exec = self.exec;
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
            Key::Edges(window) => Plan::of_edges(&between(window)?, exec),
            Key::Cells { fine, coarse } => {
                let coarse = sites(coarse).map();
                Cells::new(sites(fine).parents(coarse, exec)?, coarse.len(), exec).map(Plan::Cells)
            }
            Key::Corners { voxels, points } => {
                Plan::of_corners(sites(voxels).map(), sites(points).points(), exec)
            }
            Key::Value(_) => unreachable!("a value is not a plan"),
        }
    }

    /// Keeps the link between new sites and their input, if a later step needs that plan.
    fn keep(&mut self, id: Id, link: Link) -> Result<()> {
        let parent = self.steps[self.steps[id].inputs[0]].sites;
        let (fine, coarse, rows) = match link {
            Link::Coarser(rows) => (parent, id, rows),
            Link::Fewer(rows) => (id, parent, rows),
        };
        if self.network.schedule.uses(&Key::Cells { fine, coarse }) {
            let cells = Cells::new(bytemuck::cast_vec(rows), self.sites[&coarse].len(), self.exec)?;
            self.plans.insert(Key::Cells { fine, coarse }, Plan::Cells(cells));
        }
        Ok(())
    }

    fn output(&mut self, number: usize) -> Result<Output> {
        let program = &self.network.schedule.program;
        let id = program.outputs[number];
        let later = &program.outputs[number + 1..];
        let sites = self.steps[id].sites;
        let columns = program.dimension + 1;
        let shape = vec![self.sites[&sites].len(), self.steps[id].channels()];
        if let Some(numbers) = self.numbers.get(&sites) {
            let features = take(self.rows(id).floats(), numbers, self.exec)?;
            let coordinates =
                Some(take(self.sites[&sites].map().coordinates(), numbers, self.exec)?);
            return Ok(Output { features, shape, coordinates, columns, kept: None });
        }
        let own = if later.contains(&id) { None } else { self.features.remove(&id) };
        let features =
            own.map_or_else(|| memory::copied(self.rows(id).floats().data()), Buffer::into_vec)?;
        let (coordinates, kept) = match &self.sites[&sites] {
            Sites::Points(points) => {
                (None, points.kept.as_deref().map(memory::copied).transpose()?)
            }
            Sites::Cells(map) => (Some(memory::copied(map.coordinates().data())?), None),
        };
        Ok(Output { features, shape, coordinates, columns, kept })
    }
}
