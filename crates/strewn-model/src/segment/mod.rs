//! Labels the points of a cloud, tile by tile if it is large.

mod footprint;
mod reach;

use footprint::Counts;
use strewn::exec::Executor;
use strewn::{Rows, memory};

use crate::error::{Error, Result, ensure};
use crate::features::{self, Cloud, Feature, VoxelGrid};
use crate::format::Task;
use crate::model::Model;
use crate::program::{POINTS, Schedule};
use crate::progress::Progress;
use crate::runtime::{Input, Network, Workspace};
use crate::sites::{Points, take};
use crate::tiling::{Margin, Tile, Tiling, cells_of, kept, map_runs};

/// The memory that automatic tiles aim to keep the network in.
const BUDGET_BYTES: f64 = (400u32 << 20) as f64;
/// Halving a tile that is this many times as wide as its buffer adds less work than the fresh pages
/// of a larger one would, so such tiles get less.
const WIDE: i64 = 24;
const WIDE_BUDGET_BYTES: f64 = (32u32 << 20) as f64;

/// How a cloud is cut up. The labels are the same whichever is chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum Tiles {
    /// Tiles as large as keep the network in about 0.4 GB, if it can be tiled. They stop
    /// shrinking at about the size of their overlap, so a very dense cloud takes more.
    #[default]
    Automatic,
    /// Tiles with this side in the cloud's units, rounded up to the network's coarsest stride, and
    /// with the overlap around that.
    Size(f64),
    /// One run on all points.
    Whole,
}

/// What [`Segmenter::label`] is asked for. A mask has one value for each point.
#[derive(Debug, Clone, Copy, Default)]
pub struct Request<'a> {
    /// The points that neither the features nor the network see, and that get no label.
    pub hidden: Option<&'a [bool]>,
    /// The points to label, unless all are. The others are only their context, and the work is
    /// least if the wanted ones fill a box.
    pub wanted: Option<&'a [bool]>,
    /// Whether to give [`Labels::confidences`].
    pub confidence: bool,
}

/// What [`Segmenter::label`] found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Labels {
    /// Each point's class, as its place in the task's classes.
    pub classes: Vec<Option<u16>>,
    /// The softmax of each point's scores at its class, or NaN if it has none.
    pub confidences: Option<Vec<f32>>,
    /// For each feature, how many of the wanted points lie outside its range in training by more
    /// than that range's width. Zeros if the task has no [`Training`](crate::Training).
    pub unusual: Vec<usize>,
}

/// Labels point clouds with a model that has a [`Task`].
#[derive(Debug)]
pub struct Segmenter<'a> {
    model: &'a Model,
    task: &'a Task,
    /// The class of every point.
    whole: Schedule,
    tiled: Option<Tiled>,
    /// The voxels after which all of the network's grids repeat.
    period: [i64; 3],
    workspace: Workspace,
}

#[derive(Debug)]
struct Tiled {
    /// The classes of the points of a core.
    schedule: Schedule,
    margin: Margin,
    unit: [i64; 3],
    is_automatic: bool,
}

impl<'a> Segmenter<'a> {
    /// Prepares `model` for any number of clouds.
    ///
    /// # Errors
    /// If the model has no task, or tiles of a size are asked for and the size is not positive, or
    /// the network has global pooling or instance norm.
    pub fn new(model: &'a Model, tiles: Tiles) -> Result<Self> {
        let task = model.required_task()?;
        let mut program = model.schedule.program.clone();
        program.choose_classes();
        program.sort_voxels();
        (program.fixed_order, program.is_unbounded) = (true, true);
        let period = reach::alignment(&program);
        let tiled = match (tiles, reach::global(&program)) {
            (Tiles::Size(_), Some(step)) => {
                return Err(Error::Input(format!(
                    "the model cannot be run in tiles: with the global pooling, instance norm or \
                     rescaling of layer {:?}, every label depends on the whole cloud",
                    step.layer
                )));
            }
            (Tiles::Whole, _) | (_, Some(_)) => None,
            (_, None) => {
                let margins = reach::margins(&program);
                let mut unit = period;
                if let Tiles::Size(size) = tiles {
                    ensure!(size > 0.0, Input, "the tile size is {size}, but must be positive");
                    let voxels = (size / task.voxel_size).clamp(1.0, f64::from(i32::MAX));
                    unit = unit.map(|unit| (voxels / unit as f64).ceil() as i64 * unit);
                }
                let schedule = Schedule::new(reach::cropped(&program, &margins));
                // A core's own points are in its tile even if every kernel looks aside.
                let margin = margins[POINTS].union(Margin::default());
                Some(Tiled { schedule, margin, unit, is_automatic: tiles == Tiles::Automatic })
            }
        };
        let whole = Schedule::new(program);
        Ok(Self { model, task, whole, tiled, period, workspace: Workspace::default() })
    }

