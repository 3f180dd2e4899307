//! A numbered set of coordinates.

use std::sync::Arc;

use super::key::Extent;
use super::sort::Sorted;
use super::tables::{build_rows, positions_of, take_rows};
use super::{check_dimension, check_per_axis};
use crate::error::{Result, ensure};
use crate::exec::{self, Executor};
use crate::rows::check_row_count;
use crate::segment::{Distinct, select};
use crate::{Rows, memory};

/// Coordinates, each with a row number, on a grid with a tensor stride.
#[derive(Debug)]
pub struct CoordinateMap {
    coordinates: Vec<i32>,
    tensor_stride: Vec<i32>,
    /// Every row once, in ascending order of coordinate and then of row.
    pub(super) order: Arc<Distinct>,
    pub(super) extent: Extent,
    pub(super) has_repeats: bool,
}

/// A new map, and how its rows relate to the rows that it was made from.
#[derive(Debug)]
pub struct Insertion {
    /// The new map.
    pub map: CoordinateMap,
    /// The input row at which each distinct coordinate first occurs.
    pub unique: Vec<u32>,
    /// For each input row, the map's row for its coordinate.
    pub inverse: Vec<u32>,
}

impl CoordinateMap {
    /// Numbers the distinct coordinates from zero, in order of first occurrence.
    ///
    /// A tensor stride of zero marks a map with one row per batch.
    ///
    /// # Errors
    /// If the dimension is out of range, the tensor stride does not match it or is negative, or
    /// there are more than [`MAX_ROWS`](crate::MAX_ROWS) rows.
    pub fn insert(
        coordinates: Rows<'_, i32>,
        tensor_stride: &[i32],
        exec: &dyn Executor,
    ) -> Result<Insertion> {
        let sorted = Self::sort(coordinates, tensor_stride, exec)?;
        if sorted.runs.len() == coordinates.rows() {
            return Self::keep_numbers(coordinates, tensor_stride, sorted, exec);
        }
        let unique = first_occurrences(&sorted, exec)?.1;
        let numbers = positions_of(&unique, coordinates.rows(), exec)?;
        let number_of_run = |run: usize| numbers[sorted.order[sorted.runs[run] as usize] as usize];
        let order = exec::fill_with(exec, unique.len(), number_of_run)?;
        let inverse = sorted.label_rows(exec, |run| order[run])?;
        let map = Self {
            coordinates: take_rows(coordinates, unique.len(), |at| unique[at], exec)?,
            tensor_stride: tensor_stride.to_vec(),
            // SAFETY: each run has a first row of its own, and those have different numbers.
            order: Arc::new(unsafe { Distinct::new_unchecked(order) }),
            extent: sorted.extent,
            has_repeats: false,
        };
        Ok(Insertion { map, unique: unique.into_vec(), inverse })
    }

    /// As [`CoordinateMap::insert`], but every row stays and keeps its number. A look-up finds the
    /// first row with a coordinate.
    ///
    /// # Errors
    /// As for [`CoordinateMap::insert`].
    pub fn insert_keeping_rows(
        coordinates: Rows<'_, i32>,
        tensor_stride: &[i32],
        exec: &dyn Executor,
    ) -> Result<Insertion> {
        let sorted = Self::sort(coordinates, tensor_stride, exec)?;
        Self::keep_numbers(coordinates, tensor_stride, sorted, exec)
    }

    /// The distinct coordinates, in ascending order.
    pub(super) fn ascending(
        coordinates: Rows<'_, i32>,
        stride: &[i32],
        exec: &dyn Executor,
    ) -> Result<Self> {
        let Sorted { order, runs, extent } = Self::sort(coordinates, stride, exec)?;
        Ok(Self {
            coordinates: take_rows(coordinates, runs.len(), |run| order[runs[run] as usize], exec)?,
            tensor_stride: stride.to_vec(),
            order: Arc::new(Distinct::in_order(runs.len(), exec)?),
            extent,
            has_repeats: false,
        })
    }

    pub(super) fn sort(
        coordinates: Rows<'_, i32>,
        stride: &[i32],
        exec: &dyn Executor,
    ) -> Result<Sorted> {
        let dimension = coordinates.width().saturating_sub(1);
        check_dimension(dimension)?;
        check_per_axis("tensor stride", stride, dimension, 0)?;
        check_row_count("coordinates", coordinates.rows())?;
        Sorted::new(coordinates, exec)
    }

    fn keep_numbers(
        coordinates: Rows<'_, i32>,
        tensor_stride: &[i32],
        sorted: Sorted,
        exec: &dyn Executor,
    ) -> Result<Insertion> {
        let (inverse, unique) = if sorted.runs.len() < coordinates.rows() {
            first_occurrences(&sorted, exec)?
        } else {
            let every_row = || Distinct::in_order(coordinates.rows(), exec);
            (every_row()?.into_vec(), every_row()?)
        };
        let map = Self {
            coordinates: take_rows(coordinates, coordinates.rows(), |row| row as u32, exec)?,
            tensor_stride: tensor_stride.to_vec(),
            has_repeats: sorted.runs.len() < coordinates.rows(),
            order: Arc::new(sorted.order),
            extent: sorted.extent,
        };
        Ok(Insertion { map, unique: unique.into_vec(), inverse })
    }

