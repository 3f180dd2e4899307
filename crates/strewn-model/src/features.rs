//! Turns the columns of a point cloud into a network's input.
//!
//! The vocabulary is small and named, so that it can be stored in a model. No feature is scaled to a
//! file's extent. A height reads the points around it, so within that reach of a file's edge it
//! may differ from the height in the whole survey.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strewn::coords::height_above_lowest;
use strewn::exec::{self, Executor};
use strewn::{DType, Element, Rows, memory, with_element};

use crate::error::{Error, Result, ensure};
use crate::progress::{Progress, report, unwatched};
use crate::segment::rows_where;

/// The rows that one task fills.
const CHUNK: usize = 1 << 13;

/// One input channel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Feature {
    /// One of the cloud's attributes, in any letter case, or else `x`, `y` or `z`.
    Attribute {
        /// The attribute's name.
        name: String,
        /// What it is multiplied by.
        scale: f64,
    },
    /// The same value everywhere, which lets a convolution see which voxels exist.
    Constant {
        /// That value.
        value: f64,
    },
    /// The height above the lowest point nearby, by [`height_above_lowest`].
    Height {
        /// How far that point may be, horizontally.
        distance: f64,
        /// What the height is multiplied by.
        scale: f64,
    },
}

impl Feature {
    /// How far from a point, along x and along y, another may change its value.
    pub fn reach(&self) -> f64 {
        match self {
            // Four columns of a quarter of the distance, and the point's own.
            Self::Height { distance, .. } => 1.25 * distance,
            Self::Attribute { .. } | Self::Constant { .. } => 0.0,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (Self::Attribute { scale: number, .. }
        | Self::Constant { value: number }
        | Self::Height { scale: number, .. }) = self;
        ensure!(number.is_finite(), Input, "a feature's scale or value is {number}, not finite");
        if let Self::Height { distance, .. } = *self {
            ensure!(
                distance > 0.0 && distance.is_finite(),
                Input,
                "the distance is {distance}, but must be positive and finite"
            );
        }
        Ok(())
    }
}

/// Reads `height:DISTANCE[:SCALE]`, `constant[:VALUE]` or `ATTRIBUTE[:SCALE]`.
impl FromStr for Feature {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split(':');
        let name = words.next().unwrap_or_default();
        let numbers: Result<Vec<f64>, _> = words.map(|word| word.trim().parse()).collect();
        let or_one = |rest: &[f64]| rest.first().copied().unwrap_or(1.0);
        let feature = match (name, numbers.as_deref()) {
            ("height", Ok(&[distance, ref rest @ ..])) if rest.len() < 2 => {
                Self::Height { distance, scale: or_one(rest) }
            }
            ("constant", Ok(rest @ ([] | [_]))) => Self::Constant { value: or_one(rest) },
            (_, Ok(rest @ ([] | [_]))) if !["", "height"].contains(&name) => {
                Self::Attribute { name: name.into(), scale: or_one(rest) }
            }
            _ => {
                let forms = "height:DISTANCE[:SCALE], constant[:VALUE] or ATTRIBUTE[:SCALE]";
                return Err(Error::Input(format!("the feature '{text}' is not {forms}")));
            }
        };
        feature.check().map(|()| feature)
    }
}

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

impl<'a> Cloud<'a> {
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
    pub(crate) fn visible(&self, hidden: Option<&[bool]>) -> Result<Vec<u32>> {
        self.check_mask("hidden", hidden)?;
        let is_shown = |row: usize| hidden.is_none_or(|mask| !mask[row]);
        rows_where(self.positions.len(), |row| is_shown(row) && is_finite(&self.positions[row]))
    }

