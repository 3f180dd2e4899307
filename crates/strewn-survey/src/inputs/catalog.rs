//! Where the files of a survey lie, and which of them border on which.

use std::path::{Path, PathBuf};

use strewn::exec::Executor;
use strewn_io::CoordinateSystem;

use super::options::InputOptions;
use super::source::Source;
use super::units::Units;
use crate::error::{Result, ensure};
use crate::points::{Area, Bounds, enclose, grown};

/// The boxes of a survey's files, in the network's unit.
#[derive(Debug)]
pub(crate) struct Catalog {
    /// None for a file that is empty or cannot be read.
    areas: Vec<Option<Area>>,
    /// For each file, the others within its buffer, in order.
    pub(crate) neighbours: Vec<Vec<usize>>,
    /// The first file that states a coordinate system, and its units, which hold for all.
    pub(crate) reference: Option<(usize, Units)>,
    buffer: f64,
}

impl Catalog {
    /// Reads the headers, and the points of a file whose header gives no bounds.
    pub(crate) fn read(
        files: &[PathBuf],
        options: &InputOptions,
        buffer: f64,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let mut boxes = Vec::new();
        let mut first = None::<(usize, CoordinateSystem)>;
        for (number, path) in files.iter().enumerate() {
            // A file that cannot be read is reported when its turn comes.
            let (system, bounds) = locate(path, options, exec).unwrap_or_default();
            boxes.push(bounds);
            let Some(system) = system else { continue };
            let (other, known) = first.get_or_insert_with(|| (number, system.clone()));
            ensure!(
                known.is_same_as(&system),
                "the files of one survey must share a coordinate system, but {} is in {known} and \
                 {} in {system}",
                files[*other].display(),
                path.display()
            );
        }
        let reference = first.map(|(number, system)| (number, Units::of(Some(&system))));
        let units = options.user.units.as_ref().or(reference.as_ref().map(|(_, units)| units));
        let scale = units.zip(options.metres).map_or(1.0, |(units, to)| units.scale_to(to)[0]);
        let flat = |bounds: [[f64; 3]; 2]| bounds.map(|[x, y, _]| [x * scale, y * scale]);
        let areas: Vec<_> = boxes.into_iter().map(|bounds| bounds.map(flat)).collect();
        let mut catalog = Self { areas, neighbours: Vec::new(), reference, buffer };
        catalog.neighbours = (0..files.len()).map(|file| catalog.around(file)).collect();
        Ok(catalog)
    }

    /// How far a header's bounds may be off, as they are when they were rounded.
    fn slack(&self) -> f64 {
        self.buffer / 32.0
    }

    /// The box in which points may affect a file's labels.
    pub(crate) fn surroundings(&self, file: usize) -> Option<Area> {
        self.areas[file].map(|area| grown(area, self.buffer + self.slack()))
    }

    fn around(&self, file: usize) -> Vec<usize> {
        let Some(near) = self.surroundings(file).map(|near| grown(near, self.slack())) else {
            return Vec::new();
        };
        let meets =
            |[low, high]: Area| (0..2).all(|a| low[a] <= near[1][a] && near[0][a] <= high[a]);
        let others = (0..self.areas.len()).filter(|&other| other != file);
        others.filter(|&other| self.areas[other].is_some_and(meets)).collect()
    }

    /// Whether a file's points lie where its header said.
    pub(crate) fn holds(&self, file: usize, [low, high]: Area) -> bool {
        let stated = self.areas[file].map(|area| grown(area, self.slack()));
        stated.is_some_and(|[from, to]| (0..2).all(|a| from[a] <= low[a] && high[a] <= to[a]))
    }
}

/// A file's coordinate system and bounds.
fn locate(
    path: &Path,
    options: &InputOptions,
    exec: &dyn Executor,
) -> Result<(Option<CoordinateSystem>, Option<Bounds>)> {
    let any = InputOptions { takes_degrees: true, ..options.clone() };
    let mut source = Source::open_on_map(path, &any, exec)?;
    let has_area = |[low, high]: &[[f64; 3]; 2]| {
        (0..2).all(|axis| low[axis] < high[axis] && (high[axis] - low[axis]).is_finite())
    };
    let mut bounds = source.reader.summary().bounds.filter(has_area);
    if bounds.is_none() {
        source.narrow();
        while let Some(part) = source.next(exec)? {
            bounds = [bounds, part.bounds()].into_iter().flatten().reduce(enclose);
        }
    }
    Ok((source.schema.coordinate_system(), bounds))
}
