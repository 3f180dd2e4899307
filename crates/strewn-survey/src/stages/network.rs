//! The stage that labels points with a saved model.

use std::collections::BTreeSet;
use std::ops::Range;

use strewn::exec::Executor;
use strewn_io::Unit;
use strewn_model::features::{Cloud, Column};
use strewn_model::{Model, Progress, Request, Segmenter, Task, Tiles};

use super::stage::Stage;
use crate::error::{Result, ensure};
use crate::inputs::Statistics;
use crate::points::{Area, CONFIDENCE, LABEL, tabulate};
use crate::tiles::{Block, Grid};

/// Computes a model's features, runs its network, and adds [`LABEL`] and perhaps [`CONFIDENCE`].
///
/// A hidden point gets neither, and keeps the label that an earlier stage gave it.
#[derive(Debug)]
pub struct Network<'a> {
    segmenter: Segmenter<'a>,
    confidence: bool,
    warnings: Vec<String>,
    /// The wanted points of this file so far.
    points: usize,
    /// For each feature, how many of them lay far outside its range in training.
    unusual: Vec<usize>,
}

impl<'a> Network<'a> {
    /// `tile` is the side of the network's tiles, unless memory sets it.
    ///
    /// # Errors
    /// As for [`Segmenter::new`].
    pub fn new(model: &'a Model, tile: Option<f64>, confidence: bool) -> Result<Self> {
        let segmenter = Segmenter::new(model, tile.map_or(Tiles::Automatic, Tiles::Size))?;
        Ok(Self { segmenter, confidence, warnings: Vec::new(), points: 0, unusual: Vec::new() })
    }

    pub(crate) fn task(&self) -> &'a Task {
        self.segmenter.task()
    }
}

impl Stage for Network<'_> {
    fn buffer(&self) -> f64 {
        self.segmenter.context().unwrap_or(f64::INFINITY)
    }

    fn reads(&self) -> Vec<String> {
        self.task().features.iter().filter_map(|each| each.attribute()).map(String::from).collect()
    }

    fn adds(&self) -> Vec<String> {
        let names = [LABEL].into_iter().chain(self.confidence.then_some(CONFIDENCE));
        names.map(String::from).collect()
    }

    /// Whole cells of the network's coarsest grid, but few, so a block loads little beyond its buffer.
    fn grid(&self) -> Option<Grid> {
        const VOXELS: f64 = 24.0;
        let cell = self.task().voxel_size;
        let periods = self.segmenter.alignment().map(|length| (length / cell).round().max(1.0));
        Some(Grid { cell, cells: periods.map(|period| ((VOXELS / period).ceil() * period) as i64) })
    }

    fn begin(&mut self, attributes: &[String], statistics: &Statistics) -> Result<()> {
        let task = self.task();
        let columns = Vec::from_iter(attributes.iter().map(|name| Column::new::<f64>(name, &[])));
        let schema = Cloud { positions: &[], columns: &columns };
        let mut absent = BTreeSet::new();
        for feature in task.features.iter().filter(|feature| schema.lacks(feature)) {
            absent.extend(feature.attribute());
            ensure!(
                feature.has_fallback(),
                "the cloud has no attribute '{}' for a feature, only: x, y, z{}",
                feature.attribute().unwrap_or_default(),
                String::from_iter(attributes.iter().map(|name| format!(", {name}")))
            );
        }
        check_units(task, statistics)?;
        self.warnings = Vec::from_iter(density_warning(task, statistics));
        if !absent.is_empty() {
            let names = Vec::from_iter(absent).join(", ");
            self.warnings.push(format!("it has no {names}, so its labels may be less accurate"));
        }
        self.points = 0;
        self.unusual = vec![0; task.features.len()];
        Ok(())
    }

    fn run(
        &mut self,
        block: &mut Block,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let Block { points, wanted, hidden, .. } = block;
        let cloud = Cloud { positions: &points.positions, columns: &points.columns() };
        let request =
            Request { hidden: Some(hidden), wanted: Some(wanted), confidence: self.confidence };
        let labels = self.segmenter.label(cloud, request, progress, exec)?;
        self.points += wanted.iter().filter(|&&is_wanted| is_wanted).count();
        self.unusual.iter_mut().zip(&labels.unusual).for_each(|(all, more)| *all += more);

        let classes = &self.task().classes;
        let earlier = points.attributes.get(LABEL);
        let codes = tabulate(hidden.len(), exec, |row| match (labels.classes[row], earlier) {
            (Some(class), _) => classes[usize::from(class)].code.into(),
            (None, Some(earlier)) if hidden[row] => earlier[row],
            (None, _) => f64::NAN,
        })?;
        points.attributes.insert(LABEL.into(), codes);
        if let Some(confidences) = labels.confidences {
            let shares = tabulate(confidences.len(), exec, |row| confidences[row].into())?;
            points.attributes.insert(CONFIDENCE.into(), shares);
        }
        Ok(())
    }

    fn end(&mut self) -> Result<Vec<String>> {
        for (feature, count) in self.task().features.iter().zip(&self.unusual) {
            if count * 10 > self.points {
                let name = feature.attribute().unwrap_or("height");
                self.warnings.push(format!(
                    "at {}% of its points, the {name} is far beyond any that the model was trained \
                     on: check the labels, or fine-tune the model",
                    100 * count / self.points
                ));
            }
        }
        Ok(std::mem::take(&mut self.warnings))
    }
}

