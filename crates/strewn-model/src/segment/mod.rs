//! Labels the points of a cloud, tile by tile if it is large.

mod footprint;
mod reach;
mod tiling;

use footprint::Counts;
use strewn::exec::Executor;
use strewn::{Rows, memory};
pub(crate) use tiling::{Core, Margin, Tile, Tiling, cells_of, rows_where};

use crate::error::{Error, Result, ensure};
use crate::features::{self, Cloud, VoxelGrid, is_finite};
use crate::program::{Derive, POINTS, Schedule, Work};
use crate::runtime::{Input, Network, Points, take};
use crate::{Model, Task, Workspace};

/// The memory that automatic tiles aim to keep the network in.
const BUDGET_BYTES: f64 = (512u32 << 20) as f64;

/// How a cloud is cut up. The labels are the same whichever is chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum Tiles {
    /// Tiles as large as keep the network in about 0.5 GB, if it can be tiled. They stop
    /// shrinking at about the size of their overlap, so a very dense cloud takes more.
    #[default]
    Automatic,
    /// Tiles with this side in the cloud's units, rounded up to the network's coarsest stride, and
    /// with the overlap around that.
    Size(f64),
    /// One run on all points.
    Whole,
}

/// Labels point clouds with a model that has a [`Task`].
#[derive(Debug)]
pub struct Segmenter<'a> {
    model: &'a Model,
    task: &'a Task,
    /// The class of every point.
    whole: Schedule,
    tiled: Option<Tiled>,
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
        let task = model.task().ok_or_else(|| {
            let advice = "export it with voxel_size, features and classes";
            Error::Input(format!("the model does not say how to label a point cloud: {advice}"))
        })?;
        let mut program = model.schedule.program.clone();
        program.choose_classes();
        program.sort_voxels();
        let global =
            program.live().find(|(_, s)| matches!(s.work, Work::Sites(Derive::Batches, _)));
        let tiled = match (tiles, global) {
            (Tiles::Size(_), Some((_, step))) => {
                return Err(Error::Input(format!(
                    "the model cannot be run in tiles: with the global pooling or instance norm \
                     of layer {:?}, every label depends on the whole cloud",
                    step.layer
                )));
            }
            (Tiles::Whole, _) | (_, Some(_)) => None,
            (_, None) => {
                let (margins, mut unit) = (reach::margins(&program), reach::alignment(&program));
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
        let (whole, workspace) = (Schedule::new(program), Workspace::default());
        Ok(Self { model, task, whole, tiled, workspace })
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

    /// Each point's class, as its place in the task's classes. A point whose position or features
    /// are not finite has none, and the network does not see it.
    ///
    /// `progress` is called now and then with the share of the work that is done.
    ///
    /// # Errors
    /// If the cloud lacks a feature, spans more than 2³⁰ voxels, or memory runs out.
    pub fn label(
        &mut self,
        cloud: Cloud<'_>,
        progress: &mut dyn FnMut(f64),
        exec: &dyn Executor,
    ) -> Result<Vec<Option<u16>>> {
        let Self { model, task, whole, tiled, workspace } = self;
        let (positions, count) = (cloud.positions, cloud.positions.len());
        let grid = VoxelGrid::new(positions, task.voxel_size)?;
        let features = features::compute(&task.features, cloud, exec)?;
        let features = Rows::new(&features, count, model.channels())?;
        let is_usable =
            |row| is_finite(&positions[row]) && features.row(row).iter().all(|v| v.is_finite());
        let rows = rows_where(count, is_usable)?;
        let cells = cells_of(positions, |position| grid.place(position), exec)?;
        let mut labels = Vec::new();
        memory::reserve(&mut labels, count)?;
        labels.resize(count, None);

        let (total, mut done) = (rows.len(), 0);
        let mut visit = |tile: &Tile| {
            let cropped = tiled.as_ref().filter(|_| tile.own < tile.rows.len());
            let schedule = cropped.map_or(&*whole, |tiled| &tiled.schedule);
            let points = Points::build(tile.rows.len(), 4, exec, |at, point| {
                point[1..].copy_from_slice(&grid.place(positions[tile.rows[at] as usize]));
            })?;
            let input =
                Input { points, features: &take(features, &tile.rows, exec)?, core: tile.core };
            let mut report =
                |share| progress((done as f64 + share * tile.own as f64) / total as f64);
            let network = Network { schedule, weights: &model.weights };
            let output = network.run(input, workspace, &mut report, exec)?.remove(0);
            for (at, &class) in output.features().data().iter().enumerate() {
                let row = tile.rows[output.kept.as_ref().map_or(at, |kept| kept[at] as usize)];
                if tile.core.holds(cells[row as usize]) {
                    labels[row as usize] = Some(class as u16);
                }
            }
            done += tile.own;
            Ok(())
        };
        let uncut =
            Tiling { cells: &cells, margin: Margin::default(), unit: [1; 3], smallest: [0; 3] };
        match tiled.as_ref() {
            None => uncut.visit(rows, &|_| true, &mut visit)?,
            Some(tiled) => {
                let tiling = tiled.tiling(&cells);
                tiling.visit(rows, &|tile| tiled.fits(tile, &tiling), &mut visit)?;
            }
        }
        Ok(labels)
    }
}

impl Tiled {
    fn tiling<'a>(&self, cells: &'a [[i32; 3]]) -> Tiling<'a> {
        // Cutting a core that is no wider than its overlap costs much time and saves little memory.
        let reach = self.margin.reach();
        let smallest = if self.is_automatic { [reach; 3] } else { [0, 0, 4 * reach] };
        Tiling { cells, margin: self.margin, unit: self.unit, smallest }
    }

    fn fits(&self, tile: &Tile, tiling: &Tiling<'_>) -> bool {
        let (points, own) = (tile.rows.len(), tile.own as f64 / tile.rows.len() as f64);
        let fits = |voxels| {
            footprint::peak_bytes(&self.schedule, Counts { points, voxels, own }) <= BUDGET_BYTES
        };
        self.is_automatic
            && (fits(points) || fits(tiling.occupied(tile, footprint::finest(&self.schedule))))
    }
}
