//! Turns the columns of a point cloud into a network's input.
//!
//! The vocabulary is small and named, so that it can be stored in a model. No feature is scaled to a
//! file's extent. A height reads the points around it, so within that reach of a file's edge it
//! may differ from the height in the whole survey.

mod grid;
mod vocabulary;

pub use grid::VoxelGrid;
use grid::is_finite;
use strewn::coords::height_above_lowest;
use strewn::exec::{self, Executor};
use strewn::{DType, Element, Rows, memory, with_element};
pub use vocabulary::Feature;

use crate::error::{Error, Result, ensure};
use crate::progress::{Progress, report};
use crate::tiling::rows_where;

const AXES: [&str; 3] = ["x", "y", "z"];
/// The rows that one task fills.
const CHUNK: usize = 1 << 13;
/// The rows that are filled a column at a time, while they stay in the first cache.
const RUN: usize = 256;

/// A borrowed point cloud.
#[derive(Debug, Clone, Copy)]
pub struct Cloud<'a> {
    /// Each point's x, y and z.
    pub positions: &'a [[f64; 3]],
    /// Its other attributes.
    pub columns: &'a [Column<'a>],
}

/// One number for each point.
#[derive(Debug, Clone, Copy)]
pub struct Column<'a> {
    /// The attribute's name.
    pub name: &'a str,
    /// The type of its values.
    pub dtype: DType,
    /// Its values, in the machine's byte order.
    pub bytes: &'a [u8],
}

impl<'a> Column<'a> {
    /// A column of typed values.
    pub fn new<T: Element>(name: &'a str, values: &'a [T]) -> Self {
        Self { name, dtype: T::DTYPE, bytes: bytemuck::cast_slice(values) }
    }

    /// One point's value.
    ///
    /// # Panics
    /// If there is no such point.
    #[inline]
    pub fn get(&self, row: usize) -> f64 {
        let bytes = &self.bytes[row * self.dtype.size()..];
        with_element!(self.dtype, T => {
            bytemuck::pod_read_unaligned::<T>(&bytes[..size_of::<T>()]).to_f64()
        })
    }
}

/// Where a feature's values come from.
enum Source<'a> {
    Column(Column<'a>),
    Axis(usize),
    One,
    Height(f64),
}

/// A feature of one cloud: a source, times a scale, then each offset and its bounds in turn.
struct Channel<'a> {
    source: Source<'a>,
    scale: f64,
    steps: Vec<(f64, [f64; 2])>,
}

impl Channel<'_> {
    fn then(mut self, offset: f64, min: Option<f64>, max: Option<f64>) -> Self {
        self.steps.push((offset, [min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY)]));
        self
    }

    /// [`Self::value`] for the rows from `first` on, in loops that take vectors. Heights are NaN.
    fn fill(&self, first: usize, positions: &[[f64; 3]], values: &mut [f64]) {
        match &self.source {
            Source::Column(column) => with_element!(column.dtype, T => {
                let stored = column.bytes[first * size_of::<T>()..].chunks_exact(size_of::<T>());
                for (value, bytes) in values.iter_mut().zip(stored) {
                    *value = bytemuck::pod_read_unaligned::<T>(bytes).to_f64();
                }
            }),
            Source::Axis(axis) => {
                values
                    .iter_mut()
                    .zip(&positions[first..])
                    .for_each(|(value, at)| *value = at[*axis]);
            }
            Source::One => values.fill(1.0),
            Source::Height(_) => values.fill(f64::NAN),
        }
        values.iter_mut().for_each(|value| *value *= self.scale);
        for &(offset, [min, max]) in &self.steps {
            values.iter_mut().for_each(|value| *value = (*value + offset).clamp(min, max));
        }
    }

    #[inline]
    fn value(&self, given: f64) -> f32 {
        let step =
            |value: f64, &(offset, [min, max]): &(f64, [f64; 2])| (value + offset).clamp(min, max);
        self.steps.iter().fold(given * self.scale, step) as f32
    }
}

impl<'a> Cloud<'a> {
    /// Whether the feature reads an attribute that the cloud does not have.
    pub fn lacks(&self, feature: &Feature) -> bool {
        let mut names = AXES.into_iter().chain(self.columns.iter().map(|column| column.name));
        feature.attribute().is_some_and(|name| !names.any(|own| own.eq_ignore_ascii_case(name)))
    }

    pub(crate) fn check_mask(&self, name: &str, mask: Option<&[bool]>) -> Result<()> {
        let points = self.positions.len();
        let values = mask.map_or(points, <[bool]>::len);
        ensure!(
            values == points,
            Input,
            "the mask of {name} points has {values} values, but there are {points} points"
        );
        Ok(())
    }