    /// The origin map: one row `(batch, 0, ...)` for each batch number among `coordinates`, in
    /// ascending order and with a tensor stride of zero. `inverse` is the row of each one's batch.
    ///
    /// # Errors
    /// As for [`CoordinateMap::insert`].
    pub fn origin(coordinates: Rows<'_, i32>, exec: &dyn Executor) -> Result<Insertion> {
        let rows = coordinates.rows();
        let width = coordinates.width();
        check_dimension(width.saturating_sub(1))?;
        check_row_count("coordinates", rows)?;
        let batches = exec::fill_with(exec, rows, |row| coordinates.row(row)[0])?;
        let sorted = Sorted::new(Rows::new(&batches, rows, 1)?, exec)?;
        let count = sorted.runs.len();
        let unique = exec::fill_with(exec, count, |run| sorted.order[sorted.runs[run] as usize])?;
        let origins = build_rows(exec, count, width, |run, origin| {
            origin[0] = batches[unique[run] as usize];
            Ok(())
        })?;
        let map = Self::insert(Rows::new(&origins, count, width)?, &vec![0; width - 1], exec)?.map;
        Ok(Insertion { map, unique, inverse: sorted.label_rows(exec, |run| run as u32)? })
    }

    /// The union of `maps`, on the finest of their grids along each axis. Its `inverse` holds the
    /// union's row for each row of the first map, then of the second, and so on.
    ///
    /// # Errors
    /// If there is no map, or their dimensions differ.
    pub fn merge(maps: &[&Self], exec: &dyn Executor) -> Result<Insertion> {
        ensure!(!maps.is_empty(), Argument, "a union needs at least one coordinate map");
        let mut stride = maps[0].tensor_stride.clone();
        let mut all = Vec::new();
        for map in maps {
            check_per_axis("tensor stride", &map.tensor_stride, stride.len(), 0)?;
            stride.iter_mut().zip(&map.tensor_stride).for_each(|(least, s)| *least = *s.min(least));
            memory::reserve(&mut all, map.coordinates.len())?;
            all.extend_from_slice(&map.coordinates);
        }
        let width = stride.len() + 1;
        Self::insert(Rows::new(&all, all.len() / width, width)?, &stride, exec)
    }

    /// The rows where `keep` is not zero, as a new map, and the row that each had in this one.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if `keep` does not have one value for each row.
    pub fn prune(&self, keep: &[u8], exec: &dyn Executor) -> Result<(Self, Vec<u32>)> {
        let rows = self.len();
        let given = keep.len();
        ensure!(
            rows == given,
            Shape,
            "the mask has {given} values, but needs one for each of {rows} rows"
        );
        let kept = select(exec, rows, |row| keep[row] != 0)?;
        let places = select(exec, rows, |at| keep[self.order[at] as usize] != 0)?;
        let numbers = positions_of(&kept, rows, exec)?;
        let order = exec::fill_with(exec, kept.len(), |at| {
            numbers[self.order[places[at] as usize] as usize]
        })?;
        let map = Self {
            coordinates: take_rows(self.coordinates(), kept.len(), |at| kept[at], exec)?,
            tensor_stride: self.tensor_stride.clone(),
            // SAFETY: these are the new numbers of different kept rows.
            order: Arc::new(unsafe { Distinct::new_unchecked(order) }),
            ..*self
        };
        Ok((map, kept.into_vec()))
    }

    /// The same rows in ascending order of coordinate, and the new number of each.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the copy cannot be allocated.
    pub fn sorted(&self, exec: &dyn Executor) -> Result<(Self, Vec<u32>)> {
        let map = Self {
            coordinates: take_rows(self.coordinates(), self.len(), |at| self.order[at], exec)?,
            tensor_stride: self.tensor_stride.clone(),
            order: Arc::new(Distinct::in_order(self.len(), exec)?),
            ..*self
        };
        Ok((map, positions_of(&self.order, self.len(), exec)?))
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// The number of axes, not counting the batch.
    pub fn dimension(&self) -> usize {
        self.tensor_stride.len()
    }

    /// The grid's spacing along each axis.
    pub fn tensor_stride(&self) -> &[i32] {
        &self.tensor_stride
    }

    /// The coordinates, by row.
    pub fn coordinates(&self) -> Rows<'_, i32> {
        Rows::new(&self.coordinates, self.len(), self.dimension() + 1)
            .expect("a map holds one coordinate for each row")
    }

    pub(super) fn expect_width(&self, name: &str, width: usize) -> Result<()> {
        let needed = self.dimension() + 1;
        ensure!(
            width == needed,
            Shape,
            "the {name} have {width} columns, but need {needed}: the batch and {} axes",
            needed - 1
        );
        Ok(())
    }
}

/// For each row the first row with its coordinate, and the list of those first rows.
fn first_occurrences(sorted: &Sorted, exec: &dyn Executor) -> Result<(Vec<u32>, Distinct)> {
    let first = sorted.label_rows(exec, |run| sorted.order[sorted.runs[run] as usize])?;
    let unique = select(exec, first.len(), |row| first[row] as usize == row)?;
    Ok((first, unique))
}
