//! Calibrates a model for eight bits on pieces of some files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use strewn::exec::Executor;
use strewn_io::{check_writable, is_same_file, write_atomically};
use strewn_model::features::Cloud;
use strewn_model::{Calibration, Model, Request, Segmenter, Tiles, read_model};

use crate::error::{Error, Result, ensure};
use crate::inputs::{InputOptions, Options, Source};
use crate::observer::{Observer, Phase};
use crate::pipeline::Pipeline;
use crate::points::{Area, Points, collect};
use crate::stages::Squares;
use crate::tiles::{Grid, Scratch, Tile};

/// Of more files than this, so many are taken at even steps.
const MOST_FILES: usize = 16;
/// About how many points are calibrated on in all, and in one piece.
const ALL_POINTS: usize = 2_400_000;
const PIECE_POINTS: usize = 150_000;
const BIN_VOXELS: i64 = 16;
const BYTES_IN_MEMORY: usize = 64 << 20;

/// What quantizing did to the labels of the points that it calibrated on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quantized {
    /// Those points.
    pub points: usize,
    /// The ones to which the new model gives another class.
    pub changed: usize,
}

/// Writes to `output` a model that multiplies in eight bits, with ranges that suit these files.
///
/// # Errors
/// If the model cannot label clouds or is quantized already, a file cannot be read, `output` is
/// the model or an input or cannot be written, or the observer stops the work.
pub fn quantize(
    model: &Path,
    files: &[PathBuf],
    output: &Path,
    options: &Options,
    observer: &dyn Observer,
    exec: &dyn Executor,
) -> Result<Quantized> {
    let is_spared =
        !is_same_file(model, output) && !files.iter().any(|file| is_same_file(file, output));
    ensure!(is_spared, "{}: the output would replace an input, which holds more", output.display());
    check_writable(output)?;
    let about_model = |error| Error::from(error).about(model);
    // This refuses a large file that is no model before all of it is read.
    let original = Model::open(model, exec).map_err(about_model)?;
    let mut before = Segmenter::new(&original, Tiles::Automatic).map_err(about_model)?;
    let mut calibration =
        Calibration::new(read_model(model).map_err(about_model)?, exec).map_err(about_model)?;

    let (mut pipeline, task) = Pipeline::of_model(&original, options, false)?;
    let grid = Grid { cell: task.voxel_size, cells: [BIN_VOXELS; 2] };
    let chosen = files.len().min(MOST_FILES);
    let mut pieces = Vec::new();
    for file in (0..chosen).map(|number| number * files.len() / chosen) {
        let tile = read(&files[file], file, &pipeline.input, grid, observer, exec);
        let cut = tile.and_then(|tile| {
            pipeline.begin(&tile)?;
            cut(tile, ALL_POINTS / chosen, original.terrain(), exec)
        });
        for piece in cut.map_err(|error| error.about(&files[file]))? {
            let cloud = Cloud { positions: &piece.positions, columns: &piece.columns() };
            let mut progress = |share| observer.progress(Phase::Labelling, file, share);
            let observed = calibration.observe_cloud(cloud, &mut progress, exec);
            observed.map_err(|error| Error::from(error).about(&files[file]))?;
            pieces.push((file, piece));
        }
    }
    let contents = calibration.finish()?;
    let quantized = Model::from_bytes(&contents, exec).map_err(about_model)?;
    let mut after = Segmenter::new(&quantized, Tiles::Automatic)?;
    let mut outcome = Quantized { points: 0, changed: 0 };
    for (file, piece) in &pieces {
        let cloud = Cloud { positions: &piece.positions, columns: &piece.columns() };
        let [old, new] = [&mut before, &mut after].map(|segmenter| {
            let mut progress = |share| observer.progress(Phase::Labelling, *file, share);
            segmenter.label(cloud, Request::default(), &mut progress, exec)
        });
        outcome.points += piece.positions.len();
        outcome.changed +=
            old?.classes.iter().zip(&new?.classes).filter(|(old, new)| old != new).count();
    }
    write_atomically(output, |file| std::io::Write::write_all(file, &contents))?;
    Ok(outcome)
}

