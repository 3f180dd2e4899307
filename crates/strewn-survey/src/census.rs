//! Signs that a file will be labelled badly, gathered while it streams past.

use std::collections::BTreeSet;

use strewn::exec::{self, Executor, Serial};
use strewn_io::{Cloud, Unit};
use strewn_model::Task;

use crate::bins::Area;
use crate::coverage::{Coverage, is_finite};
use crate::error::{Error, Result};
use crate::lens::{Lens, column};
use crate::points::{Points, known};

/// The rows that one task takes.
const CHUNK: usize = 1 << 15;
/// About how many points stand for a file's attributes.
const SAMPLE: usize = 1 << 13;
/// A file is reported if it is this many times as dense as the training data, or as sparse.
const DENSITY_RATIO: f64 = 2.5;

/// What the visible points of one file are like.
#[derive(Debug)]
pub(crate) struct Census {
    /// In metres, if the network's unit is known.
    coverage: Coverage,
    metres: f64,
    /// Of each of the lens's attributes, and then of z.
    extremes: Vec<Extremes>,
    sample: Points,
    /// One row in this many is sampled.
    step: usize,
}

impl Census {
    pub(crate) fn new(lens: &Lens, metres: Option<f64>, count: usize) -> Result<Self> {
        Ok(Self {
            coverage: Coverage::default(),
            metres: metres.unwrap_or(1.0),
            extremes: vec![Extremes::NONE; lens.attributes.len() + 1],
            sample: Points::zeros(0, &lens.attributes)?,
            // An even step could fall in with a scanner's pattern of returns or rings.
            step: (count / SAMPLE) | 1,
        })
    }