    /// Every point's features. Only the `visible` rows have a height, or count for another's.
    pub(crate) fn features(
        &self,
        features: &[Feature],
        visible: &[u32],
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<Vec<f32>> {
        let sources: Vec<_> =
            features.iter().map(|each| self.source(each)).collect::<Result<_>>()?;
        let width = features.len();
        let mut matrix = memory::zero_rows(self.positions.len(), width)?;
        exec::for_each_chunk_mut(exec, &mut matrix, CHUNK * width, |chunk, part| {
            for (row, values) in (chunk * CHUNK..).zip(part.chunks_exact_mut(width)) {
                for (value, (source, scale)) in values.iter_mut().zip(&sources) {
                    let given = match source {
                        Source::Column(column) => column.get(row),
                        Source::Axis(axis) => self.positions[row][*axis],
                        Source::One => 1.0,
                        Source::Height(_) => f64::NAN,
                    };
                    *value = (given * scale) as f32;
                }
            }
        });
        let (mut seen, mut copy) = (self.positions, Vec::new());
        if visible.len() < seen.len() && features.iter().any(|each| each.reach() > 0.0) {
            memory::reserve(&mut copy, visible.len())?;
            copy.extend(visible.iter().map(|&row| seen[row as usize]));
            seen = &copy;
        }
        for (column, (source, scale)) in sources.iter().enumerate() {
            report(progress, column as f64 / width as f64)?;
            let Source::Height(distance) = *source else { continue };
            let seen = Rows::new(seen.as_flattened(), seen.len(), 3)?;
            let heights = height_above_lowest(seen, distance, exec)?;
            exec::for_each_chunk_mut(exec, &mut matrix, CHUNK * width, |chunk, part| {
                let [start, end] = [chunk, chunk + 1]
                    .map(|chunk| visible.partition_point(|&row| (row as usize) < chunk * CHUNK));
                for (&row, height) in visible[start..end].iter().zip(&heights[start..]) {
                    part[row as usize % CHUNK * width + column] = (height * scale) as f32;
                }
            });
        }
        Ok(matrix)
    }

    fn source(&self, feature: &Feature) -> Result<(Source<'a>, f64)> {
        feature.check()?;
        Ok(match *feature {
            Feature::Attribute { ref name, scale } => (self.attribute(name)?, scale),
            Feature::Constant { value } => (Source::One, value),
            Feature::Height { distance, scale } => (Source::Height(distance), scale),
        })
    }

    fn attribute(&self, name: &str) -> Result<Source<'a>> {
        let exact = self.columns.iter().find(|column| column.name == name);
        let similar = self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        if let Some(column) = exact.or(similar) {
            let (values, points) = (column.bytes.len() / column.dtype.size(), self.positions.len());
            ensure!(
                values == points,
                Input,
                "the attribute '{name}' has {values} values, but there are {points} points"
            );
            return Ok(Source::Column(*column));
        }
        let axes = ["x", "y", "z"];
        let axis = axes.iter().position(|axis| axis.eq_ignore_ascii_case(name));
        axis.map(Source::Axis).ok_or_else(|| {
            let known: Vec<_> =
                axes.into_iter().chain(self.columns.iter().map(|c| c.name)).collect();
            let known = known.join(", ");
            Error::Input(format!(
                "the cloud has no attribute '{name}' for a feature, only: {known}"
            ))
        })
    }
}

/// A matrix with one row for each point and one column for each feature. Where a position is not
/// finite, the height is NaN.
///
/// # Errors
/// If the cloud lacks an attribute, or a feature's numbers are out of range.
pub fn compute(features: &[Feature], cloud: Cloud<'_>, exec: &dyn Executor) -> Result<Vec<f32>> {
    compute_with(features, cloud, None, &mut unwatched, exec)
}

/// As [`compute`], with a callback that may stop it. A `hidden` point changes no other's features,
/// and its height is NaN.
///
/// # Errors
/// As for [`compute`], if the mask has another length than the cloud, and [`Error::Stopped`].
pub fn compute_with(
    features: &[Feature],
    cloud: Cloud<'_>,
    hidden: Option<&[bool]>,
    progress: &mut Progress<'_>,
    exec: &dyn Executor,
) -> Result<Vec<f32>> {
    cloud.features(features, &cloud.visible(hidden)?, progress, exec)
}

