//! The sites that a layer makes on a grid with bounds.

use super::{CoordinateMap, MAX_DIMENSION, Region, check_per_axis};
use crate::error::{Result, ensure};
use crate::exec::{self, Chunks, Executor};
use crate::rows::check_row_count;
use crate::{Rows, memory};

type Residue = [i32; MAX_DIMENSION];

impl CoordinateMap {
    /// As [`CoordinateMap::expand`], but in ascending order, and only the sites whose every axis is
    /// in its half-open range of `bounds`. With a [mirrored](Region::mirrored) region, these are
    /// the sites of a transposed convolution.
    ///
    /// # Errors
    /// If the dimensions differ, the tensor stride is not positive, or there are more than
    /// [`MAX_ROWS`](crate::MAX_ROWS) pairs of a row and a site.
    pub fn expand_within(
        &self,
        region: &Region,
        tensor_stride: &[i32],
        bounds: &[[i64; 2]],
        exec: &dyn Executor,
    ) -> Result<Self> {
        let axes = self.dimension();
        let from = self.coordinates();
        region.expect_dimension(axes)?;
        check_per_axis("tensor stride", tensor_stride, axes, 1)?;
        ensure!(bounds.len() == axes, Shape, "there are {} bounds for {axes} axes", bounds.len());
        let residue = |place: &[i32]| {
            let mut residue = Residue::default();
            for ((residue, &value), &size) in residue.iter_mut().zip(place).zip(tensor_stride) {
                *residue = if size & (size - 1) == 0 {
                    value & (size - 1)
                } else {
                    value.rem_euclid(size)
                };
            }
            residue
        };
        // Only the offsets with a row's own residue lead from it to the grid.
        let mut offsets = Vec::from_iter(region.offsets().map(|offset| (residue(offset), offset)));
        offsets.sort_unstable();
        let groups = Vec::from_iter(offsets.chunk_by(|one, other| one.0 == other.0));
        let most = groups.iter().map(|group| group.len()).max().unwrap_or(0);
        check_row_count("generated sites", self.len().saturating_mul(most))?;

        let chunks = Chunks::by_cost(self.len(), 4 * most);
        let parts = exec::try_map(exec, chunks.count(), |chunk| {
            let mut sites = Vec::new();
            memory::reserve(&mut sites, chunks.range(chunk).len() * most * (axes + 1))?;
            for coordinate in chunks.range(chunk).map(|row| from.row(row)) {
                let own = residue(&coordinate[1..]);
                let found = groups.binary_search_by(|group| group[0].0.cmp(&own));
                for (_, offset) in found.map_or(&[][..], |at| groups[at]) {
                    let start = sites.len();
                    sites.push(coordinate[0]);
                    for ((&value, &step), [low, high]) in
                        coordinate[1..].iter().zip(*offset).zip(bounds)
                    {
                        match value.checked_sub(step) {
                            Some(site) if (*low..*high).contains(&site.into()) => sites.push(site),
                            _ => {
                                sites.truncate(start);
                                break;
                            }
                        }
                    }
                }
            }
            Ok(sites)
        })?;
        let mut sites = Vec::new();
        memory::reserve(&mut sites, parts.iter().map(Vec::len).sum())?;
        parts.into_iter().for_each(|part| sites.extend(part));
        Self::ascending(Rows::new(&sites, sites.len() / (axes + 1), axes + 1)?, tensor_stride, exec)
    }
}