    /// The model's task.
    pub fn task(&self) -> &'a Task {
        self.task
    }

    /// How far a tile reaches beyond its core, in the cloud's units: the network's receptive field.
    /// `None` if clouds are not tiled.
    pub fn overlap(&self) -> Option<f64> {
        self.tiled.as_ref().map(|tiled| tiled.margin.reach() as f64 * self.task.voxel_size)
    }

    /// How far along x and along y a label looks, through the network and its features, in the
    /// cloud's units. `None` if clouds are not tiled.
    ///
    /// If a piece of a cloud holds all points that are this near its wanted ones, in the same
    /// order, [`Segmenter::label`] gives them the bits that it gives them in the whole cloud.
    pub fn context(&self) -> Option<f64> {
        let margin = self.tiled.as_ref()?.margin.0;
        // A margin starts at a core's edge, up to a period away. One more voxel covers rounding.
        let voxels = |axis: usize| (-margin[axis][0]).max(margin[axis][1]) + self.period[axis] + 1;
        let features = self.task.features.iter().map(Feature::reach).fold(0.0, f64::max);
        Some(voxels(0).max(voxels(1)) as f64 * self.task.voxel_size + features)
    }

    /// The side of the network's coarsest cells along x and y, in the cloud's units. It works on
    /// whole cells, so a box of wanted points wastes none if its edges are multiples of these.
    pub fn alignment(&self) -> [f64; 2] {
        [0, 1].map(|axis| self.period[axis] as f64 * self.task.voxel_size)
    }

    /// Each point's class, as its place in the task's classes. A point whose position or features
    /// are not finite has none, and the network does not see it. Nor has a point with a score that
    /// is NaN, or whose highest score is an infinity that two classes share.
    ///
    /// # Errors
    /// If the cloud lacks a feature or spans more than 2³⁰ voxels, a mask has another length than
    /// the cloud, memory runs out, or `progress` stops the work.
    pub fn label(
        &mut self,
        cloud: Cloud<'_>,
        request: Request<'_>,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<Labels> {
        let features = &self.task.features;
        let values =
            features::compute(features, cloud, request.hidden, &mut |_| progress(0.0), exec);
        let values = values.or_else(|error| {
            // If a far stray is the cause, the grid's error says where it lies.
            let visible = cloud.visible(request.hidden, exec)?;
            VoxelGrid::aligned(cloud.positions, &visible, self.task.voxel_size, self.period, exec)?;
            Err(error)
        })?;
        let values = Rows::new(&values, cloud.positions.len(), features.len())?;
        self.label_rows(cloud.positions, values, request, progress, exec)
    }

    /// Labels points whose features are known, with a row of them for each.
    ///
    /// # Errors
    /// As for [`Segmenter::label`], and if the features have another shape than the model takes.
    pub fn label_rows(
        &mut self,
        positions: &[[f64; 3]],
        features: Rows<'_, f32>,
        Request { hidden, wanted, confidence }: Request<'_>,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<Labels> {
        let Self { model, task, whole, tiled, period, workspace } = self;
        let cloud = Cloud { positions, columns: &[] };
        let count = positions.len();
        model.check_input(features, count, 4)?;
        cloud.check_mask("wanted", wanted)?;
        let visible = cloud.visible(hidden, exec)?;
        let grid = VoxelGrid::aligned(positions, &visible, task.voxel_size, *period, exec)?;
        let rows = kept(&visible, exec, |row| {
            features.row(row as usize).iter().fold(true, |all, value| all & value.is_finite())
        })?;
        drop(visible);
        let cells = cells_of(positions, |position| grid.place(position), exec)?;
        let runs = map_runs(&rows, exec, |rows| {
            let own = rows.iter().filter(|&&row| wanted.is_none_or(|mask| mask[row as usize]));
            (own.clone().count(), unusual(task, own.map(|&row| features.row(row as usize))))
        });
        let total: usize = runs.iter().map(|run| run.0).sum();
        let sum = |feature: usize| runs.iter().map(|run| run.1[feature]).sum();
        let mut labels = Labels {
            unusual: (0..task.features.len()).map(sum).collect(),
            classes: filled(count, None)?,
            confidences: confidence.then(|| filled(count, f32::NAN)).transpose()?,
        };

        let uncut = Tiling {
            cells: &cells,
            wanted,
            margin: Margin::EVERYWHERE,
            unit: [1; 3],
            smallest: [0; 3],
            exec,
        };
        let tiling = tiled.as_ref().map_or(uncut, |tiled| tiled.tiling(&cells, wanted, exec));
        let even = (task.classes.len() as f32).recip();
        let mut done = 0;
        let fits = |tile: &Tile| tiled.as_ref().is_none_or(|tiled| tiled.fits(tile, &tiling));
        tiling.visit(rows, &fits, &mut |tile| {
            let cropped = tiled.as_ref().filter(|_| tile.own < tile.rows.len());
            let schedule = cropped.map_or(&*whole, |tiled| &tiled.schedule);
            let points = Points::build(tile.rows.len(), 4, exec, |at, point| {
                point[1..].copy_from_slice(&grid.place(positions[tile.rows[at] as usize]));
            })?;
            let input = Input {
                points,
                features: &take(features, &tile.rows, exec)?,
                core: tile.core,
                watch: None,
            };
            let mut report =
                |share| progress((done as f64 + share * tile.own as f64) / total as f64);
            let network = Network { schedule, weights: &model.weights };
            let output = network.run(input, workspace, &mut report, exec)?.remove(0);
            for (at, &[class, share]) in output.features().data().as_chunks().0.iter().enumerate() {
                let row = tile.rows[output.kept.as_ref().map_or(at, |kept| kept[at] as usize)];
                if tiling.answers(tile.core, row) && !class.is_nan() {
                    labels.classes[row as usize] = Some(class as u16);
                    if let Some(confidences) = &mut labels.confidences {
                        // A point that found no voxel has scores of zero, and a share of zero.
                        confidences[row as usize] = share.max(even);
                    }
                }
            }
            done += tile.own;
            Ok(())
        })?;
        Ok(labels)
    }
}