fn read(
    path: &Path,
    file: usize,
    options: &InputOptions,
    grid: Grid,
    observer: &dyn Observer,
    exec: &dyn Executor,
) -> Result<Tile> {
    let mut source = Source::open(path, options, exec)?;
    source.narrow();
    let scratch = Arc::new(Scratch::new(BYTES_IN_MEMORY));
    let mut tile = Tile::new(&source.filter, options, grid, scratch);
    tile.read(&mut source, |_, share| observer.report(Phase::Reading, file, share), exec)?;
    observer.warn_all(path, source.report.warnings());
    Ok(tile)
}

/// A file's visible points, or squares from all over it that share no point, and hold about
/// `budget` of them.
fn cut(
    tile: Tile,
    budget: usize,
    terrain: Option<&Model>,
    exec: &dyn Executor,
) -> Result<Vec<Points>> {
    let bins = Vec::from_iter(tile.bins.bins());
    let side = tile.bins.grid.sides()[0];
    let mut file = Squares::new(tile);
    let total: usize = bins.iter().map(|bin| bin.1).sum();
    if total <= 2 * PIECE_POINTS.min(budget) {
        return Ok(vec![file.within(
            &[[f64::NEG_INFINITY; 2], [f64::INFINITY; 2]],
            |_| true,
            terrain,
            exec,
        )?]);
    }
    let count = budget.min(total).div_ceil(PIECE_POINTS);
    let mut taken = HashSet::new();
    let mut pieces = Vec::new();
    for number in 0..count {
        // Steps of the golden ratio do not fall in with the columns of bins.
        let centre =
            bins[((0.5 + number as f64 * 0.618_034).fract() * bins.len() as f64) as usize].0;
        let ring = |bin: [i64; 2]| bin[0].abs_diff(centre[0]).max(bin[1].abs_diff(centre[1]));
        let mut rings = Vec::from_iter(bins.iter().map(|bin| (ring(bin.0), bin.1)));
        rings.sort_unstable();
        let mut held = 0;
        let fitting = rings.iter().take_while(|ring| {
            held += ring.1;
            held <= PIECE_POINTS
        });
        let reach = fitting.last().map_or(0.0, |ring| ring.0 as f64);
        let area: Area =
            [-reach, reach + 1.0].map(|edge| centre.map(|at| (at as f64 + edge) * side));
        let is_free = |bin| ring(bin) as f64 <= reach && !taken.contains(&bin);
        let piece = file.within(&area, is_free, terrain, exec)?;
        taken.extend(bins.iter().map(|bin| bin.0).filter(|&bin| ring(bin) as f64 <= reach));
        if !piece.positions.is_empty() {
            pieces.push(cropped(piece)?);
        }
    }
    Ok(pieces)
}

/// One bin of a dense scan may hold many times a piece's points. This keeps those around one.
fn cropped(mut piece: Points) -> Result<Points> {
    const MOST: usize = 2 * PIECE_POINTS;
    if piece.positions.len() <= MOST {
        return Ok(piece);
    }
    let centre = piece.positions[piece.positions.len() / 2];
    let distance = |&row: &usize| {
        let [x, y, _] = piece.positions[row];
        (x - centre[0]).abs().max((y - centre[1]).abs())
    };
    let mut rows = collect(0..piece.positions.len())?;
    rows.select_nth_unstable_by(MOST, |a, b| distance(a).total_cmp(&distance(b)).then(a.cmp(b)));
    let mut is_kept = collect(std::iter::repeat_n(false, rows.len()))?;
    rows[..MOST].iter().for_each(|&row| is_kept[row] = true);
    piece.retain(&is_kept);
    Ok(piece)
}
