//! What a network sees of a file: which points, in which units, with which attributes.

use std::borrow::Cow;

use strewn::memory;
use strewn_io::{Attribute, Cloud, Unit};
use strewn_model::Task;
use strewn_model::features::{self, Column};

use crate::error::{Result, ensure};
use crate::units::Units;

pub(crate) const CLASSIFICATION: &str = "classification";
const WITHHELD: &str = "withheld";
/// LAS's classes for low and for high noise.
const NOISE: [u16; 2] = [7, 18];
/// The only record of overlap in the point formats that have no flag for it.
const OVERLAP: u16 = 12;
/// The first point format with an overlap flag, and with classes above 31.
pub(crate) const FIRST_WIDE_FORMAT: u8 = 6;

/// How all files are to be shown to one network.
#[derive(Debug, Clone, Default)]
pub(crate) struct Sight {
    /// The network's unit of length in metres. Without it, positions stay as they are.
    pub(crate) metres: Option<f64>,
    /// The units of every file, whatever it states.
    pub(crate) units: Option<Units>,
    /// The attributes that the features read.
    pub(crate) attributes: Vec<String>,
    /// Classes that are ordinary to this network, even if LAS reserves them for noise or overlap.
    pub(crate) ordinary: Vec<u16>,
    /// Further classes whose points are hidden.
    pub(crate) ignored: Vec<u16>,
    /// Whether positions in degrees may pass, as they do for voxels far too small for a length.
    pub(crate) takes_degrees: bool,
}

impl Sight {
    /// What a saved model asks for.
    pub(crate) fn of(task: &Task) -> Self {
        let attributes = task.features.iter().filter_map(|feature| feature.attribute());
        Self {
            metres: task.unit.as_ref().map(|unit| unit.metres),
            attributes: attributes.map(String::from).collect(),
            ordinary: task.classes.iter().flat_map(|class| class.codes()).collect(),
            takes_degrees: task.unit.is_none() && task.voxel_size < 1e-3,
            ..Self::default()
        }
    }
}

/// A [`Sight`] applied to one file.
#[derive(Debug, Clone)]
pub(crate) struct Lens {
    pub(crate) units: Units,
    pub(crate) scale: [f64; 3],
    /// The file's own names for those of the sight's attributes that it has.
    pub(crate) attributes: Vec<String>,
    /// For each attribute, the value that the file declares to mean no data.
    pub(crate) no_data: Vec<Option<f64>>,
    is_las: bool,
    hidden_classes: Vec<u16>,
    /// A class that is seen, but never changed.
    pub(crate) kept_class: Option<u16>,
}

impl Lens {
    /// `outline` is any part of the file, even one with no points.
    pub(crate) fn new(sight: &Sight, outline: &Cloud<'_>) -> Result<Self> {
        let stated = || Units::of(outline.coordinate_system().as_ref());
        let units = sight.units.clone().unwrap_or_else(stated);
        ensure!(
            units.horizontal != Unit::Degrees || sight.takes_degrees,
            "its x and y are in degrees, but a network needs lengths: reproject it, or set \
             `units` if its coordinate system is wrong"
        );
        let mut attributes = Vec::new();
        for column in sight.attributes.iter().filter_map(|name| find(outline, name)) {
            if !attributes.iter().any(|known| known == column.name) {
                attributes.push(column.name.to_owned());
            }
        }
        let format = outline.las_point_format();
        let is_reserved = |code: &u16| format.is_some() && !sight.ordinary.contains(code);
        let noise = NOISE.into_iter().filter(is_reserved);
        Ok(Self {
            scale: sight.metres.map_or([1.0; 3], |metres| units.scale_to(metres)),
            units,
            no_data: attributes.iter().map(|name| outline.no_data(name)).collect(),
            attributes,
            is_las: format.is_some(),
            hidden_classes: noise.chain(sight.ignored.iter().copied()).collect(),
            kept_class: Some(OVERLAP)
                .filter(|code| is_reserved(code) && format < Some(FIRST_WIDE_FORMAT)),
        })
    }

