//! Turns a model into one that multiplies in int8.

mod ranges;
mod rewrite;

use std::collections::HashMap;

use ranges::Ranges;
use strewn::exec::Executor;
use strewn::{Element, Rows};

use crate::error::{Result, ensure};
use crate::features::{Cloud, VoxelGrid};
use crate::format::{self, encode};
use crate::model::Model;
use crate::ops::{Id, Needs, Role};
use crate::program::{Schedule, fuse, lower};
use crate::progress::Progress;
use crate::runtime::{Input, Network, Workspace};
use crate::sites::{Points, take};
use crate::tiling::Core;

/// Calibration must see at least this share of each feature's magnitude in training.
const LEAST_COVERAGE: f64 = 0.25;

/// Watches a model run on typical inputs, to learn the range of every channel of every layer.
///
/// ```
/// use strewn::{Rows, exec::Serial};
/// use strewn_model::{Calibration, Model, no_progress};
///
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1.safetensors");
/// let mut calibration = Calibration::new(std::fs::read(path)?, &Serial)?;
/// let features = Rows::new(&[0.0, 0.3, 0.5, 0.2, 0.9, 0.5], 2, 3)?;
/// let coordinates = Rows::new(&[0, 4, 4, 1, 0, 5, 4, 1], 2, 4)?;
/// calibration.observe(features, coordinates, &mut no_progress, &Serial)?;
/// assert!(Model::from_bytes(&calibration.finish()?, &Serial)?.is_quantized());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Calibration {
    file: Vec<u8>,
    model: Model,
    /// The model's, with no bounds on its grids.
    schedule: Schedule,
    ranges: HashMap<Id, Ranges>,
    rows: usize,
    workspace: Workspace,
}

impl Calibration {
    /// Starts from the contents of a model's file.
    ///
    /// # Errors
    /// As for [`Model::open`], and if the model is quantized already or multiplies nothing.
    pub fn new(file: Vec<u8>, exec: &dyn Executor) -> Result<Self> {
        let model = Model::from_bytes(&file, exec)?;
        let mut program = model.schedule.program.clone();
        ensure!(!model.is_quantized(), Input, "the model is quantized already");
        let has_gemms = program.live().any(|(_, step)| matches!(step.role, Role::Gemm(_)));
        ensure!(has_gemms, Input, "the model has no convolution or linear layer to quantize");
        program.is_unbounded = true;
        let schedule = Schedule::new(program);
        let workspace = Workspace::default();
        Ok(Self { file, model, schedule, ranges: HashMap::new(), rows: 0, workspace })
    }

    /// The model as it was given.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Runs the model on what [`Model::run`] takes.
    ///
    /// # Errors
    /// As for [`Model::run`].
    pub fn observe<T: Element>(
        &mut self,
        features: Rows<'_, f32>,
        coordinates: Rows<'_, T>,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.model.check_input(features, coordinates.rows(), coordinates.width())?;
        self.run(Points::converted(coordinates, exec)?, features.data(), progress, exec)
    }

    /// Runs the model on a cloud in its own unit, in one piece.
    ///
    /// # Errors
    /// If it has no task, and as for [`Segmenter::label`](crate::Segmenter::label).
    pub fn observe_cloud(
        &mut self,
        cloud: Cloud<'_>,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let task = self.model.required_task()?;
        let grid = VoxelGrid::new(cloud.positions, task.voxel_size)?;
        let mut rows = cloud.visible(None, exec)?;
        let features = cloud.features(&task.features, &rows, &mut |_| progress(0.0), exec)?;
        let features = Rows::new(&features, cloud.positions.len(), task.features.len())?;
        rows.retain(|&row| features.row(row as usize).iter().all(|value| value.is_finite()));
        let points = Points::build(rows.len(), 4, exec, |at, point| {
            point[1..].copy_from_slice(&grid.place(cloud.positions[rows[at] as usize]));
        })?;
        self.run(points, &take(features, &rows, exec)?, progress, exec)
    }

    fn run(
        &mut self,
        points: Points,
        features: &[f32],
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.rows += points.rows().rows();
        let mut watch = |id, rows: Rows<'_, f32>| self.ranges.entry(id).or_default().add(rows);
        let input = Input { points, features, core: Core::default(), watch: Some(&mut watch) };
        let network = Network { schedule: &self.schedule, weights: &self.model.weights };
        network.run(input, &mut self.workspace, progress, exec).map(drop)
    }

    fn check_coverage(&self) -> Result<()> {
        let Some(task) = self.model.task() else { return Ok(()) };
        let mut steps = self.schedule.program.live();
        let input = steps.find(|(_, step)| matches!(step.needs, Needs::Input));
        let (Some(training), Some((input, _))) = (&task.training, input) else { return Ok(()) };
        // Such a model's ranges span every terrain, which no one survey shows. Running it still
        // refuses heavy clipping.
        if self.model.terrain().is_some() {
            return Ok(());
        }
        let seen = self.ranges[&input].greatest();
        for ((feature, [low, high]), seen) in task.features.iter().zip(&training.ranges).zip(seen) {
            let trained = low.abs().max(high.abs());
            // A survey may lack an attribute altogether.
            let is_absent = seen == 0.0 && feature.attribute().is_some();
            ensure!(
                is_absent || seen >= LEAST_COVERAGE * trained,
                Input,
                "the feature '{feature}' reached {trained:.3} in training, but only {seen:.3} in \
                 these inputs, and int8 would clip the rest: calibrate on data like the training data"
            );
        }
        Ok(())
    }

    /// The contents of the quantized model's file.
    ///
    /// # Errors
    /// If no row was observed, a feature showed only a small part of its range in training, or
    /// memory runs out.
    pub fn finish(&self) -> Result<Vec<u8>> {
        ensure!(self.rows > 0, Input, "there is no point with finite features to calibrate on");
        self.check_coverage()?;
        let mut contents = format::read(&mut &self.file[..], self.file.len() as u64)?;
        let (mut program, mut matrices) = lower(&contents.graph, &contents.tensors)?;
        fuse(&mut program, &mut matrices);
        let limits = |id: Id| self.ranges.get(&id).map_or_else(Vec::new, Ranges::limits);
        let (graph, mut tensors) = rewrite::in_int8(&contents, &program, &matrices, &limits)?;
        // The terrain network sees few points, so it stays as it is.
        if let Some(name) = contents.task.and_then(|task| task.terrain) {
            tensors.extend(contents.tensors.remove_entry(&name));
        }
        encode(&graph, contents.task_text.as_deref(), &tensors)
    }
}
