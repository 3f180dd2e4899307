//! Rasters of the terrain, the surface and the canopy, from classified files.

use std::collections::HashMap;
use std::path::{Path, PathBuf, is_separator};
use std::str::FromStr;

use strewn::exec::Executor;
use strewn_io::{CoordinateSystem, RasterGrid, write_geotiff};

use super::cells::Cells;
use super::files::{Files, GAP, GROUND, Scale, Selection};
use crate::error::{Error, Result, at, ensure};
use crate::inputs::{Inputs, Options};
use crate::observer::{Observer, Phase};

/// No raster has more cells.
const MOST_CELLS: usize = 20_000_000_000;
/// Nor more than this many, unless it has a point for every hundred.
const FREE_CELLS: usize = 100_000_000;
const CELLS_FOR_A_POINT: usize = 100;
/// Cells are worked out in pieces that need no more files than this, where they can be.
const FILES_OF_A_PIECE: usize = 12;

/// What a raster's cells hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RasterKind {
    /// The terrain: linear between the ground points.
    #[default]
    Dtm,
    /// The surface: each cell's highest point, and linear between those where a cell has none.
    Dsm,
    /// The canopy: the surface's height above the terrain.
    Chm,
}

impl FromStr for RasterKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "dtm" => Ok(Self::Dtm),
            "dsm" => Ok(Self::Dsm),
            "chm" => Ok(Self::Chm),
            _ => Err(Error::Input(format!("the kind {name:?} is not dtm, dsm or chm"))),
        }
    }
}

/// What rasters to write.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RasterOptions {
    /// A `.tif` file for all inputs, or a folder with one for each.
    pub output: PathBuf,
    /// The side of a cell, in the inputs' unit.
    pub cell: f64,
    /// What the cells hold.
    pub kind: RasterKind,
    /// The widest hole in the points that is spanned, in the inputs' unit, unless it is 150 m.
    pub gap: Option<f64>,
    /// The classes of the ground, unless they are 2 and 8.
    pub ground: Option<Vec<u16>>,
    /// The attribute that holds the classes, unless it is `classification`.
    pub attribute: Option<String>,
    /// For a cluster's task: the output is the raster of the input with this number alone.
    pub part: Option<usize>,
}

/// Rasters that have been checked as far as can be without reading points.
pub struct Rasters<'a> {
    /// One for all inputs, or one for each.
    pub outputs: Vec<PathBuf>,
    /// Whether there is one for each input.
    pub is_tiled: bool,
    files: Files<'a>,
    options: &'a RasterOptions,
    system: Option<CoordinateSystem>,
    scale: Scale,
}

impl<'a> Rasters<'a> {
    /// Reads the inputs' headers.
    ///
    /// # Errors
    /// If one cannot be read, they mix coordinate systems, or a raster would be too large.
    pub fn new(
        inputs: &Inputs,
        reading: &Options,
        options: &'a RasterOptions,
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        for (name, length) in [("cell", Some(options.cell)), ("gap", options.gap)] {
            let is_length = length.is_none_or(|length| length > 0.0 && length.is_finite());
            ensure!(is_length, "the `{name}` must be a positive number");
        }
        ensure!(options.part < Some(inputs.files.len()), "there is no such part");
        let (outputs, is_tiled) = match options.part {
            Some(_) => (vec![options.output.clone()], false),
            None => destinations(inputs, &options.output)?,
        };
        let ground = options.ground.as_deref().unwrap_or(&GROUND);
        let selection = Selection::of_ground(reading, options.attribute.as_deref(), ground);
        let mut files = Files::open(&inputs.files, &[], selection, observer, exec)?;
        let reference = files.reference()?;
        let scale = reference.scale;
        let mut system = reference.system.clone();
        if let Some(units) = &reading.units {
            // Cells in another unit than the one that the system names would lie elsewhere.
            system =
                system.filter(|own| own.horizontal_unit().metres() == units.horizontal.metres());
        }
        // A file that states no system shares that of the others.
        for header in files.headers.iter_mut().filter(|header| header.system.is_none()) {
            let factor = scale.0[0] / header.scale.0[0];
            header.area = header.area.map(|area| area.map(|corner| corner.map(|at| at * factor)));
            header.scale = scale;
        }
        files.gap = options.gap.map_or(GAP, |gap| gap * scale.0[0]);
        match options.kind {
            RasterKind::Dtm => {}
            RasterKind::Dsm => files.selection.ground.clear(),
            RasterKind::Chm => system = system.map(|own| own.without_vertical_datum()),
        }
        files.selection.top =
            (options.kind != RasterKind::Dtm).then_some(options.cell * scale.0[0]);
        let rasters = Self { outputs, is_tiled, files, options, system, scale };
        let has_points = rasters.files.area_of(0..inputs.files.len()).is_some();
        ensure!(has_points || options.part.is_some(), "the inputs hold no points");
        (0..rasters.outputs.len()).try_for_each(|number| rasters.cells(number).map(drop))?;
        inputs.warn(observer);
        Ok(rasters)
    }

