//! Which plans each step reads, and when a value or a plan is last needed.

use std::collections::HashMap;
use std::sync::Arc;

use strewn::coords::Region;

use super::Program;
use crate::ops::{Id, Needs, Step};

/// A kernel between two sets of sites: row `u` of the target reads the source's rows `u + offset`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub(crate) source: Id,
    pub(crate) target: Id,
    pub(crate) region: Arc<Region>,
}

impl Program {
    /// The plan with the same pairs as the window's, read the other way, if it may stand in.
    pub(crate) fn reverse(&self, Window { source, target, region }: &Window) -> Option<Key> {
        // Turning a plan around reorders each row's terms, unless no row can have two.
        let has_one_term = self.steps[*source].stride.iter().enumerate().all(|(axis, &stride)| {
            let offsets = region.offsets().map(|offset| i64::from(offset[axis]));
            offsets.clone().max().unwrap_or(0) - offsets.min().unwrap_or(0) < stride.into()
        });
        let reversed =
            || Window { source: *target, target: *source, region: Arc::new(region.mirrored()) };
        (has_one_term || !self.fixed_order).then(|| Key::Pairs(reversed()))
    }
}

/// Something that a run holds for a while.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Value(Id),
    /// Each row of a set of sites, paired with itself.
    Identity(Id),
    /// A window's pairs, for a convolution.
    Pairs(Window),
    /// A window's pairs, for a reduction.
    Edges(Window),
    /// For each fine row, the coarse row whose cell holds it.
    Cells {
        fine: Id,
        coarse: Id,
    },
    /// For each point, the voxels at the corners of its cell.
    Corners {
        voxels: Id,
        points: Id,
    },
}

/// A program's live steps.
#[derive(Debug)]
pub(crate) struct Schedule {
    pub(crate) program: Program,
    pub(crate) turns: Vec<Turn>,
    last_use: HashMap<Key, usize>,
}

#[derive(Debug)]
pub(crate) struct Turn {
    pub(crate) step: Id,
    pub(crate) plan: Option<Key>,
    /// What nothing reads after this turn.
    pub(crate) releases: Vec<Key>,
}

impl Schedule {
    pub(crate) fn new(program: Program) -> Self {
        let mut turns = Vec::new();
        let mut last_use = HashMap::new();
        for (turn, (id, step)) in program.live().enumerate() {
            let plan = plan_of(&program, step);
            if let Some(key @ Key::Pairs(window)) = &plan
                && !last_use.contains_key(key)
                && let Some(reverse) =
                    program.reverse(window).and_then(|key| last_use.get_mut(&key))
            {
                // A transposed layer turns the plan of the layer that it undoes around.
                *reverse = turn;
            }
            let inputs = step.inputs.iter().flat_map(|&input| [input, program.steps[input].sites]);
            let values = inputs.chain([step.sites]).map(Key::Value);
            last_use.extend(values.chain(plan.clone()).map(|key| (key, turn)));
            turns.push(Turn { step: id, plan, releases: Vec::new() });
        }
        let results = program.outputs.iter().flat_map(|&id| [id, program.steps[id].sites]);
        last_use.extend(results.map(|id| (Key::Value(id), turns.len())));
        for (key, &turn) in &last_use {
            if let Some(turn) = turns.get_mut(turn) {
                turn.releases.push(key.clone());
            }
        }
        Self { program, turns, last_use }
    }

    /// Whether any step reads this.
    pub(crate) fn uses(&self, key: &Key) -> bool {
        self.last_use.contains_key(key)
    }
}

fn plan_of(program: &Program, step: &Step) -> Option<Key> {
    let source = program.steps[*step.inputs.first()?].sites;
    let target = step.sites;
    let window = |region: &Arc<Region>| Window { source, target, region: Arc::clone(region) };
    Some(match &step.needs {
        Needs::Nothing | Needs::Input | Needs::Rows(_) | Needs::CoreRows => return None,
        Needs::Identity => Key::Identity(target),
        Needs::Pairs(region) => Key::Pairs(window(region)),
        Needs::Edges(region) => Key::Edges(window(region)),
        Needs::Children => Key::Cells { fine: source, coarse: target },
        Needs::Parents => Key::Cells { fine: target, coarse: source },
        Needs::CornersOfOwn => Key::Corners { voxels: source, points: target },
        Needs::CornersOfInput => Key::Corners { voxels: target, points: source },
    })
}