    /// The rows that are not hidden and have a finite position.
    pub(crate) fn visible(&self, hidden: Option<&[bool]>, exec: &dyn Executor) -> Result<Vec<u32>> {
        self.check_mask("hidden", hidden)?;
        let is_shown = |row: usize| hidden.is_none_or(|mask| !mask[row]);
        rows_where(self.positions.len(), exec, |row| {
            is_shown(row) && is_finite(&self.positions[row])
        })
    }

    /// Every point's features. Only the `visible` rows have a height, or count for another's.
    pub(crate) fn features(
        &self,
        features: &[Feature],
        visible: &[u32],
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<Vec<f32>> {
        features.iter().try_for_each(Feature::check)?;
        let channels: Vec<_> =
            features.iter().map(|each| self.channel(each)).collect::<Result<_>>()?;
        let width = features.len();
        let mut matrix = memory::zero_rows(self.positions.len(), width)?;
        exec::for_each_chunk_mut(exec, &mut matrix, CHUNK * width, |chunk, part| {
            let mut buffer = [0.0; RUN];
            for (first, rows) in (chunk * CHUNK..).step_by(RUN).zip(part.chunks_mut(RUN * width)) {
                let values = &mut buffer[..rows.len() / width];
                for (column, channel) in channels.iter().enumerate() {
                    channel.fill(first, self.positions, values);
                    for (row, &value) in rows.chunks_exact_mut(width).zip(&*values) {
                        row[column] = value as f32;
                    }
                }
            }
        });
        let mut seen = self.positions;
        let mut copy;
        if visible.len() < seen.len() && features.iter().any(|each| each.reach() > 0.0) {
            copy = memory::zeros(visible.len())?;
            exec::for_each_chunk_mut(exec, &mut copy, CHUNK, |chunk, part| {
                let rows = visible[chunk * CHUNK..].iter();
                part.iter_mut().zip(rows).for_each(|(at, &row)| *at = seen[row as usize]);
            });
            seen = &copy;
        }
        for (column, channel) in channels.iter().enumerate() {
            report(progress, column as f64 / width as f64)?;
            let Source::Height(distance) = channel.source else { continue };
            let seen = Rows::new(seen.as_flattened(), seen.len(), 3)?;
            let heights = height_above_lowest(seen, distance, exec)?;
            exec::for_each_chunk_mut(exec, &mut matrix, CHUNK * width, |chunk, part| {
                let [start, end] = [chunk, chunk + 1]
                    .map(|chunk| visible.partition_point(|&row| (row as usize) < chunk * CHUNK));
                for (&row, height) in visible[start..end].iter().zip(&heights[start..]) {
                    part[row as usize % CHUNK * width + column] = channel.value(*height);
                }
            });
        }
        Ok(matrix)
    }

    fn channel(&self, feature: &Feature) -> Result<Channel<'a>> {
        let plain = |source, scale| Channel { source, scale, steps: Vec::new() };
        Ok(match *feature {
            Feature::Attribute { ref name, scale } => plain(self.attribute(name)?, scale),
            Feature::Constant { value } => plain(Source::One, value),
            Feature::Height { distance, scale } => plain(Source::Height(distance), scale),
            Feature::Offset { ref feature, offset } => {
                self.channel(feature)?.then(offset, None, None)
            }
            Feature::Clamp { ref feature, min, max } => self.channel(feature)?.then(0.0, min, max),
            Feature::Fallback { ref feature, value } if self.lacks(feature) => {
                plain(Source::One, value)
            }
            Feature::Fallback { ref feature, .. } => self.channel(feature)?,
        })
    }

    fn attribute(&self, name: &str) -> Result<Source<'a>> {
        let exact = self.columns.iter().find(|column| column.name == name);
        let similar = self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        if let Some(column) = exact.or(similar) {
            let values = column.bytes.len() / column.dtype.size();
            let points = self.positions.len();
            ensure!(
                values == points,
                Input,
                "the attribute '{name}' has {values} values, but there are {points} points"
            );
            return Ok(Source::Column(*column));
        }
        let axis = AXES.iter().position(|axis| axis.eq_ignore_ascii_case(name));
        axis.map(Source::Axis).ok_or_else(|| {
            let known: Vec<_> =
                AXES.into_iter().chain(self.columns.iter().map(|c| c.name)).collect();
            let known = known.join(", ");
            Error::Input(format!(
                "the cloud has no attribute '{name}' for a feature, only: {known}"
            ))
        })
    }
}

/// A matrix with one row for each point and one column for each feature. A point that is `hidden`,
/// or whose position is not finite, changes no other's features, and its height is NaN.
///
/// # Errors
/// If the cloud lacks an attribute that has no fallback, a feature's numbers are out of range, the
/// mask has another length than the cloud, or `progress` stops the work.
pub fn compute(
    features: &[Feature],
    cloud: Cloud<'_>,
    hidden: Option<&[bool]>,
    progress: &mut Progress<'_>,
    exec: &dyn Executor,
) -> Result<Vec<f32>> {
    cloud.features(features, &cloud.visible(hidden, exec)?, progress, exec)
}