/// How many times denser a file is than the densest in training, or less than 1 for how much
/// sparser than the sparsest.
fn relative_density(task: &Task, statistics: &Statistics) -> Option<f64> {
    /// Fewer points than this show no density.
    const FEWEST: u64 = 100;
    let [low, high] = task.training.as_ref()?.density_range();
    let density = statistics.density().filter(|_| statistics.points() >= FEWEST)?;
    Some(density / density.clamp(low, high))
}

/// Refuses a file whose lengths may not be in the model's unit.
fn check_units(task: &Task, statistics: &Statistics) -> Result<()> {
    /// Feet that are taken for metres change the density elevenfold.
    const RATIO: f64 = 4.0;
    /// UTM's northings end at ten million metres.
    const NORTHINGS_IN_FEET: Range<f64> = 1.02e7..3.3e7;
    /// As a room is for a model of landscapes.
    const FAR_DENSER: f64 = 100.0;
    let units = statistics.units();
    let is_metric = |unit: &Unit| unit.metres().is_none_or(|metres| metres == 1.0);
    ensure!(
        !statistics.is_unconverted()
            || (is_metric(&units.horizontal) && is_metric(&units.vertical)),
        "its unit is {units}, but the model records none: set `units` to the file's if the model \
         was trained in metres, or to 1 to convert nothing"
    );
    let is_in_metres = task.unit.as_ref().is_some_and(|unit| unit.metres == 1.0);
    let is_far_north = |area: Area| area.iter().all(|[_, y]| NORTHINGS_IN_FEET.contains(y));
    ensure!(
        !(units.horizontal == Unit::Unknown
            && is_in_metres
            && statistics.area().is_some_and(is_far_north)),
        "it states no units, and its y is too large for a map in metres: set `units` to foot, \
         us-foot or whatever it is in"
    );
    let Some(ratio) = relative_density(task, statistics) else { return Ok(()) };
    // No usual unit is longer than a metre, so only a model in a shorter one finds a file too dense.
    let may_be_longer = task.unit.as_ref().is_some_and(|unit| unit.metres < 1.0);
    let is_odd = ratio < RATIO.recip() || ratio > if may_be_longer { RATIO } else { FAR_DENSER };
    ensure!(
        units.horizontal != Unit::Unknown || !is_odd,
        "it states no units, and in the model's it would be {}: set `units` to metre, foot or \
         whatever it is in",
        compared(ratio)
    );
    Ok(())
}

fn density_warning(task: &Task, statistics: &Statistics) -> Option<String> {
    /// Training thins its points to about this, and voxels merge those of a denser file.
    const RATIO: f64 = 8.0;
    let ratio = relative_density(task, statistics)?;
    (ratio.max(ratio.recip()) > RATIO)
        .then(|| format!("it is {}: check the labels, or fine-tune the model", compared(ratio)))
}

fn compared(ratio: f64) -> String {
    let word = if ratio < 1.0 { "sparser" } else { "denser" };
    format!("{:.0} times {word} than any training file", ratio.max(ratio.recip()))
}
