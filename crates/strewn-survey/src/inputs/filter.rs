//! What the stages see of a file: which points, in which units, with which attributes.

use std::borrow::Cow;

use strewn::{DType, Element, with_element};
use strewn_io::{Attribute, Cloud, CoordinateSystem, Unit};
use strewn_model::features::Column;

use super::marks::true_range;
use super::options::InputOptions;
use super::units::Units;
use crate::error::{Error, Result, ensure};
use crate::points::{NOISE, collect, is_among, is_finite};

pub(crate) const CLASSIFICATION: &str = "classification";
const WITHHELD: &str = "withheld";
/// The only record of overlap in the point formats that have no flag for it.
const OVERLAP: u16 = 12;
/// The first point format with an overlap flag, and with classes above 31.
pub(crate) const FIRST_WIDE_FORMAT: u8 = 6;

/// The input options, applied to one file.
#[derive(Debug, Clone)]
pub(crate) struct PointFilter {
    pub(crate) units: Units,
    /// What x, y and z are multiplied by.
    scale: [f64; 3],
    /// The file's system, if it is a Mercator map whose scale has to be undone.
    mercator: Option<CoordinateSystem>,
    /// A length on that map over the length on the ground, or else 1.
    pub(crate) map_scale: f64,
    pub(crate) is_geocentric: bool,
    /// The name of each of the file's attributes that is one number for each point.
    pub(crate) available: Vec<String>,
    /// Those of them that the stages read.
    pub(crate) fields: Vec<Field>,
    is_las: bool,
    hidden_classes: Vec<u16>,
    /// A class that is seen, but never changed.
    pub(crate) kept_class: Option<u16>,
    /// Whether the user's heights decide the codes of vegetation, whatever they were.
    pub(crate) splits_vegetation: bool,
}

/// An attribute of a file that a stage reads.
#[derive(Debug, Clone)]
pub(crate) struct Field {
    /// As the stage spells it.
    pub(crate) name: String,
    /// As the file spells it.
    name_in_file: String,
    pub(crate) dtype: DType,
    no_data: Option<f64>,
}

impl Field {
    /// Its values in one part of the file.
    pub(crate) fn column<'a>(&self, part: &'a Cloud<'_>) -> Result<Column<'a>> {
        let found = column(part, &self.name_in_file).filter(|found| found.dtype == self.dtype);
        let changed = || format!("'{}' changes its type within the file", self.name_in_file);
        found.ok_or_else(|| Error::Input(changed()))
    }

    /// NaN in place of a value that means no data.
    #[inline]
    pub(crate) fn value(&self, stored: f64) -> f64 {
        if Some(stored) == self.no_data { f64::NAN } else { stored }
    }
}

impl PointFilter {
    /// The attributes that [`PointFilter::hidden`] reads.
    pub(crate) const READS: [&str; 2] = [CLASSIFICATION, WITHHELD];

    /// `schema` is any part of the file, even one with no points.
    pub(crate) fn new(options: &InputOptions, schema: &Cloud<'_>) -> Result<Self> {
        let system = schema.coordinate_system().or_else(|| options.assumed_system.clone());
        let stated = Units::of(system.as_ref());
        let units = options.user.units.clone().unwrap_or_else(|| stated.clone());
        let mut scale = options.scale(&units);
        if system.as_ref().is_some_and(CoordinateSystem::is_depth) {
            scale[2] = -scale[2];
        }
        let is_geocentric = system.as_ref().is_some_and(CoordinateSystem::is_geocentric);
        // Other units than the stated ones mean that the user knows better.
        let is_believed = units.horizontal.metres() == stated.horizontal.metres();
        let mercator = system.filter(|system| is_believed && system.mercator_scale(0.0).is_some());
        ensure!(
            units.horizontal != Unit::Degrees || options.takes_degrees,
            "its x and y are in degrees, but a network needs lengths: reproject it, or set \
             `units` if its coordinate system is wrong"
        );
        let field = |name: &String| {
            let found = find(schema, name)?;
            Some(Field {
                name: name.clone(),
                name_in_file: found.name.to_owned(),
                dtype: found.dtype,
                no_data: schema.no_data(found.name),
            })
        };
        let format = schema.las_point_format();
        let is_reserved = |code: &u16| format.is_some() && !options.ordinary.contains(code);
        let noise = NOISE.into_iter().filter(is_reserved);
        Ok(Self {
            scale,
            mercator,
            map_scale: 1.0,
            is_geocentric,
            units,
            available: columns(schema).map(|column| column.name.to_owned()).collect(),
            fields: options.attributes.iter().filter_map(field).collect(),
            is_las: format.is_some(),
            hidden_classes: noise.chain(options.user.ignore.iter().copied()).collect(),
            kept_class: Some(OVERLAP)
                .filter(|code| is_reserved(code) && format < Some(FIRST_WIDE_FORMAT)),
            splits_vegetation: options.user.vegetation_heights.is_some(),
        })
    }

