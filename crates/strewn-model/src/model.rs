//! A network that is ready to run.

use std::io::Read;
use std::path::Path;

use strewn::conv::Int16Weights;
use strewn::exec::Executor;
use strewn::{Element, Rows};

use crate::error::{Error, Result, ensure};
use crate::format::{self, Contents, Dense, Task};
use crate::ops::{Matrices, Packed, Role};
use crate::program::{Schedule, fuse, lower};
use crate::progress::Progress;
use crate::ready::open;
use crate::runtime::{Input, Network, Output, Workspace};
use crate::sites::Points;
use crate::tiling::Core;

/// A saved network, checked and with its weights packed. Threads may share one.
#[derive(Debug)]
pub struct Model {
    pub(crate) schedule: Schedule,
    pub(crate) weights: Vec<Packed>,
    channels: usize,
    output_names: Vec<String>,
    /// For each output, the grid that it is laid out on, if any.
    grids: Vec<Option<Dense>>,
    extent: Option<Vec<usize>>,
    task: Option<Task>,
    terrain: Option<Box<Self>>,
    version: u64,
    checksum: String,
}

impl Model {
    /// Opens a file that `strewn.export` wrote, or the ready model by its name, [`AIRBORNE`](crate::AIRBORNE).
    ///
    /// # Errors
    /// If the file cannot be read, is not a model, is damaged, or is of a later format version.
    pub fn open(path: impl AsRef<Path>, exec: &dyn Executor) -> Result<Self> {
        let (mut source, len) = open(path.as_ref())?;
        Self::read(&mut source, len, exec)
    }

    /// As [`Model::open`], from the contents of a file.
    ///
    /// # Errors
    /// As for [`Model::open`].
    pub fn from_bytes(bytes: &[u8], exec: &dyn Executor) -> Result<Self> {
        Self::read(&mut &*bytes, bytes.len() as u64, exec)
    }

    fn read(source: &mut dyn Read, len: u64, exec: &dyn Executor) -> Result<Self> {
        Self::new(format::read(source, len)?, exec)
    }

    fn new(contents: Contents, exec: &dyn Executor) -> Result<Self> {
        let terrain =
            contents.terrain()?.map(|bytes| Self::read_terrain(bytes, exec)).transpose()?;
        let Contents { version, graph, task, tensors, checksum, .. } = contents;
        let (mut program, mut matrices) = lower(&graph, &tensors)?;
        drop(tensors);
        if let Some(task) = &task {
            task.check(
                graph.dimension,
                graph.channels,
                program.steps[program.outputs[0]].channels(),
            )?;
        }
        fuse(&mut program, &mut matrices);
        program.sort_voxels();
        let weights = matrices.into_iter().map(|each| Matrices::pack(each, exec));
        let (output_names, grids) =
            graph.outputs.into_iter().map(|each| (each.name, each.dense)).unzip();
        let mut model = Self {
            schedule: Schedule::new(program),
            weights: weights.collect::<Result<_>>()?,
            channels: graph.channels,
            output_names,
            grids,
            extent: graph.extent,
            task,
            terrain,
            version,
            checksum,
        };
        model.allow_int16(model.terrain.is_some(), exec)?;
        Ok(model)
    }

    fn read_terrain(mut bytes: &[u8], exec: &dyn Executor) -> Result<Box<Self>> {
        let len = bytes.len() as u64;
        let contents = format::read(&mut bytes, len)?;
        ensure!(contents.terrain()?.is_none(), Format, "the terrain network has one of its own");
        Self::new(contents, exec).map(Box::new)
    }

    /// The coarse network that finds the terrain, if this one reads heights above that.
    pub fn terrain(&self) -> Option<&Self> {
        self.terrain.as_deref()
    }

    /// The format version of its file.
    pub fn format_version(&self) -> u64 {
        self.version
    }

    /// The checksum of its graph, task and weights, which tells it from other models.
    pub fn checksum(&self) -> &str {
        &self.checksum
    }

    /// The number of spatial axes.
    pub fn dimension(&self) -> usize {
        self.schedule.program.dimension
    }

    /// The number of input channels.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The name of each output, in order.
    pub fn output_names(&self) -> &[String] {
        &self.output_names
    }

    /// How the model labels a point cloud, if it was exported with that.
    pub fn task(&self) -> Option<&Task> {
        self.task.as_ref()
    }

