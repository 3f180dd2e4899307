//! The cells that are near some others.

use std::collections::HashSet;

/// All cells of a grid within some distance of the given ones, and a few more.
#[derive(Debug)]
pub(crate) struct Vicinity {
    /// The cells along each side of a group.
    side: i64,
    groups: HashSet<[i64; 2]>,
}

impl Vicinity {
    /// `distance` is in cells, along x and along y.
    pub(crate) fn new(cells: impl Iterator<Item = [i64; 2]>, distance: f64) -> Self {
        let side = (distance / 2.0).ceil().max(1.0);
        let radius = (distance / side).ceil() as i64;
        let side = side as i64;
        let own = HashSet::<_>::from_iter(cells.map(|cell| cell.map(|at| at.div_euclid(side))));
        let around = |at: i64| at.saturating_sub(radius)..=at.saturating_add(radius);
        let groups = own
            .into_iter()
            .flat_map(|[x, y]| around(x).flat_map(move |x| around(y).map(move |y| [x, y])));
        Self { side, groups: groups.collect() }
    }

    pub(crate) fn contains(&self, cell: [i64; 2]) -> bool {
        self.groups.contains(&cell.map(|at| at.div_euclid(self.side)))
    }
}
