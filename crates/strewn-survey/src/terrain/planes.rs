//! Planes through the points around each cell, at several scales.
//!
//! Each level's cells are twice as wide as the last's. A cell's plane is fitted to the points of
//! its eight neighbours, and leans on the plane of the level above where those are few. So gaps of
//! any width are filled, in time that follows the cells.

use bytemuck::{Pod, Zeroable};
use strewn::Result;
use strewn::exec::Executor;

use super::cell::CELL;
use super::raster::{Raster, beside, square};

pub(super) const LEVELS: usize = 5;
/// The finest cells along the side of a coarsest one.
pub(super) const PERIOD: usize = 1 << (LEVELS - 1);
/// How many points the level above counts for, in the height and in the slopes.
const PRIOR: [f64; 2] = [0.01, 0.25];

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Plane {
    /// At the cell's centre.
    pub(super) z: f32,
    pub(super) slopes: [f32; 2],
    /// The root mean square of its points' distances.
    pub(super) roughness: f32,
    /// The share of the levels, from this one up, that had a point to fit.
    pub(super) support: f32,
}

impl Plane {
    pub(super) fn level(z: f32) -> Self {
        Self { z, ..Self::zeroed() }
    }

    /// Its height at a place that is measured from the cell's centre.
    #[inline]
    pub(super) fn at(&self, [x, y]: [f32; 2]) -> f32 {
        self.z + (self.slopes[0] * x + self.slopes[1] * y)
    }

    #[inline]
    pub(super) fn steepness(&self) -> f32 {
        (self.slopes[0].powi(2) + self.slopes[1].powi(2)).sqrt()
    }
}

/// Weighted sums of the points of a cell, with x and y from its centre.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sums {
    weight: f64,
    x: f64,
    y: f64,
    z: f64,
    xx: f64,
    xy: f64,
    yy: f64,
    xz: f64,
    yz: f64,
    zz: f64,
}

impl Sums {
    #[inline]
    pub(super) fn of(point: [f32; 3], weight: f32) -> Self {
        let [x, y, z] = point.map(f64::from);
        let weight = f64::from(weight);
        let [wx, wy, wz] = [x, y, z].map(|value| weight * value);
        let [xx, xy, yy, xz, yz, zz] = [wx * x, wx * y, wy * y, wx * z, wy * z, wz * z];
        Self { weight, x: wx, y: wy, z: wz, xx, xy, yy, xz, yz, zz }
    }

    /// Adds the sums of a cell whose centre is at `[dx, dy]`.
    #[inline]
    pub(super) fn add(&mut self, other: &Self, [dx, dy]: [f64; 2]) {
        let x = other.x + dx * other.weight;
        let y = other.y + dy * other.weight;
        self.weight += other.weight;
        self.x += x;
        self.y += y;
        self.z += other.z;
        self.xx += other.xx + dx * (other.x + x);
        self.xy += other.xy + dx * other.y + dy * x;
        self.yy += other.yy + dy * (other.y + y);
        self.xz += other.xz + dx * other.z;
        self.yz += other.yz + dy * other.z;
        self.zz += other.zz;
    }

    /// The least-squares plane, drawn toward `prior`.
    #[inline]
    fn fit(&self, prior: Plane, side: f64) -> Plane {
        if self.weight == 0.0 {
            return prior;
        }
        let weight = self.weight + PRIOR[0];
        let stiffness = PRIOR[1] * side * side;
        let [mx, my] = [self.x / weight, self.y / weight];
        let mz = (self.z + PRIOR[0] * f64::from(prior.z)) / weight;
        let xx = self.xx - mx * self.x + stiffness;
        let xy = self.xy - mx * self.y;
        let yy = self.yy - my * self.y + stiffness;
        let xz = self.xz - mz * self.x + stiffness * f64::from(prior.slopes[0]);
        let yz = self.yz - mz * self.y + stiffness * f64::from(prior.slopes[1]);
        let determinant = xx * yy - xy * xy;
        let a = (xz * yy - yz * xy) / determinant;
        let b = (yz * xx - xz * xy) / determinant;
        let z = mz - a * mx - b * my;
        let fitted = z * z * self.weight
            + 2.0 * z * (a * self.x + b * self.y)
            + (a * a * self.xx + 2.0 * a * b * self.xy + b * b * self.yy);
        let squares = self.zz - 2.0 * (z * self.z + a * self.xz + b * self.yz) + fitted;
        Plane {
            z: z as f32,
            slopes: [a as f32, b as f32],
            roughness: (squares.max(0.0) / self.weight).sqrt() as f32,
            support: prior.support + (self.weight.min(1.0) / LEVELS as f64) as f32,
        }
    }
}

/// The four cells of the level below, each with its centre's place in cells of that level.
#[inline]
pub(super) fn children([x, y]: [usize; 2]) -> [([usize; 2], [f64; 2]); 4] {
    [[0, 0], [1, 0], [0, 1], [1, 1]]
        .map(|[dx, dy]| ([2 * x + dx, 2 * y + dy], [dx as f64 - 0.5, dy as f64 - 0.5]))
}

/// A cell's centre, from that of the cell `levels` above it, in cells of its own level.
#[inline]
pub(super) fn offset(at: [usize; 2], levels: usize) -> [f32; 2] {
    let width = 1 << levels;
    at.map(|index| (index % width) as f32 + 0.5 - width as f32 / 2.0)
}

/// The planes of each level, the finest first, which has this `size`. A finest cell's plane leaves
/// its own points out, so that they can be judged by it.
///
/// `sums` takes a level and a cell. Those of one point are quicker to make again than to store.
/// `floor` is the height of a coarsest cell that has no points near.
pub(super) fn fit(
    size: [usize; 2],
    sums: impl Fn(usize, [usize; 2]) -> Sums + Sync,
    floor: impl Fn([usize; 2]) -> f32 + Sync,
    exec: &dyn Executor,
) -> Result<Vec<Raster<Plane>>> {
    let mut planes: Vec<Raster<Plane>> = Vec::new();
    for level in (0..LEVELS).rev() {
        let size = size.map(|cells| cells >> level);
        let side = CELL * (1 << level) as f64;
        let plane = |at: [usize; 2]| {
            let prior = match planes.first() {
                Some(above) => {
                    let parent = above[at.map(|index| index / 2)];
                    Plane { z: parent.at(offset(at, 1).map(|cells| cells * side as f32)), ..parent }
                }
                None => Plane::level(floor(at)),
            };
            let mut near = Sums::zeroed();
            for step in square(1).filter(|&step| level > 0 || step != [0, 0]) {
                let other = beside(size, at, step).map(|at| sums(level, at));
                if let Some(other) = other.filter(|other| other.weight > 0.0) {
                    near.add(&other, step.map(|cells| cells as f64 * side));
                }
            }
            near.fit(prior, side)
        };
        let fitted = Raster::from_fn(size, exec, plane)?;
        planes.insert(0, fitted);
    }
    Ok(planes)
}