    pub(crate) fn add(
        &mut self,
        cloud: &Cloud<'_>,
        hidden: &[bool],
        lens: &Lens,
        exec: &dyn Executor,
    ) -> Result<()> {
        let positions = cloud.positions();
        let columns: Vec<_> = lens.attributes.iter().map(|name| column(cloud, name)).collect();
        let value = |attribute: usize, row: usize| match columns.get(attribute) {
            Some(column) => known(column.map_or(0.0, |c| c.get(row)), lens.no_data[attribute]),
            None => positions[row][2],
        };
        let is_seen = |row: &usize| !hidden[*row] && is_finite(&positions[*row]);
        let chunks = exec::try_map(exec, cloud.len().div_ceil(CHUNK), |chunk| {
            let rows = (chunk * CHUNK..cloud.len().min((chunk + 1) * CHUNK)).filter(is_seen);
            let (rows, mut coverage) = (Vec::from_iter(rows), Coverage::default());
            coverage
                .add(rows.iter().map(|&row| lens.place(positions[row]).map(|v| v * self.metres)));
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
            self.sample.positions.push(lens.place(positions[row]));
            for (attribute, (_, values)) in self.sample.attributes.iter_mut().enumerate() {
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
    pub(crate) fn doubts(&self, lens: &Lens, task: &Task) -> Result<Vec<String>> {
        let mut doubts = Vec::from_iter(
            self.degrees(lens, task.voxel_size).or_else(|| self.density(lens, task)),
        );
        let is_axis = |name: &str| ["x", "y", "z"].contains(&&*name.to_lowercase());
        let is_read = |name: &str| {
            is_axis(name) || lens.attributes.iter().any(|own| own.eq_ignore_ascii_case(name))
        };
        let wanted = task.features.iter().filter_map(|feature| feature.attribute());
        let absent = BTreeSet::from_iter(wanted.filter(|name| !is_read(name)));
        if !absent.is_empty() {
            let names = Vec::from_iter(absent).join(", ");
            doubts.push(format!("it has no {names}, so the network sees a default value"));
        }
        doubts.extend(self.strays(lens).map(|(_, message)| message));
        let ranges = task.training.iter().flat_map(|training| &training.ranges);
        for (feature, &[low, high]) in task.features.iter().zip(ranges) {
            if !feature.attribute().is_some_and(is_read) {
                continue;
            }
            let mut values = self.sample.feature(feature, &Serial)?;
            values.retain(|value| value.is_finite());
            values.sort_unstable_by(f32::total_cmp);
            let Some(last) = values.len().checked_sub(1) else { continue };
            let [least, lower, upper, most] = [0, 1, 3, 4].map(|q| f64::from(values[last * q / 4]));
            let is_apart =
                if high > low { lower >= high || upper < low } else { lower > high || upper < low };
            if is_apart || most - least < (high - low) / 10.0 {
                doubts.push(format!(
                    "it is unlike the training data: the range of the feature {feature} is \
                     {least:.3} to {most:.3}, and half of it lies from {lower:.3} to {upper:.3}, \
                     where training saw {low:.3} to {high:.3}"
                ));
            }
        }
        Ok(doubts)
    }

    /// Each attribute with a value that looks like a mark for no data, and a message about it.
    pub(crate) fn strays<'a>(&self, lens: &'a Lens) -> impl Iterator<Item = (&'a str, String)> {
        let names = lens.attributes.iter().map(String::as_str).chain(["z"]);
        names.zip(&self.extremes).flat_map(|(name, extremes)| {
            extremes.strays(self.coverage.points()).map(move |(value, count)| {
                let message = format!(
                    "'{name}' is {value:?} at {count} of its points, far from all other values: if \
                     that stands for no data, the labels around them are wrong"
                );
                (name, message)
            })
        })
    }

    /// The greatest value of each of the lens's attributes.
    pub(crate) fn highest(&self) -> impl Iterator<Item = f64> {
        self.extremes.iter().map(|extremes| -extremes.0[1][0].0)
    }

    /// The square metres that the points cover.
    pub(crate) fn ground(&self) -> f64 {
        self.coverage.area()
    }

    /// A file that does not state its units may still be in degrees.
    pub(crate) fn degrees(&self, lens: &Lens, voxel_size: f64) -> Option<String> {
        let [low, high] = self.coverage.bounds()?.map(|corner| corner.map(|v| v / self.metres));
        let [across, along, up] = [0, 1, 2].map(|axis| high[axis] - low[axis]);
        let (wide, is_angle) = (across.max(along), |v: f64| v.abs() <= 360.0);
        let is_column = wide > 0.0 && wide < 2.0 * voxel_size && up > 20.0 * wide;
        let fits = [low[0], low[1], high[0], high[1]].into_iter().all(is_angle);
        (lens.units.horizontal == Unit::Unknown && is_column && fits).then(|| {
            format!(
                "its x and y seem to be in degrees, which a network takes for lengths: they span \
                 {wide:.5}, and z spans {up:.1}"
            )
        })
    }

    fn density(&self, lens: &Lens, task: &Task) -> Option<String> {
        let (trained, found) = (task.training.as_ref()?.density, self.coverage.density()?);
        let advice = match lens.units.horizontal {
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

/// A message for each feature that lay far outside the training data's range at over 1% of the
/// `points`. Unlike the census, the network also sees heights.
pub(crate) fn unusual(
    task: &Task,
    counts: &[usize],
    points: usize,
) -> impl Iterator<Item = String> {
    let often = task.features.iter().zip(counts).filter(move |(_, count)| **count * 100 > points);
    often.map(|(feature, count)| {
        format!(
            "it is unlike the training data: at {count} points, the feature {feature} is far \
             outside the range that training saw"
        )
    })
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
    fn strays(&self, points: u64) -> impl Iterator<Item = (f64, u64)> {
        /// How many times wider than all other values the gap is, and how wide at the least.
        const APART: f64 = 4.0;
        const LEAST_GAP: f64 = 50.0;
        let [low, high] = self.0;
        let others = (-high[1].0 - low[1].0).max(0.0);
        // Of only two values, each would stand apart from the other.
        let is_rare = move |count| others > 0.0 || count * 10 < points;
        [(low, 1.0), (high, -1.0)].into_iter().filter_map(move |([(value, count), next], sign)| {
            let gap = next.0 - value;
            let is_stray = gap.is_finite() && gap >= LEAST_GAP && gap > APART * others;
            (is_stray && is_rare(count)).then_some((sign * value, count))
        })
    }
}