    /// The inputs, in order, that give this input's raster what all of them do.
    pub fn needed_by(&self, file: usize) -> Vec<usize> {
        let cells = self.cells(file).ok().flatten();
        let mut needed =
            Vec::from_iter(cells.iter().flat_map(|cells| self.files.near(cells.area())));
        let reference = self.files.reference().ok().map(|header| &header.path);
        needed.extend(self.files.headers.iter().position(|header| Some(&header.path) == reference));
        needed.push(file);
        needed.sort_unstable();
        needed.dedup();
        needed
    }

    /// An output's cells, unless its input has no points.
    fn cells(&self, number: usize) -> Result<Option<Cells>> {
        let own = self.options.part.or(self.is_tiled.then_some(number));
        let files = own.map_or(0..self.files.headers.len(), |own| own..own + 1);
        let Some(area) = self.files.area_of(files.clone()) else { return Ok(None) };
        let cells = Cells::covering(area, self.options.cell * self.scale.0[0]);
        let points: usize = self.files.headers[files].iter().map(|header| header.count).sum();
        let most = points.saturating_mul(CELLS_FOR_A_POINT).clamp(FREE_CELLS, MOST_CELLS);
        let is_placed =
            [&cells.columns, &cells.rows].iter().all(|range| range.end.unsigned_abs() < 1 << 48);
        ensure!(
            cells.len() <= most && is_placed,
            "{}: it would have {} by {} cells, but the limit for {points} points is {most}: set a \
             larger `cell`{}",
            self.outputs[number].display(),
            cells.width(),
            cells.height(),
            if own.is_some() || self.files.headers.len() == 1 {
                ""
            } else {
                ", or write to a folder"
            }
        );
        Ok(Some(cells))
    }

    /// Writes the outputs, and gives the numbers of those that have cells, with their grids.
    ///
    /// # Errors
    /// If an input cannot be read, no input has ground, or an output cannot be written. The outputs
    /// before that one are whole.
    pub fn write(&mut self, exec: &dyn Executor) -> Result<Vec<(usize, RasterGrid)>> {
        let mut numbers = Vec::from_iter(0..self.outputs.len());
        if self.is_tiled {
            self.files.sort_by_place(&mut numbers);
        }
        let mut written = self.write_each(&numbers, exec);
        if self.files.is_misplaced {
            self.files.measure(exec)?;
            written = self.write_each(&numbers, exec);
        }
        let mut written = written?;
        written.sort_by_key(|own| own.0);
        Ok(written)
    }

    fn write_each(
        &mut self,
        numbers: &[usize],
        exec: &dyn Executor,
    ) -> Result<Vec<(usize, RasterGrid)>> {
        // A task of a cluster sees only some inputs, and a tile of open water has no ground.
        if self.options.part.is_none() {
            self.find_ground(exec)?;
        }
        let mut written = Vec::new();
        for (done, &number) in numbers.iter().enumerate() {
            let path = self.outputs[number].clone();
            let Some(cells) = self.cells(number)? else {
                self.files.observer.warn(
                    &self.files.headers[self.options.part.unwrap_or(number)].path,
                    "it has no points, so it gets no raster",
                );
                continue;
            };
            path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(at(&path))?;
            written.push((number, self.write_one(&path, &cells, done, exec)?));
        }
        Ok(written)
    }

    /// Reads inputs until one has ground, as nearly always the first does.
    ///
    /// # Errors
    /// If none has, and the rasters need it.
    pub fn find_ground(&mut self, exec: &dyn Executor) -> Result<()> {
        let Selection { ground, attribute, .. } = self.files.selection.clone();
        for file in 0..self.files.headers.len() {
            if ground.is_empty() || self.files.has_ground {
                return Ok(());
            }
            self.files.headers[file]
                .area
                .map(|[corner, _]| self.files.load([corner; 2], exec))
                .transpose()?;
        }
        let codes = Vec::from_iter(ground.iter().map(u16::to_string)).join(" or ");
        ensure!(
            self.files.has_ground,
            "the inputs have no ground points, whose '{attribute}' is {codes}: classify them first, \
             or set `ground_class`"
        );
        Ok(())
    }

