//! A file's extent and density, gathered while it streams past.

use strewn::exec::{self, Executor};
use strewn_io::{Cloud, Unit};

use super::coverage::Coverage;
use super::filter::PointFilter;
use super::options::InputOptions;
use super::units::Units;
use crate::error::{Error, Result, ensure};
use crate::points::{Area, is_finite};

/// The rows that one task takes.
const CHUNK: usize = 1 << 15;

/// What the visible points of one file are like.
#[derive(Debug)]
pub struct Statistics {
    filter: PointFilter,
    /// In metres, if the stages' unit is known.
    coverage: Coverage,
    metres: f64,
    is_unconverted: bool,
    /// Whether the user gave the units, or the stages take any.
    trusts_units: bool,
    /// Of each attribute that is read.
    highest: Vec<f64>,
}

impl Statistics {
    pub(crate) fn new(filter: &PointFilter, options: &InputOptions) -> Self {
        Self {
            filter: filter.clone(),
            coverage: Coverage::default(),
            metres: options.metres.unwrap_or(1.0),
            is_unconverted: options.metres.is_none(),
            trusts_units: options.user.units.is_some() || options.takes_degrees,
            highest: vec![f64::NEG_INFINITY; filter.fields.len()],
        }
    }

    pub(crate) fn add(
        &mut self,
        cloud: &Cloud<'_>,
        hidden: &[bool],
        exec: &dyn Executor,
    ) -> Result<()> {
        let Self { filter, metres, .. } = &*self;
        let positions = cloud.positions();
        let chunks = exec::try_map(exec, cloud.len().div_ceil(CHUNK), |chunk| {
            let rows = chunk * CHUNK..cloud.len().min((chunk + 1) * CHUNK);
            // Writers put a point with no position at the origin, which would stretch the bounds.
            let is_placed = |at: &[f64; 3]| is_finite(at) && (at[0] != 0.0 || at[1] != 0.0);
            let rows = rows.filter(|&row| !hidden[row] && is_placed(&positions[row]));
            let mut coverage = Coverage::default();
            coverage
                .add(rows.clone().map(|row| filter.convert(positions[row]).map(|v| v * metres)));
            let mut highest = Vec::new();
            for field in &filter.fields {
                let column = field.column(cloud)?;
                let values = rows.clone().map(|row| field.value(column.get(row)));
                highest.push(
                    values.filter(|value| value.is_finite()).fold(f64::NEG_INFINITY, f64::max),
                );
            }
            Ok::<_, Error>((coverage, highest))
        })?;
        for (coverage, highest) in chunks {
            self.coverage.merge(&coverage);
            self.highest.iter_mut().zip(highest).for_each(|(all, more)| *all = all.max(more));
        }
        Ok(())
    }

    /// The file's units, as it states them or the user gave them.
    pub fn units(&self) -> &Units {
        &self.filter.units
    }

    /// Whether positions come in the file's own units, since the stages name none.
    pub fn is_unconverted(&self) -> bool {
        self.is_unconverted
    }

    /// The number of points.
    pub fn points(&self) -> u64 {
        self.coverage.points()
    }

    /// The points on a square metre of the ground that they cover, unless they cover none.
    pub fn density(&self) -> Option<f64> {
        self.coverage.density()
    }

    /// The box around the points in x and y, in the stages' unit.
    pub fn area(&self) -> Option<Area> {
        Some(self.coverage.bounds()?.map(|[x, y, _]| [x / self.metres, y / self.metres]))
    }

    /// The square metres that the points cover.
    pub(crate) fn ground(&self) -> f64 {
        self.coverage.area()
    }

    /// The greatest value of each attribute that is read.
    pub(crate) fn highest(&self) -> impl Iterator<Item = (String, f64)> {
        self.filter.fields.iter().map(|field| field.name.clone()).zip(self.highest.iter().copied())
    }

    /// Refuses coordinates that are not level lengths, whatever the file states. `voxel` is the
    /// smallest length that the stages tell apart.
    pub(crate) fn check_coordinates(&self, voxel: f64) -> Result<()> {
        /// The distances from the Earth's centre of its surface, with room for a large survey.
        const RADII: std::ops::Range<f64> = 6.33e6..6.45e6;
        /// No height in metres or feet is greater.
        const HIGHEST: f64 = 3e4;
        let Some([low, high]) = self.coverage.bounds() else { return Ok(()) };
        let farthest = [0, 1, 2].map(|axis| low[axis].abs().max(high[axis].abs()));
        let radius = farthest.iter().map(|value| value * value).sum::<f64>().sqrt();
        let is_unstated = self.units().horizontal == Unit::Unknown;
        let is_geocentric = self.filter.is_geocentric || (is_unstated && farthest[2] > HIGHEST);
        ensure!(
            !(is_geocentric && RADII.contains(&radius)),
            "its coordinates are geocentric, so z is not a height: reproject it to a map{}",
            if is_unstated { ", or set `units` if they are on one" } else { "" }
        );

        let [across, along, up] = [0, 1, 2].map(|axis| (high[axis] - low[axis]) / self.metres);
        let wide = across.max(along);
        let is_needle = wide > 0.0 && wide < 2.0 * voxel && up > 20.0 * wide;
        let are_angles = farthest[0].max(farthest[1]) / self.metres <= 360.0;
        ensure!(
            self.trusts_units || !(is_needle && are_angles),
            "its x and y seem to be in degrees, since they span {wide:.5} and z spans {up:.1}: \
             reproject it, or set `units` if they are lengths"
        );
        Ok(())
    }
}