    pub(crate) fn required_task(&self) -> Result<&Task> {
        self.task().ok_or_else(|| {
            let advice = "export it with voxel_size, features and classes";
            Error::Input(format!("the model does not say how to label a point cloud: {advice}"))
        })
    }

    /// Whether it multiplies in int8, as one from [`Calibration`](crate::Calibration) does.
    pub fn is_quantized(&self) -> bool {
        self.schedule.program.steps.iter().any(|step| matches!(step.role, Role::Int8Gemm))
    }

    /// Sets whether wide layers multiply in int16, which is faster and errs by about 10⁻⁴. Results
    /// still have the same bits in tiles and at any thread count. When a model is opened, they do
    /// only if it has a [terrain network](Self::terrain).
    ///
    /// # Errors
    /// If memory runs out.
    pub fn allow_int16(&mut self, is_allowed: bool, exec: &dyn Executor) -> Result<()> {
        for layer in &mut self.weights {
            let converted = is_allowed.then(|| Int16Weights::from_packed(&layer.weights, exec));
            layer.int16 = converted.transpose()?.flatten();
        }
        self.terrain.as_mut().map_or(Ok(()), |terrain| terrain.allow_int16(is_allowed, exec))
    }

    /// Runs the network. Each row of `coordinates` is a batch number and a position in voxels, in
    /// any number type. Rows in one voxel are merged as they were when the model was exported.
    ///
    /// # Errors
    /// If the shapes do not suit the model, a coordinate is not finite or its voxel overflows
    /// `i32`, memory runs out, or `progress` stops the run between two layers.
    pub fn run<T: Element>(
        &self,
        features: Rows<'_, f32>,
        coordinates: Rows<'_, T>,
        workspace: &mut Workspace,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<Vec<Output>> {
        self.check_input(features, coordinates.rows(), coordinates.width())?;
        let points = Points::converted(coordinates, exec)?;
        self.check_extent(points.rows())?;
        let numbers = points.rows().data().iter().step_by(coordinates.width());
        let batches = numbers.fold(0.0, |most: f64, batch| most.max(batch + 1.5)) as usize;
        let input = Input { points, features: features.data(), core: Core::default(), watch: None };
        let network = Network { schedule: &self.schedule, weights: &self.weights };
        let outputs = network.run(input, workspace, progress, exec)?;
        let program = &self.schedule.program;
        let laid_out = outputs.into_iter().zip(&self.grids).zip(&program.outputs).map(
            |((output, grid), &id)| {
                let Some(grid) = grid else { return Ok(output) };
                Ok(output.into_dense(grid, batches, &program.steps[id].stride, exec)?)
            },
        );
        laid_out.collect()
    }

    /// The network makes no sites outside its grid, so it would drop such rows in silence.
    fn check_extent(&self, points: Rows<'_, f64>) -> Result<()> {
        let Some(extent) = &self.extent else { return Ok(()) };
        for (row, point) in points.data().chunks_exact(points.width()).enumerate() {
            ensure!(
                point[1..].iter().zip(extent).all(|(at, &side)| (0.0..side as f64).contains(at)),
                Input,
                "coordinates[{row}] is {point:?}, but the model was exported for a grid of {extent:?}"
            );
        }
        Ok(())
    }

    pub(crate) fn check_input(
        &self,
        features: Rows<'_, f32>,
        rows: usize,
        columns: usize,
    ) -> Result<()> {
        let axes = self.dimension();
        let channels = self.channels;
        ensure!(
            features.width() == channels,
            Input,
            "the features have {} channels, but the model takes {channels}",
            features.width()
        );
        ensure!(
            columns == axes + 1,
            Input,
            "the coordinates have {columns} columns, but need {}: the batch and {axes} axes",
            axes + 1
        );
        ensure!(
            features.rows() == rows,
            Input,
            "the features have {} rows, but the coordinates {rows}",
            features.rows()
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use strewn::exec::Serial;

    use super::Model;

    #[test]
    fn a_residual_block_is_two_gemms() {
        let fixture = include_bytes!("../tests/fixtures/version-1.safetensors");
        let program = Model::from_bytes(fixture, &Serial).unwrap().schedule.program;
        let block = program.live().filter(|(_, step)| step.layer.starts_with("block"));
        let found: Vec<_> = block.map(|(_, step)| (step.relu, step.inputs.len())).collect();
        assert_eq!(found, [(true, 1), (true, 2)]);
    }
}
