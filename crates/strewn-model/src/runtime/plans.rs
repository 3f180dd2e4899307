//! The plans between two sets of sites, and the features that move along them.

use strewn::coords::{CoordinateMap, Interpolation, KernelMap};
use strewn::exec::Executor;
use strewn::segment::{self, Keys, Segments};
use strewn::{Result, Rows, RowsMut, memory};

use crate::format::Reduction;
use crate::program::Movement;

pub(super) enum Plan {
    Pairs(KernelMap),
    /// Labelled by offset.
    Edges(Segments<'static>),
    Cells(Cells),
    Corners(Corners),
}

/// Each fine row's coarse row.
pub(super) struct Cells {
    /// The fine rows that have one, unless all do.
    fine: Option<Keys>,
    coarse: Keys,
    /// The same numbers as `coarse`, for every fine row, with -1 for none.
    parents: Vec<i32>,
}

/// The terms of a multilinear interpolation.
pub(super) struct Corners {
    voxels: Keys,
    points: Keys,
    weights: Vec<f32>,
}

impl Plan {
    pub(super) fn edges(map: &KernelMap, exec: &dyn Executor) -> Result<Self> {
        let pairs = map.pairs(exec)?;
        let sources = Keys::new(&pairs.sources, map.sources(), exec)?;
        let targets = Keys::new(&pairs.targets, map.targets(), exec)?;
        let offsets = Keys::new(&pairs.offsets, map.volume(), exec)?;
        Segments::from_edges(&sources, &targets, Some(&offsets), exec).map(Self::Edges)
    }

    pub(super) fn corners(
        map: &CoordinateMap,
        points: Rows<'_, f64>,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let terms = Interpolation::new(map, points, exec)?;
        let mut weights = memory::zeros(terms.weights.len())?;
        weights.iter_mut().zip(terms.weights).for_each(|(to, weight)| *to = weight as f32);
        let voxels = Keys::new(&terms.rows, map.len(), exec)?;
        let mut owners = memory::zeros::<u32>(weights.len())?;
        for (point, ends) in (0..).zip(terms.offsets.windows(2)) {
            owners[ends[0] as usize..ends[1] as usize].fill(point);
        }
        let points = Keys::new(&owners, points.rows(), exec)?;
        Ok(Self::Corners(Corners { voxels, points, weights }))
    }

    /// Overwrites `out` with what `movement` makes of `input`.
    pub(super) fn carry(
        &self,
        movement: &Movement,
        input: Rows<'_, f32>,
        fixed_order: bool,
        out: RowsMut<'_, f32>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let weighted = |weights: &[f32], width: usize, edges: &Segments<'_>, out| {
            let weights = Rows::new(weights, weights.len() / width, width)?;
            let (sum, out) = destination(Reduction::Sum, 0.0, out);
            segment::reduce_weighted(input, weights, edges, sum, out, exec)
        };
        match (movement, self) {
            (Movement::Channelwise { weights, .. }, Self::Edges(edges)) => {
                weighted(weights, input.width(), edges, out)
            }
            (&Movement::Pool { reduction, empty, .. }, Self::Edges(edges)) => {
                let (reduction, out) = destination(reduction, empty, out);
                segment::reduce(input, edges, reduction, out, exec)
            }
            (Movement::Reduce { reduction: Reduction::First, .. }, Self::Cells(cells)) => {
                cells.firsts(exec)?.gather(input, out, exec)
            }
            (&Movement::Reduce { reduction, empty }, Self::Cells(Cells { fine, coarse, .. })) => {
                let (reduction, out) = destination(reduction, empty, out);
                let edges = match fine {
                    Some(fine) => Segments::from_edges(fine, coarse, None, exec)?,
                    // A scatter sums chunks of the rows, whose ends depend on how many there are.
                    None if fixed_order => Segments::from_keys(coarse, exec)?,
                    None => return segment::scatter(input, coarse, reduction, out, exec),
                };
                segment::reduce(input, &edges, reduction, out, exec)
            }
            (Movement::Gather, Self::Cells(cells)) => cells.gather(input, out, exec),
            (Movement::Interpolate, Self::Corners(Corners { voxels, points, weights })) => {
                weighted(weights, 1, &Segments::from_edges(voxels, points, None, exec)?, out)
            }
            (Movement::Splat, Self::Corners(Corners { voxels, points, weights })) => {
                weighted(weights, 1, &Segments::from_edges(points, voxels, None, exec)?, out)
            }
            _ => unreachable!("the schedule gives each movement its own kind of plan"),
        }
    }
}

fn destination(
    reduction: Reduction,
    empty: f32,
    out: RowsMut<'_, f32>,
) -> (segment::Reduction, segment::Output<'_, f32>) {
    let reduction = match reduction {
        Reduction::Sum | Reduction::First => segment::Reduction::Sum,
        Reduction::Mean => segment::Reduction::Mean,
        Reduction::Max => segment::Reduction::Max,
    };
    let mut output = segment::Output::new(out);
    (output.empty, output.unbounded) = (empty, empty);
    (reduction, output)
}

impl Cells {
    /// From each fine row's row among `groups` coarse ones, or -1.
    pub(super) fn new(parents: Vec<i32>, groups: usize, exec: &dyn Executor) -> Result<Self> {
        if parents.iter().fold(0, |any, parent| any | parent) >= 0 {
            return Ok(Self { fine: None, coarse: Keys::new(&parents, groups, exec)?, parents });
        }
        let (mut fine, mut coarse) = (Vec::<u32>::new(), Vec::<i32>::new());
        memory::reserve(&mut fine, parents.len())?;
        memory::reserve(&mut coarse, parents.len())?;
        for (row, &parent) in (0..).zip(&parents).filter(|&(_, &parent)| parent >= 0) {
            fine.push(row);
            coarse.push(parent);
        }
        let fine = Some(Keys::new(&fine, parents.len(), exec)?);
        Ok(Self { fine, coarse: Keys::new(&coarse, groups, exec)?, parents })
    }

    /// The plan that hands each coarse row its first fine one.
    fn firsts(&self, exec: &dyn Executor) -> Result<Self> {
        let mut firsts = memory::zeros(self.coarse.groups())?;
        firsts.fill(-1);
        for (row, &parent) in self.parents.iter().enumerate().rev().filter(|&(_, &at)| at >= 0) {
            firsts[parent as usize] = row as i32;
        }
        Self::new(firsts, self.parents.len(), exec)
    }

    fn gather(
        &self,
        input: Rows<'_, f32>,
        out: RowsMut<'_, f32>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let Some(fine) = &self.fine else { return segment::gather(input, &self.coarse, out, exec) };
        let (sum, out) = destination(Reduction::Sum, 0.0, out);
        segment::reduce(
            input,
            &Segments::from_edges(&self.coarse, fine, None, exec)?,
            sum,
            out,
            exec,
        )
    }
}
