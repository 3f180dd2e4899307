//! An estimate of a run's peak memory, which picks the size of tiles.

use std::collections::HashMap;

use super::reach::grid;
use crate::ops::{Id, Needs};
use crate::program::{Key, Schedule};

/// The bytes of a row's coordinates and sort keys.
const SITE_BYTES: f64 = 48.0;
/// The bytes of a pair of a kernel map, and of an edge while it is being grouped.
const PAIR_BYTES: f64 = 6.0;
const EDGE_BYTES: f64 = 32.0;
/// Buffers are reused by smaller matrices than they were made for.
const SLACK: f64 = 1.3;

/// The rows of a tile.
#[derive(Clone, Copy)]
pub(super) struct Counts {
    pub(super) points: usize,
    /// The occupied cells of the finest grid.
    pub(super) voxels: usize,
    /// The share of the points that is in the core.
    pub(super) own: f64,
}

/// The stride of the finest voxels.
pub(super) fn finest(schedule: &Schedule) -> [i32; 3] {
    let program = &schedule.program;
    let voxels = program.live().filter(|&(id, _)| !program.is_on_points(id));
    voxels.map(|(id, _)| grid(program, id)).min().unwrap_or([1; 3])
}

pub(super) fn peak_bytes(schedule: &Schedule, counts: Counts) -> f64 {
    let program = &schedule.program;
    let steps = &schedule.program.steps;
    let volume = |stride: [i32; 3]| stride.map(f64::from).iter().product::<f64>();
    let finest = volume(finest(schedule));
    let rows = |value: Id| {
        // Scans lie between lines and surfaces: twice the stride leaves about a third of the rows.
        let voxels = counts.voxels as f64 / (volume(grid(program, value)) / finest).sqrt();
        let all = if program.is_on_points(value) { counts.points as f64 } else { voxels };
        match steps[steps[value].sites].needs {
            Needs::CoreRows => all * counts.own,
            Needs::Rows(each) => all * each,
            _ => all,
        }
    };
    let bytes = |key: &Key| match key {
        Key::Value(id) if steps[*id].is_sites() => rows(*id) * SITE_BYTES,
        Key::Value(id) => rows(*id) * steps[*id].value.row_bytes() as f64 * SLACK,
        Key::Pairs(window) | Key::Edges(window) => {
            let each = if matches!(key, Key::Pairs(_)) { PAIR_BYTES } else { EDGE_BYTES };
            rows(window.target) * window.region.volume().div_ceil(2) as f64 * each
        }
        Key::Identity(sites) | Key::Cells { fine: sites, .. } => rows(*sites) * 12.0,
        Key::Corners { points, .. } => rows(*points) * 8.0 * EDGE_BYTES,
    };
    let mut held = HashMap::new();
    let mut total = 0.0;
    let mut peak = 0.0f64;
    for turn in &schedule.turns {
        for key in turn.plan.clone().into_iter().chain([Key::Value(turn.step)]) {
            let size = bytes(&key);
            total += size - held.insert(key, size).unwrap_or(0.0);
        }
        peak = peak.max(total);
        total -= turn.releases.iter().filter_map(|key| held.remove(key)).sum::<f64>();
    }
    peak
}
