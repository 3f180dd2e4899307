//! The plan of every search: a tree of boxes for each cloud.

use std::ops::Range;

use super::arrange::{LEAST_SHARED, leaves, leaves_as_given};
use super::blocks::{Blocks, NONE, WIDTH};
use crate::error::{Result, ensure};
use crate::exec::{self, Executor, Serial};
use crate::segment::Bounds;
use crate::{Float, Rows};

/// With more axes than this, a search measures every pair, in tiles.
pub(super) const MOST_TREE_AXES: usize = 8;

/// A copy of some clouds, arranged for searching.
///
/// Queries come as an index too, since its order keeps each search near the one before.
#[derive(Debug)]
pub struct Index<T> {
    pub(super) trees: Vec<Tree<T>>,
    pub(super) clouds: Bounds,
    pub(super) axes: usize,
}

/// The leaves, and then each level of boxes up to a single block. Place `n` of a level stands for
/// block `n` of the one below.
#[derive(Debug)]
pub(super) struct Tree<T> {
    pub(super) levels: Vec<Blocks<T>>,
}

impl<T: Float> Index<T> {
    /// Arranges `points`, whose rows `clouds` divides.
    ///
    /// # Errors
    /// If the points have no axis, `clouds` has another number of rows, or memory runs out.
    pub fn new(points: Rows<'_, T>, clouds: Bounds, exec: &dyn Executor) -> Result<Self> {
        ensure!(points.width() > 0, Shape, "the points have no coordinates");
        points.expect_shape("the matrix of points", clouds.rows(), points.width())?;
        // A cloud that would keep one thread busy for too long gets them all.
        let most = (clouds.rows() / (2 * exec.threads())).max(LEAST_SHARED);
        let small = exec::try_map(exec, clouds.parts(), |cloud| {
            let rows = clouds.part(cloud);
            (rows.len() <= most).then(|| Tree::new(points, rows, &Serial)).transpose()
        })?;
        let trees = small.into_iter().enumerate().map(|(cloud, tree)| {
            tree.map_or_else(|| Tree::new(points, clouds.part(cloud), exec), Ok)
        });
        Ok(Self { trees: trees.collect::<Result<_>>()?, clouds, axes: points.width() })
    }

    /// How the rows are divided.
    pub fn clouds(&self) -> &Bounds {
        &self.clouds
    }

    pub(super) fn check_queries(&self, queries: &Self) -> Result<()> {
        let own = self.axes;
        let given = queries.axes;
        ensure!(own == given, Shape, "the points have {own} coordinates, but the queries {given}");
        let own = self.clouds.parts();
        let given = queries.clouds.parts();
        ensure!(own == given, Shape, "the points are in {own} clouds, but the queries in {given}");
        Ok(())
    }
}

/// How many of a point's axes its boxes have.
pub(super) fn box_axes(axes: usize) -> usize {
    if axes <= MOST_TREE_AXES { axes } else { 0 }
}

impl<T: Float> Tree<T> {
    fn new(points: Rows<'_, T>, rows: Range<usize>, exec: &dyn Executor) -> Result<Self> {
        let mut levels = vec![match points.width() {
            ..=3 => leaves::<T, 3>(points, rows, exec)?,
            4..=MOST_TREE_AXES => leaves::<T, MOST_TREE_AXES>(points, rows, exec)?,
            _ => leaves_as_given(points, rows, exec)?,
        }];
        while let Some(below) = levels.last().filter(|level| level.len() > 1) {
            levels.push(boxes(below, levels.len().min(2), box_axes(points.width()), exec)?);
        }
        Ok(Self { levels })
    }

    #[inline(always)]
    pub(super) fn leaves(&self) -> &Blocks<T> {
        &self.levels[0]
    }
}

/// The box of each block of `below`, which has `ends` lines for each axis.
fn boxes<T: Float>(
    below: &Blocks<T>,
    ends: usize,
    axes: usize,
    exec: &dyn Executor,
) -> Result<Blocks<T>> {
    Blocks::new(below.len(), 2 * axes, WIDTH * axes, exec, |block, lines, rows| {
        for (place, child) in (block * WIDTH..below.len()).take(WIDTH).enumerate() {
            let filled = below.rows[child].partition_point(|&row| row != NONE);
            rows[place] = below.rows[child].into_iter().fold(NONE, i32::min);
            for (lines, given) in lines.chunks_exact_mut(2).zip(below.lines(child).chunks(ends)) {
                let lows = given[0][..filled].iter();
                let highs = given[ends - 1][..filled].iter();
                lines[0][place] = lows.fold(T::TOP, |low, &at| if at < low { at } else { low });
                lines[1][place] =
                    highs.fold(T::BOTTOM, |high, &at| if at > high { at } else { high });
            }
        }
    })
}
