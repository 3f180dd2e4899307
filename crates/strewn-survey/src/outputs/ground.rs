//! How well labels find the ground: the errors of the ISPRS filter test, and that of the terrain.

use std::collections::HashMap;

use serde_json::{Value, json};
use strewn_model::Class;

use super::confusion::share;
use crate::points::{GROUND, HIGH_NOISE, LOW_NOISE, floor, is_among};

const WATER: u16 = 9;
/// Cells start at 1 m, and double until a file has no more than this many.
const MOST_CELLS: usize = 300_000;

/// The errors of the ground. Each is `None` where it would be 0 / 0.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct GroundScores {
    /// The points, by whether they are ground, and then by whether they were called so.
    counts: [[u64; 2]; 2],
    /// The square metres on which terrains were compared.
    area: f64,
    /// The integral of their squared difference over those.
    squares: f64,
}

impl GroundScores {
    /// The share of the ground points that were called something else.
    pub fn type_1(&self) -> Option<f64> {
        let [missed, found] = self.counts[1];
        share(missed, missed + found)
    }

    /// The share of the other points that were called ground.
    pub fn type_2(&self) -> Option<f64> {
        let [rejected, accepted] = self.counts[0];
        share(accepted, rejected + accepted)
    }

    /// The share of all points with either error.
    pub fn total(&self) -> Option<f64> {
        share(self.counts[1][0] + self.counts[0][1], self.counts.as_flattened().iter().sum())
    }

    /// The root mean square, in metres, of the labels' terrain less the true one. It is infinite if
    /// a file that has ground was given none.
    pub fn terrain(&self) -> Option<f64> {
        (self.area > 0.0).then(|| (self.squares / self.area).sqrt())
    }

    /// Adds the points and the terrain of another.
    pub fn merge(&mut self, other: &Self) {
        let pairs = self.counts.as_flattened_mut().iter_mut().zip(other.counts.as_flattened());
        pairs.for_each(|(all, more)| *all += more);
        self.area += other.area;
        self.squares += other.squares;
    }

    /// `type_1`, `type_2`, `total` and `terrain`.
    pub fn to_json(&self) -> Value {
        json!({
            "type_1": self.type_1(),
            "type_2": self.type_2(),
            "total": self.total(),
            "terrain": self.terrain(),
        })
    }
}

/// What one cell holds.
#[derive(Clone, Copy, Default)]
struct Cell {
    /// For the true terrain and for the labels': the sums of x, y and z, and the number of points.
    sums: [[f64; 4]; 2],
    is_scored: bool,
}

/// Gathers one file's points, in memory that does not follow their number.
#[derive(Clone)]
pub(crate) struct GroundTally {
    codes: Vec<u16>,
    /// Whether the codes are LAS's. Then water is part of the terrain, and it and noise are not scored.
    is_standard: bool,
    counts: [[u64; 2]; 2],
    side: f64,
    cells: HashMap<[i64; 2], Cell>,
}

impl GroundTally {
    /// None unless a class is named ground, or else is written as 2.
    pub(crate) fn new(classes: &[Class]) -> Option<Self> {
        let named = classes.iter().find(|class| class.name.eq_ignore_ascii_case("ground"));
        let class = named.or_else(|| classes.iter().find(|class| class.code == GROUND))?;
        Some(Self {
            codes: class.codes().collect(),
            is_standard: class.code == GROUND,
            counts: Default::default(),
            side: 1.0,
            cells: HashMap::new(),
        })
    }

    /// Takes a position in metres.
    pub(crate) fn add(&mut self, [x, y, z]: [f64; 3], truth: f64, label: f64) {
        let is_standard = |code: f64, codes: &[u16]| self.is_standard && is_among(code, codes);
        let is_ground = [truth, label].map(|code| is_among(code, &self.codes));
        let cell = self.cells.entry([x, y].map(|at| floor(at / self.side))).or_default();
        if is_ground[0] || !is_standard(truth, &[LOW_NOISE, HIGH_NOISE, WATER]) {
            self.counts[usize::from(is_ground[0])][usize::from(is_ground[1])] += 1;
            cell.is_scored = true;
        }
        for (which, code) in [truth, label].into_iter().enumerate() {
            if is_ground[which] || is_standard(code, &[WATER]) {
                add_to(&mut cell.sums[which], &[x, y, z, 1.0]);
            }
        }
        while self.cells.len() > MOST_CELLS {
            self.coarsen();
        }
    }

    fn coarsen(&mut self) {
        self.side *= 2.0;
        for (index, part) in sorted(std::mem::take(&mut self.cells)) {
            let cell = self.cells.entry(index.map(|at| at >> 1)).or_default();
            add_to(cell.sums.as_flattened_mut(), part.sums.as_flattened());
            cell.is_scored |= part.is_scored;
        }
    }

    /// Compares the surfaces through each cell's mean point, at the centres of the scored cells.
    /// `heights` interpolates one or more points at some places.
    pub(crate) fn scores(
        self,
        heights: impl Fn(&[[f64; 3]], &[[f64; 2]]) -> Vec<f64>,
    ) -> GroundScores {
        let Self { counts, side, .. } = self;
        let cells = sorted(self.cells);
        let scored = cells.iter().filter(|(_, cell)| cell.is_scored);
        let places =
            Vec::from_iter(scored.map(|(index, _)| index.map(|at| (at as f64 + 0.5) * side)));
        let [truth, found] = [0, 1].map(|which| {
            let sums = cells.iter().map(|(_, cell)| cell.sums[which]).filter(|sum| sum[3] > 0.0);
            Vec::from_iter(sums.map(|[x, y, z, count]| [x / count, y / count, z / count]))
        });
        if truth.is_empty() || places.is_empty() {
            return GroundScores { counts, ..GroundScores::default() };
        }
        let squares = if found.is_empty() {
            f64::INFINITY
        } else {
            let pairs = heights(&truth, &places).into_iter().zip(heights(&found, &places));
            pairs.map(|(truth, found)| (found - truth).powi(2)).sum()
        };
        let cell_area = side * side;
        GroundScores { counts, area: places.len() as f64 * cell_area, squares: squares * cell_area }
    }
}

fn add_to(sums: &mut [f64], terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

/// A fixed order, so that sums have the same bits in every run.
fn sorted(cells: HashMap<[i64; 2], Cell>) -> Vec<([i64; 2], Cell)> {
    let mut cells = Vec::from_iter(cells);
    cells.sort_unstable_by_key(|(index, _)| *index);
    cells
}
