//! A file's extent, density and extreme values, gathered while it streams past.

use std::collections::BTreeSet;

use strewn::exec::{self, Executor, Serial};
use strewn_io::{Cloud, Unit};
use strewn_model::{Task, features};

use super::coverage::Coverage;
use super::filter::{Field, PointFilter};
use crate::error::{Error, Result};
use crate::points::{Area, Points, is_finite};

/// The rows that one task takes.
const CHUNK: usize = 1 << 15;
/// About how many points stand for a file's attributes.
const SAMPLE: usize = 1 << 13;
/// A file is reported if it is this many times as dense as the training data, or as sparse.
const DENSITY_RATIO: f64 = 2.5;

/// What the visible points of one file are like.
#[derive(Debug)]
pub struct Statistics {
    filter: PointFilter,
    /// In metres, if the network's unit is known.
    coverage: Coverage,
    metres: f64,
    /// Of each attribute that is read, and then of z.
    extremes: Vec<Extremes>,
    sample: Points,
    /// One row in this many is sampled.
    step: usize,
}

impl Statistics {
    pub(crate) fn new(filter: &PointFilter, metres: Option<f64>, count: usize) -> Self {
        Self {
            filter: filter.clone(),
            coverage: Coverage::default(),
            metres: metres.unwrap_or(1.0),
            extremes: vec![Extremes::NONE; filter.fields.len() + 1],
            sample: Points::default(),
            // An even step could fall in with a scanner's pattern of returns or rings.
            step: (count / SAMPLE) | 1,
        }
    }

    pub(crate) fn add(
        &mut self,
        cloud: &Cloud<'_>,
        hidden: &[bool],
        exec: &dyn Executor,
    ) -> Result<()> {
        let positions = cloud.positions();
        let filter = &self.filter;
        let columns = filter.fields.iter().map(|field| field.column(cloud));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let value = |attribute: usize, row: usize| match columns.get(attribute) {
            Some(column) => filter.fields[attribute].value(column.get(row)),
            None => positions[row][2],
        };
        let is_seen = |row: &usize| !hidden[*row] && is_finite(&positions[*row]);
        let chunks = exec::try_map(exec, cloud.len().div_ceil(CHUNK), |chunk| {
            let rows = (chunk * CHUNK..cloud.len().min((chunk + 1) * CHUNK)).filter(is_seen);
            let (rows, mut coverage) = (Vec::from_iter(rows), Coverage::default());
            coverage.add(
                rows.iter().map(|&row| filter.convert(positions[row]).map(|v| v * self.metres)),
            );
            let mut extremes = vec![Extremes::NONE; self.extremes.len()];
            for (attribute, extremes) in extremes.iter_mut().enumerate() {
                rows.iter().for_each(|&row| extremes.add(value(attribute, row), 1));
            }
            Ok::<_, Error>((coverage, extremes))
        })?;
        for (coverage, extremes) in chunks {
            self.coverage.merge(&coverage);
            self.extremes.iter_mut().zip(extremes).for_each(|(all, more)| all.merge(&more));
        }
        for row in (0..cloud.len()).step_by(self.step).filter(is_seen) {
            self.sample.positions.push(filter.convert(positions[row]));
            for (attribute, field) in filter.fields.iter().enumerate() {
                let values = self.sample.attributes.entry(field.name.clone()).or_default();
                values.push(value(attribute, row));
            }
        }
        Ok(())
    }

    /// The box around the points in x and y, in the network's unit.
    pub(crate) fn area(&self) -> Option<Area> {
        Some(self.coverage.bounds()?.map(|[x, y, _]| [x / self.metres, y / self.metres]))
    }

    /// A message for each reason to doubt this model's labels for the file.
    pub(crate) fn warnings(&self, task: &Task) -> Result<Vec<String>> {
        let mut warnings =
            Vec::from_iter(self.degrees(task.voxel_size).or_else(|| self.density(task)));
        let is_axis = |name: &str| ["x", "y", "z"].contains(&&*name.to_lowercase());
        let is_read =
            |name: &str| is_axis(name) || self.filter.fields.iter().any(|field| field.name == name);
        let wanted = task.features.iter().filter_map(|feature| feature.attribute());
        let absent = BTreeSet::from_iter(wanted.filter(|name| !is_read(name)));
        if !absent.is_empty() {
            let names = Vec::from_iter(absent).join(", ");
            warnings.push(format!("it has no {names}, so the network sees a default value"));
        }
        warnings.extend(self.outliers().map(|(_, message)| message));
        let ranges = task.training.iter().flat_map(|training| &training.ranges);
        for (feature, &[low, high]) in task.features.iter().zip(ranges) {
            if self.sample.positions.is_empty() || !feature.attribute().is_some_and(is_read) {
                continue;
            }
            let columns = self.sample.columns();
            let cloud = features::Cloud { positions: &self.sample.positions, columns: &columns };
            let mut values = features::compute(
                std::slice::from_ref(feature),
                cloud,
                None,
                &mut strewn_model::no_progress,
                &Serial,
            )?;
            values.retain(|value| value.is_finite());
            values.sort_unstable_by(f32::total_cmp);
            let Some(last) = values.len().checked_sub(1) else { continue };
            let [least, lower, upper, most] = [0, 1, 3, 4].map(|q| f64::from(values[last * q / 4]));
            let is_apart =
                if high > low { lower >= high || upper < low } else { lower > high || upper < low };
            if is_apart || most - least < (high - low) / 10.0 {
                warnings.push(format!(
                    "it is unlike the training data: the range of the feature {feature} is \
                     {least:.3} to {most:.3}, and half of it lies from {lower:.3} to {upper:.3}, \
                     where training saw {low:.3} to {high:.3}"
                ));
            }
        }
        Ok(warnings)
    }