    fn write_one(
        &mut self,
        path: &Path,
        cells: &Cells,
        turn: usize,
        exec: &dyn Executor,
    ) -> Result<RasterGrid> {
        let cell = self.options.cell;
        let grid = RasterGrid {
            west: cells.columns.start as f64 * cell,
            north: -cells.rows.start as f64 * cell,
            cell,
            width: cells.width(),
            height: cells.height(),
        };
        let system = self.system.clone();
        let shift =
            |range: std::ops::Range<usize>, by: i64| by + range.start as i64..by + range.end as i64;
        let mut done = 0;
        let mut fill = |columns, rows| {
            let columns = shift(columns, cells.columns.start);
            let window = Cells { columns, rows: shift(rows, cells.rows.start), side: cells.side };
            let heights = self.heights(&window, exec)?;
            ensure!(!self.files.is_misplaced, "an input changed while it was read");
            done += window.len();
            self.files.observer.report(Phase::Writing, turn, done as f64 / cells.len() as f64)?;
            Result::<_>::Ok(heights)
        };
        write_geotiff(path, &grid, system.as_ref(), &mut fill, exec)?;
        Ok(grid)
    }

    /// None if no file is near.
    fn heights(&mut self, cells: &Cells, exec: &dyn Executor) -> Result<Option<Vec<f32>>> {
        if self.files.near(cells.area()).next().is_none() {
            return Ok(None);
        }
        let gap = self.files.gap;
        let pieces = cells.split(&|piece| {
            piece.width().max(piece.height()) as f64 * piece.side > 2.0 * gap
                && self.files.near(piece.area()).count() > FILES_OF_A_PIECE
        });
        let unit = self.scale.0[2];
        let mut all = vec![f32::NAN; cells.len()];
        for piece in pieces {
            let near = self.files.load(piece.area(), exec)?;
            let terrain = || {
                piece.interpolate(
                    &Vec::from_iter(near.iter().map(|own| &own.ground)),
                    false,
                    gap,
                    exec,
                )
            };
            let surface = || {
                piece.interpolate(&Vec::from_iter(near.iter().map(|own| &own.top)), true, gap, exec)
            };
            let heights = match self.options.kind {
                RasterKind::Dtm => terrain()?,
                RasterKind::Dsm => surface()?,
                RasterKind::Chm => {
                    let above =
                        surface()?.into_iter().zip(terrain()?).map(|(top, ground)| top - ground);
                    above.map(|height| height.clamp(0.0, f64::MAX).copysign(unit)).collect()
                }
            };
            cells.paste(
                &mut all,
                &piece,
                &Vec::from_iter(heights.iter().map(|z| (z / unit) as f32)),
            );
        }
        Ok(Some(all))
    }
}

/// The outputs, and whether there is one for each input. Those mirror the inputs' folders.
fn destinations(inputs: &Inputs, output: &Path) -> Result<(Vec<PathBuf>, bool)> {
    let is_folder = output.is_dir() || output.to_string_lossy().ends_with(is_separator);
    let ending = output.extension().map(|ending| ending.to_ascii_lowercase());
    if !is_folder && ending.as_ref().is_some_and(|ending| ending == "tif" || ending == "tiff") {
        strewn_io::check_writable(output)?;
        return Ok((vec![output.to_owned()], false));
    }
    ensure!(
        is_folder || (ending.is_none() && !output.exists()),
        "{}: a raster's name must end in .tif, and a new folder's in /",
        output.display()
    );
    let mut taken = HashMap::new();
    let mut paths = Vec::new();
    for (input, name) in inputs.files.iter().zip(&inputs.names) {
        let stem = name.with_extension("");
        let is_copc = stem.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("copc"));
        let path = output.join(if is_copc { &stem } else { name }).with_extension("tif");
        // Some file systems ignore letter case.
        if let Some(other) = taken.insert(path.to_string_lossy().to_lowercase(), input) {
            let [other, input, path] = [other, input, &path].map(|path| path.display());
            return Err(Error::Input(format!(
                "{other} and {input} would both be written to {path}"
            )));
        }
        paths.push(path);
    }
    Ok((paths, true))
}