fn unusual<'a>(task: &Task, rows: impl Iterator<Item = &'a [f32]>) -> Vec<usize> {
    let mut counts = vec![0; task.features.len()];
    let Some(training) = &task.training else { return counts };
    let lows = Vec::from_iter(training.ranges.iter().map(|[low, high]| (2.0 * low - high) as f32));
    let highs = Vec::from_iter(training.ranges.iter().map(|[low, high]| (2.0 * high - low) as f32));
    for row in rows {
        for ((count, value), (low, high)) in counts.iter_mut().zip(row).zip(lows.iter().zip(&highs))
        {
            *count += usize::from(!((low <= value) & (value <= high)));
        }
    }
    counts
}

fn filled<T: Clone>(count: usize, value: T) -> Result<Vec<T>> {
    let mut values = Vec::new();
    memory::reserve(&mut values, count)?;
    values.resize(count, value);
    Ok(values)
}

impl Tiled {
    fn tiling<'a>(
        &self,
        cells: &'a [[i32; 3]],
        wanted: Option<&'a [bool]>,
        exec: &'a dyn Executor,
    ) -> Tiling<'a> {
        // Cutting a core that is no wider than its overlap costs much time and saves little memory.
        let reach = self.margin.reach();
        let smallest = if self.is_automatic { [reach; 3] } else { [0, 0, 4 * reach] };
        Tiling { cells, wanted, margin: self.margin, unit: self.unit, smallest, exec }
    }

    fn fits(&self, tile: &Tile, tiling: &Tiling<'_>) -> bool {
        let points = tile.rows.len();
        let own = tile.own as f64 / points as f64;
        let is_wide = tile.core.width() > WIDE * self.margin.reach();
        let budget = if is_wide { WIDE_BUDGET_BYTES } else { BUDGET_BYTES };
        let fits = |voxels| {
            footprint::peak_bytes(&self.schedule, Counts { points, voxels, own }) <= budget
        };
        self.is_automatic
            && (fits(points) || fits(tiling.occupied(tile, footprint::finest(&self.schedule))))
    }
}
