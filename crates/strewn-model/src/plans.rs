//! The plans between two sets of sites.

use strewn::coords::{CoordinateMap, Interpolation, KernelMap};
use strewn::exec::Executor;
use strewn::segment::{self, Keys, Segments};
use strewn::{Result, Rows, RowsMut, memory};

use crate::format::Reduction;

pub(crate) enum Plan {
    Pairs(KernelMap),
    /// Labelled by offset.
    Edges(Segments<'static>),
    Cells(Cells),
    Corners(Corners),
}

/// Each fine row's coarse row.
pub(crate) struct Cells {
    /// The fine rows that have one, unless all do.
    pub(crate) fine: Option<Keys>,
    pub(crate) coarse: Keys,
    /// The same numbers as `coarse`, for every fine row, with -1 for none.
    pub(crate) parents: Vec<i32>,
}

/// The terms of a multilinear interpolation.
pub(crate) struct Corners {
    pub(crate) voxels: Keys,
    pub(crate) points: Keys,
    pub(crate) weights: Vec<f32>,
}

impl Plan {
    pub(crate) fn of_edges(map: &KernelMap, exec: &dyn Executor) -> Result<Self> {
        let pairs = map.pairs(exec)?;
        let sources = Keys::new(&pairs.sources, map.sources(), exec)?;
        let targets = Keys::new(&pairs.targets, map.targets(), exec)?;
        let offsets = Keys::new(&pairs.offsets, map.volume(), exec)?;
        Segments::from_edges(&sources, &targets, Some(&offsets), exec).map(Self::Edges)
    }

    pub(crate) fn of_corners(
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

    pub(crate) fn pairs(&self) -> &KernelMap {
        let Self::Pairs(plan) = self else { unreachable!("a step gets the plan that it needs") };
        plan
    }

    pub(crate) fn edges(&self) -> &Segments<'static> {
        let Self::Edges(plan) = self else { unreachable!("a step gets the plan that it needs") };
        plan
    }

    pub(crate) fn cells(&self) -> &Cells {
        let Self::Cells(plan) = self else { unreachable!("a step gets the plan that it needs") };
        plan
    }

    pub(crate) fn corners(&self) -> &Corners {
        let Self::Corners(plan) = self else { unreachable!("a step gets the plan that it needs") };
        plan
    }
}

pub(crate) fn destination(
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
    pub(crate) fn new(parents: Vec<i32>, groups: usize, exec: &dyn Executor) -> Result<Self> {
        if parents.iter().fold(0, |any, parent| any | parent) >= 0 {
            return Ok(Self { fine: None, coarse: Keys::new(&parents, groups, exec)?, parents });
        }
        let mut fine = Vec::<u32>::new();
        let mut coarse = Vec::<i32>::new();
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
    pub(crate) fn firsts(&self, exec: &dyn Executor) -> Result<Self> {
        let mut firsts = memory::zeros(self.coarse.groups())?;
        firsts.fill(-1);
        for (row, &parent) in self.parents.iter().enumerate().rev().filter(|&(_, &at)| at >= 0) {
            firsts[parent as usize] = row as i32;
        }
        Self::new(firsts, self.parents.len(), exec)
    }
}