    /// A warning if the file is not in metres, and the model does not say what it was trained in.
    pub(crate) fn unconverted(&self, task: &Task) -> Option<String> {
        let is_odd = |unit: &Unit| *unit != Unit::Unknown && unit.metres() != Some(1.0);
        let Units { horizontal, vertical } = &self.units;
        (task.unit.is_none() && (is_odd(horizontal) || is_odd(vertical))).then(|| {
            format!(
                "its unit is {}, but the model records none, so nothing is converted: the labels \
                 are right only if it was trained in the same",
                self.units
            )
        })
    }

    /// The attributes that [`Lens::hidden`] reads.
    pub(crate) const MARKS: [&str; 2] = [CLASSIFICATION, WITHHELD];

    /// Whether each point is withheld, noise, or of an ignored class.
    pub(crate) fn hidden(&self, cloud: &Cloud<'_>) -> Result<Vec<bool>> {
        let mut hidden = Vec::new();
        memory::reserve(&mut hidden, cloud.len())?;
        match column(cloud, WITHHELD).filter(|_| self.is_las) {
            Some(flags) => hidden.extend((0..cloud.len()).map(|row| flags.get(row) != 0.0)),
            None => hidden.resize(cloud.len(), false),
        }
        if let Some(classes) = column(cloud, CLASSIFICATION) {
            for (row, hidden) in hidden.iter_mut().enumerate() {
                *hidden |= is_among(classes.get(row), &self.hidden_classes);
            }
        }
        Ok(hidden)
    }

    #[inline]
    pub(crate) fn place(&self, position: [f64; 3]) -> [f64; 3] {
        [0, 1, 2].map(|axis| position[axis] * self.scale[axis])
    }

    /// The positions in the network's unit.
    pub(crate) fn positions<'a>(&self, cloud: &'a Cloud<'_>) -> Result<Cow<'a, [[f64; 3]]>> {
        if self.scale == [1.0; 3] {
            return Ok(cloud.positions().into());
        }
        let mut positions = memory::copied(cloud.positions())?;
        positions.iter_mut().for_each(|position| *position = self.place(*position));
        Ok(positions.into())
    }

    /// Refuses a file that lacks an attribute, unless its feature has a value to fall back on.
    pub(crate) fn check_features(task: &Task, outline: &Cloud<'_>) -> Result<()> {
        let emptied = |column| Column { bytes: &[], ..column };
        let columns: Vec<_> = columns(outline).map(emptied).collect();
        let cloud = features::Cloud { positions: &[], columns: &columns };
        Ok(features::compute(
            &task.features,
            cloud,
            None,
            &mut strewn_model::no_progress,
            &strewn::exec::Serial,
        )
        .map(drop)?)
    }
}

/// A class as a code, if it is one.
#[inline]
pub(crate) fn as_code(class: f64) -> Option<u16> {
    Some(class as u16).filter(|&code| f64::from(code) == class)
}

#[inline]
pub(crate) fn is_among(class: f64, codes: &[u16]) -> bool {
    codes.iter().any(|&code| f64::from(code) == class)
}

/// An attribute that is one number for each point.
pub(crate) fn as_column<'a>(attribute: &'a Attribute<'_>) -> Option<Column<'a>> {
    (attribute.width() == 1 && !attribute.is_text()).then(|| Column {
        name: attribute.name(),
        dtype: attribute.dtype(),
        bytes: attribute.bytes(),
    })
}

pub(crate) fn columns<'a>(cloud: &'a Cloud<'_>) -> impl Iterator<Item = Column<'a>> {
    cloud.attributes().iter().filter_map(as_column)
}

pub(crate) fn column<'a>(cloud: &'a Cloud<'_>, name: &str) -> Option<Column<'a>> {
    cloud.attribute(name).and_then(as_column)
}

/// As a feature finds its attribute: in any letter case.
fn find<'a>(cloud: &'a Cloud<'_>, name: &str) -> Option<Column<'a>> {
    column(cloud, name).or_else(|| columns(cloud).find(|each| each.name.eq_ignore_ascii_case(name)))
}