    /// Whether positions are right only after [`PointFilter::locate`].
    pub(crate) fn is_mercator(&self) -> bool {
        self.mercator.is_some()
    }

    /// Undoes a Mercator map's scale at the place of these points. The scale is rounded to steps
    /// of 2%, so that nearby files share it.
    pub(crate) fn locate(&mut self, positions: &[[f64; 3]]) {
        let Some(system) = &self.mercator else { return };
        let sample =
            positions.iter().step_by(positions.len() / 1000 + 1).filter(|at| is_finite(at));
        let mut northings = Vec::from_iter(sample.map(|at| at[1]));
        northings.sort_by(f64::total_cmp);
        let exact = northings.get(northings.len() / 2).and_then(|&y| system.mercator_scale(y));
        let rounded = ((exact.unwrap_or(1.0).log2() * 32.0).round() / 32.0).exp2();
        self.set_map_scale(if rounded.is_normal() { rounded } else { 1.0 });
    }

    /// Call it at most once.
    pub(crate) fn set_map_scale(&mut self, map_scale: f64) {
        self.map_scale = map_scale;
        self.scale[0] /= map_scale;
        self.scale[1] /= map_scale;
    }

    /// The file's names for all attributes that it and the stages read.
    pub(crate) fn reads(&self) -> Vec<&str> {
        self.fields.iter().map(|field| &field.name_in_file[..]).chain(Self::READS).collect()
    }

    /// Whether each point is withheld, noise, or of an ignored class.
    pub(crate) fn hidden(&self, cloud: &Cloud<'_>) -> Result<Vec<bool>> {
        let flags = column(cloud, WITHHELD).filter(|_| self.is_las);
        let classes = column(cloud, CLASSIFICATION);
        collect((0..cloud.len()).map(|row| {
            flags.is_some_and(|flags| flags.get(row) != 0.0)
                || classes.is_some_and(|classes| is_among(classes.get(row), &self.hidden_classes))
        }))
    }

    /// Also hides the points whose z, or an attribute that is read, is a mark for no data.
    pub(crate) fn hide_marked<'a>(
        &self,
        cloud: &Cloud<'_>,
        hidden: &'a [bool],
    ) -> Result<Cow<'a, [bool]>> {
        let mut hidden = Cow::from(hidden);
        hide_marks(cloud.positions().iter().map(|position| position[2]), true, &mut hidden);
        // In an unsigned type, the greatest value is a saturated one.
        let is_signed = |field: &&Field| with_element!(field.dtype, T => T::LOWEST.to_f64()) < 0.0;
        for field in self.fields.iter().filter(is_signed) {
            let column = field.column(cloud)?;
            hide_marks(
                (0..cloud.len()).map(|row| field.value(column.get(row))),
                false,
                &mut hidden,
            );
        }
        Ok(hidden)
    }

    /// A position in the stages' unit, with z up.
    #[inline]
    pub(crate) fn convert(&self, position: [f64; 3]) -> [f64; 3] {
        [0, 1, 2].map(|axis| position[axis] * self.scale[axis])
    }
}

fn hide_marks(
    values: impl ExactSizeIterator<Item = f64> + Clone,
    is_height: bool,
    hidden: &mut Cow<'_, [bool]>,
) {
    let Some(range) = true_range(values.clone(), is_height) else { return };
    for (hidden, value) in hidden.to_mut().iter_mut().zip(values) {
        *hidden |= value.is_finite() && !range.contains(&value);
    }
}

/// An attribute that is one number for each point.
fn as_column<'a>(attribute: &'a Attribute<'_>) -> Option<Column<'a>> {
    (attribute.width() == 1 && !attribute.is_text()).then(|| Column {
        name: attribute.name(),
        dtype: attribute.dtype(),
        bytes: attribute.bytes(),
    })
}

fn columns<'a>(cloud: &'a Cloud<'_>) -> impl Iterator<Item = Column<'a>> {
    cloud.attributes().iter().filter_map(as_column)
}

pub(crate) fn column<'a>(cloud: &'a Cloud<'_>, name: &str) -> Option<Column<'a>> {
    cloud.attribute(name).and_then(as_column)
}

/// As a feature finds its attribute: in any letter case.
fn find<'a>(cloud: &'a Cloud<'_>, name: &str) -> Option<Column<'a>> {
    column(cloud, name).or_else(|| columns(cloud).find(|each| each.name.eq_ignore_ascii_case(name)))
}
