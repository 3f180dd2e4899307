//! How files are read, and which of their points the stages see.

use strewn_io::{CoordinateSystem, ReadOptions};
use strewn_model::Model;

use super::units::Units;
use crate::points::NOISE;

/// What a user says about the inputs.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// What settles a file that is ambiguous.
    pub read: ReadOptions,
    /// The units of all files, whatever they state.
    pub units: Option<Units>,
    /// Classes whose points are hidden from the stages, and keep their class.
    pub ignore: Vec<u16>,
    /// The heights at which vegetation becomes medium and high, in place of the model's.
    pub vegetation_heights: Option<[f64; 2]>,
    /// The side of the blocks and of the network's tiles, unless memory sets it. It changes no label.
    pub tile: Option<f64>,
    /// Whether all files are one survey, and get the labels that they would get merged in order.
    /// Without it, only files in one system that meet, and do not mostly overlap, lend buffers.
    pub seamless: bool,
    /// Whether each file is labelled alone.
    pub separate: bool,
}

/// The user's options, with what the stages need.
#[derive(Debug, Clone)]
pub(crate) struct InputOptions {
    pub(crate) user: Options,
    /// The stages' unit of length in metres. Without it, positions stay as they are.
    pub(crate) metres: Option<f64>,
    /// How far the stages look in the overview, beyond their buffer. With zero, none is kept.
    pub(crate) overview_buffer: f64,
    /// The attributes that the stages read.
    pub(crate) attributes: Vec<String>,
    /// Classes that are ordinary to the stages, even if LAS reserves them for noise or overlap.
    pub(crate) ordinary: Vec<u16>,
    /// The system of the files that state none.
    pub(crate) assumed_system: Option<CoordinateSystem>,
    /// Whether any coordinates may pass, even degrees.
    pub(crate) takes_degrees: bool,
}

impl InputOptions {
    /// Positions in metres, and no attributes.
    pub(crate) fn new(user: &Options) -> Self {
        Self {
            user: user.clone(),
            metres: Some(1.0),
            overview_buffer: 0.0,
            attributes: Vec::new(),
            ordinary: Vec::new(),
            assumed_system: None,
            takes_degrees: false,
        }
    }

    /// What x, y and z in these units are multiplied by.
    pub(crate) fn scale(&self, units: &Units) -> [f64; 3] {
        self.metres.map_or([1.0; 3], |metres| units.scale_to(metres))
    }

    /// Hides noise that is marked from a model that finds the terrain, where it could become a pit.
    pub(crate) fn keep_marked_noise(&mut self, model: &Model) {
        if model.terrain().is_some() {
            self.ordinary.retain(|code| !NOISE.contains(code));
        }
    }
}