    /// Each attribute with a value that looks like a mark for no data, and a message about it.
    pub(crate) fn outliers(&self) -> impl Iterator<Item = (&str, String)> {
        let names = self.filter.fields.iter().map(|field| &field.name[..]).chain(["z"]);
        names.zip(&self.extremes).flat_map(|(name, extremes)| {
            extremes.outliers(self.coverage.points()).map(move |(value, count)| {
                let message = format!(
                    "'{name}' is {value:?} at {count} of its points, far from all other values: if \
                     that stands for no data, the labels around them are wrong"
                );
                (name, message)
            })
        })
    }

    /// The greatest value of each attribute that is read.
    pub(crate) fn highest(&self) -> impl Iterator<Item = (String, f64)> {
        let named =
            |(field, extremes): (&Field, &Extremes)| (field.name.clone(), -extremes.0[1][0].0);
        self.filter.fields.iter().zip(&self.extremes).map(named)
    }

    /// A warning if the file is not in metres, and the model does not say what it was trained in.
    pub(crate) fn unconverted(&self, task: &Task) -> Option<String> {
        let is_odd = |unit: &Unit| *unit != Unit::Unknown && unit.metres() != Some(1.0);
        let units = &self.filter.units;
        (task.unit.is_none() && (is_odd(&units.horizontal) || is_odd(&units.vertical))).then(|| {
            format!(
                "its unit is {units}, but the model records none, so nothing is converted: the \
                 labels are right only if it was trained in the same"
            )
        })
    }

    /// The square metres that the points cover.
    pub(crate) fn ground(&self) -> f64 {
        self.coverage.area()
    }

    /// A file that does not state its units may still be in degrees.
    pub(crate) fn degrees(&self, voxel_size: f64) -> Option<String> {
        let [low, high] = self.coverage.bounds()?.map(|corner| corner.map(|v| v / self.metres));
        let [across, along, up] = [0, 1, 2].map(|axis| high[axis] - low[axis]);
        let (wide, is_angle) = (across.max(along), |v: f64| v.abs() <= 360.0);
        let is_column = wide > 0.0 && wide < 2.0 * voxel_size && up > 20.0 * wide;
        let fits = [low[0], low[1], high[0], high[1]].into_iter().all(is_angle);
        (self.filter.units.horizontal == Unit::Unknown && is_column && fits).then(|| {
            format!(
                "its x and y seem to be in degrees, which a network takes for lengths: they span \
                 {wide:.5}, and z spans {up:.1}"
            )
        })
    }

    fn density(&self, task: &Task) -> Option<String> {
        let (trained, found) = (task.training.as_ref()?.density, self.coverage.density()?);
        let advice = match self.filter.units.horizontal {
            Unit::Unknown => "; it states no units, so set `units` if they are not the model's",
            _ => "",
        };
        ((found / trained).max(trained / found) > DENSITY_RATIO).then(|| {
            format!(
                "it is unlike the training data: its density is {found:.1} points a square metre, \
                 where training saw {trained:.1}{advice}"
            )
        })
    }
}

/// The least two distinct values, and the least two of their negatives, each with its count.
#[derive(Debug, Clone, Copy)]
struct Extremes([[(f64, u64); 2]; 2]);

impl Extremes {
    const NONE: Self = Self([[(f64::INFINITY, 0); 2]; 2]);

    #[inline]
    fn add(&mut self, value: f64, count: u64) {
        self.add_to(0, value, count);
        self.add_to(1, -value, count);
    }

    #[inline]
    fn add_to(&mut self, end: usize, value: f64, count: u64) {
        let [first, second] = &mut self.0[end];
        if value <= second.0 && value.is_finite() {
            match value {
                _ if value == first.0 => first.1 += count,
                _ if value == second.0 => second.1 += count,
                _ if value < first.0 => (*first, *second) = ((value, count), *first),
                _ => *second = (value, count),
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        for (end, pair) in other.0.iter().enumerate() {
            pair.iter().for_each(|&(value, count)| self.add_to(end, value, count));
        }
    }

    /// The value at either end, with its count, if it stands apart as a mark for no data does.
    fn outliers(&self, points: u64) -> impl Iterator<Item = (f64, u64)> {
        /// How many times wider than all other values the gap is, and how wide at the least.
        const APART: f64 = 4.0;
        const LEAST_GAP: f64 = 50.0;
        let [low, high] = self.0;
        let others = (-high[1].0 - low[1].0).max(0.0);
        // Of only two values, each would stand apart from the other.
        let is_rare = move |count| others > 0.0 || count * 10 < points;
        [(low, 1.0), (high, -1.0)].into_iter().filter_map(move |([(value, count), next], sign)| {
            let gap = next.0 - value;
            let is_outlier = gap.is_finite() && gap >= LEAST_GAP && gap > APART * others;
            (is_outlier && is_rare(count)).then_some((sign * value, count))
        })
    }
}
