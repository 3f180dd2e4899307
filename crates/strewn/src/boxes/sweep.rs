//! Finds the boxes whose bounds meet given ones, from a list that is sorted along one axis.

use super::cuboid::{Bounds, Cuboid};
use crate::{Result, memory};

struct Entry {
    bounds: Bounds,
    /// The greatest upper bound on the sorted axis, of this entry and those before it.
    furthest: f64,
    row: usize,
}

/// The finite boxes, by their lower bound on the axis along which they spread most.
pub(super) struct Sweep {
    entries: Vec<Entry>,
    axis: usize,
}

impl Sweep {
    pub(super) fn new(cuboids: &[Cuboid], margin: f64) -> Result<Self> {
        let mut entries = Vec::new();
        memory::reserve(&mut entries, cuboids.len())?;
        for (row, cuboid) in cuboids.iter().enumerate().filter(|(_, cuboid)| cuboid.is_finite) {
            entries.push(Entry { bounds: cuboid.bounds(margin), furthest: 0.0, row });
        }
        let spread = |axis: usize| {
            let starts = entries.iter().map(|entry| entry.bounds[axis][0]);
            starts.clone().fold(f64::MIN, f64::max) - starts.fold(f64::MAX, f64::min)
        };
        let axis = usize::from(spread(1) > spread(0));
        entries
            .sort_unstable_by(|one, other| one.bounds[axis][0].total_cmp(&other.bounds[axis][0]));
        let mut furthest = f64::NEG_INFINITY;
        for entry in &mut entries {
            furthest = furthest.max(entry.bounds[axis][1]);
            entry.furthest = furthest;
        }
        Ok(Self { entries, axis })
    }

    /// The rows whose bounds meet these, in no order.
    pub(super) fn near(&self, bounds: Bounds) -> impl Iterator<Item = usize> {
        let [low, high] = bounds[self.axis];
        let rest = &self.entries[self.entries.partition_point(|entry| entry.furthest < low)..];
        let count = rest.partition_point(|entry| entry.bounds[self.axis][0] <= high);
        let meets = move |entry: &&Entry| {
            let [x, y] = entry.bounds;
            (x[0] <= bounds[0][1])
                & (x[1] >= bounds[0][0])
                & (y[0] <= bounds[1][1])
                & (y[1] >= bounds[1][0])
        };
        rest[..count].iter().filter(meets).map(|entry| entry.row)
    }
}