fn is_finite(position: &[f64; 3]) -> bool {
    position.iter().all(|value| value.is_finite())
}

/// The least and the greatest of each axis, over the positions that are finite; `None` if none is.
fn bounds(positions: impl Iterator<Item = [f64; 3]>) -> Option<[[f64; 3]; 2]> {
    let boxes = positions.filter(is_finite).map(|at| [at, at]);
    boxes.reduce(|[low, high], [at, _]| {
        let axes = [0, 1, 2];
        [axes.map(|axis| low[axis].min(at[axis])), axes.map(|axis| high[axis].max(at[axis]))]
    })
}

/// Voxels, counted from an origin near a cloud: survey coordinates in small voxels overflow `i32`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct VoxelGrid {
    size: f64,
    origin: [f64; 3],
}

impl VoxelGrid {
    /// In voxels. A multiple of the usual strides, so that a network's coarser grids do not move.
    const ALIGNMENT: f64 = 1024.0;
    /// Leaves room for kernel offsets.
    const MAX_SPAN: f64 = (1 << 30) as f64;

    /// The grid of voxels of this size whose origin is just below the finite `positions`.
    ///
    /// # Errors
    /// If the size is not positive and finite, or the positions span more than 2³⁰ voxels.
    pub fn new(positions: &[[f64; 3]], size: f64) -> Result<Self> {
        ensure!(
            size > 0.0 && size.is_finite(),
            Input,
            "the voxel size is {size}, but must be positive and finite"
        );
        Self::below(bounds(positions.iter().copied()).unwrap_or_default(), size)
    }

    fn below([low, high]: [[f64; 3]; 2], size: f64) -> Result<Self> {
        let origin = low.map(|low| (low / size / Self::ALIGNMENT).floor() * Self::ALIGNMENT);
        Self { size, origin }.holding([low, high])
    }

    /// A grid that is the same, bit for bit, for any part of a cloud, but for a shift by whole
    /// periods. Its origin lies between zero and the positions, so subtracting it never rounds.
    /// With `own_origin`, it is the grid of [`VoxelGrid::new`] if that could have another phase.
    pub(crate) fn aligned(
        positions: impl Iterator<Item = [f64; 3]>,
        size: f64,
        period: [i64; 3],
        own_origin: bool,
    ) -> Result<Self> {
        let ([low, high], period) =
            (bounds(positions).unwrap_or_default(), period.map(|n| n as f64));
        if own_origin && period.iter().any(|period| Self::ALIGNMENT % period != 0.0) {
            return Self::below([low, high], size);
        }
        let origin = [0, 1, 2].map(|axis| {
            let nearest = 0f64.clamp(low[axis], high[axis]) / size;
            nearest - nearest % period[axis]
        });
        Self { size, origin }.holding([low, high])
    }

    fn holding(self, [low, high]: [[f64; 3]; 2]) -> Result<Self> {
        let size = self.size;
        for (axis, (first, last)) in self.place(low).into_iter().zip(self.place(high)).enumerate() {
            ensure!(
                last.max(0.0) - first.min(0.0) < Self::MAX_SPAN && last.is_finite(),
                Input,
                "{} runs from {:?} to {:?}, which is more than {} voxels of size {size:?}",
                ["x", "y", "z"][axis],
                low[axis],
                high[axis],
                Self::MAX_SPAN
            );
        }
        Ok(self)
    }

    /// The voxel that holds one of the grid's finite positions.
    #[inline]
    pub fn voxel(&self, position: [f64; 3]) -> [i32; 3] {
        [0, 1, 2].map(|axis| ((position[axis] / self.size).floor() - self.origin[axis]) as i32)
    }

    /// A position in voxels.
    #[inline]
    pub fn place(&self, position: [f64; 3]) -> [f64; 3] {
        [0, 1, 2].map(|axis| position[axis] / self.size - self.origin[axis])
    }
}
