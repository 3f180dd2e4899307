//! What turns a point cloud into a network's input, and its output into labels.

use std::collections::HashSet;

use serde::Deserialize;

use crate::error::{Error, Result, ensure};
use crate::features::Feature;

/// How a model labels a point cloud.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Task {
    /// The side of a voxel, in the cloud's units.
    pub voxel_size: f64,
    /// The network's input channels, in order.
    pub features: Vec<Feature>,
    /// The channels of the network's first output, in order. The highest gives a point's class.
    pub classes: Vec<Class>,
    /// The unit of the voxel size and of the features' lengths, if it was recorded. A
    /// [`Segmenter`](crate::Segmenter) converts nothing: give it positions in this unit.
    pub unit: Option<Unit>,
    /// What the training data was like, if that was recorded.
    pub training: Option<Training>,
    /// The tensor that holds the file of the [terrain network](crate::Model::terrain), if any.
    pub(crate) terrain: Option<String>,
    /// The heights in metres at which vegetation (5) is split into low (3), medium (4) and high.
    pub vegetation_heights: Option<[f64; 2]>,
}

/// A unit of length.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Unit {
    /// What people call it.
    pub name: String,
    /// Its length in metres.
    pub metres: f64,
}

/// What a cloud is compared with, to tell whether the model has seen its like.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Training {
    /// The points on a square metre, over all files together.
    pub density: f64,
    density_range: Option<[f64; 2]>,
    /// The low and the high end of each feature's values.
    pub ranges: Vec<[f64; 2]>,
}

impl Training {
    /// The density of the sparsest file and of the densest. Both are [`Self::density`] if the
    /// model does not record them.
    pub fn density_range(&self) -> [f64; 2] {
        self.density_range.unwrap_or([self.density; 2])
    }
}

/// One of the classes that a model tells apart.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Class {
    /// What people call it.
    pub name: String,
    /// The number that stands for it in a file.
    pub code: u16,
    /// Further numbers that mean it in labelled data, but are never written.
    #[serde(default)]
    pub other_codes: Vec<u16>,
}

impl Class {
    /// All of its codes, starting with the one that is written.
    pub fn codes(&self) -> impl Iterator<Item = u16> {
        [self.code].into_iter().chain(self.other_codes.iter().copied())
    }
}

impl Task {
    /// The most classes that a task may have, which leaves a code free for unlabelled points.
    const MAX_CLASSES: usize = u16::MAX as usize;

    /// The code of a point that gets no label and had none: zero, or if that is a class's code, the
    /// first free one from 255 upward.
    pub fn unlabelled_code(&self) -> u16 {
        let taken: HashSet<_> = self.classes.iter().flat_map(Class::codes).collect();
        let mut candidates = [0].into_iter().chain(255..=u16::MAX).chain(1..255);
        candidates.find(|code| !taken.contains(code)).unwrap_or(0)
    }

    /// The place of the first class that writes this code, or else of the first that lists it.
    pub fn class_of(&self, code: u16) -> Option<u16> {
        let writes = self.classes.iter().position(|class| class.code == code);
        let lists = || self.classes.iter().position(|class| class.other_codes.contains(&code));
        writes.or_else(lists).map(|place| place as u16)
    }

    /// Refuses a task that does not fit a network with these axes, inputs and scores.
    pub(crate) fn check(&self, dimension: usize, channels: usize, scores: usize) -> Result<()> {
        let size = self.voxel_size;
        let features = self.features.len();
        let classes = self.classes.len();
        ensure!(
            size > 0.0 && size.is_finite(),
            Format,
            "the voxel size is {size}, but must be positive and finite"
        );
        ensure!(
            dimension == 3,
            Format,
            "labelling a point cloud takes a network of dimension 3, not {dimension}"
        );
        ensure!(
            features == channels,
            Format,
            "{features} features are named, but the network takes {channels} channels"
        );
        ensure!(
            classes == scores,
            Format,
            "{classes} classes are named, but the network's first output has {scores} channels"
        );
        let most = Self::MAX_CLASSES;
        ensure!((1..=most).contains(&classes), Format, "{classes} classes are not 1 to {most}");
        let mut names = HashSet::new();
        for Class { name, .. } in &self.classes {
            ensure!(names.insert(name), Format, "two classes are named {name:?}");
        }
        if let Some(Unit { metres, .. }) = self.unit {
            ensure!(metres > 0.0, Format, "the unit is {metres} metres, but must be positive");
        }
        if let Some(training @ Training { density, ranges, .. }) = &self.training {
            ensure!(*density > 0.0, Format, "the density is {density}, but must be positive");
            let [low, high] = training.density_range();
            ensure!(
                0.0 < low && low <= high,
                Format,
                "the densities {low} to {high} are no positive range"
            );
            let count = ranges.len();
            ensure!(count == features, Format, "{count} ranges are given for {features} features");
            for [low, high] in ranges {
                ensure!(
                    low <= high,
                    Format,
                    "a feature's range runs backward, from {low} to {high}"
                );
            }
        }
        let is_in_metres = self.unit.as_ref().is_some_and(|unit| unit.metres == 1.0);
        ensure!(
            self.terrain.is_none() || is_in_metres,
            Format,
            "a model with a terrain network must have the metre as its unit"
        );
        if let Some([low, high]) = self.vegetation_heights {
            ensure!(self.terrain.is_some(), Format, "vegetation heights need a terrain network");
            ensure!(low <= high, Format, "the vegetation heights {low} and {high} do not ascend");
        }
        let checked = self.features.iter().try_for_each(Feature::check);
        checked.map_err(|cause| Error::Format(cause.to_string()))
    }
}
