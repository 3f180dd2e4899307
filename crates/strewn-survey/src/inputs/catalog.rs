//! Where the files of a run lie, and which of them are neighbours in one survey.
//!
//! Leaving files out never parts two neighbours, so a cluster's task, which gets only one file and
//! its neighbours, decides as the whole run does.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use strewn::exec::Executor;
use strewn_io::{CoordinateSystem, Format};

use super::coverage::Coverage;
use super::epochs;
use super::options::InputOptions;
use super::source::Source;
use super::units::Units;
use super::vicinity::Vicinity;
use crate::error::{Result, ensure};
use crate::points::{Area, Bounds, enclose, grown, is_finite};

/// Two files that share more than this of the smaller one's ground are two scans of one place.
const MOST_OVERLAP: f64 = 0.6;
/// Coordinates this large are on a map, and not in a scanner's or a building's own frame.
const MAP_COORDINATE: f64 = 10_000.0;

/// The place of each file, in the stages' unit but with a Mercator map's scale left in.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    entries: Vec<Entry>,
    /// For each file, the others from which it takes its buffer, in order.
    pub(crate) neighbours: Vec<Vec<usize>>,
    /// In a seamless run, the first file that states a system. Those that state none share it.
    pub(crate) reference: Option<usize>,
    is_seamless: bool,
}

#[derive(Debug, Default)]
struct Entry {
    system: Option<CoordinateSystem>,
    /// None for a file that is empty, cannot be read, or joins no other.
    area: Option<Area>,
    /// How far around it points may change its results.
    buffer: f64,
}

/// The ground that a file's points really cover, and what is within its buffer of that.
struct Footprint {
    coverage: Coverage,
    vicinity: Vicinity,
}

/// How two files lie whose boxes are near each other.
enum Relation {
    Apart,
    Neighbours,
    SamePlace,
}

impl Catalog {
    /// Reads the headers, and the points of the files whose boxes do not settle it. In a seamless
    /// run, `options` gets the system that all files share.
    pub(crate) fn read(
        files: &[PathBuf],
        options: &mut InputOptions,
        buffer: f64,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let is_seamless = options.user.seamless;
        let mut catalog =
            Self { neighbours: vec![Vec::new(); files.len()], is_seamless, ..Self::default() };
        if options.user.separate || files.len() == 1 || buffer.is_infinite() {
            return Ok(catalog);
        }
        let mut headers = Vec::new();
        for path in files {
            // Sweeps have their own frame, and a pipe can be read only once.
            let is_sweep = matches!(Format::from_path(path), Ok(Format::Kitti | Format::Nuscenes));
            let header =
                (is_seamless || (path.is_file() && !is_sweep)).then(|| header(path, options, exec));
            // A file that cannot be read is reported when its turn comes.
            headers.push(header.and_then(Result::ok).unwrap_or_default());
        }
        if is_seamless {
            catalog.reference = shared_system(files, &headers)?;
            options.assumed_system =
                catalog.reference.and_then(|file| headers[file].system.clone());
        }
        catalog.entries =
            headers.iter().map(|header| Entry::new(header, options, buffer)).collect();

        // A header whose bounds are far off leaves its file alone, so such files are checked.
        for (file, header) in headers.iter_mut().enumerate() {
            let Some(area) = catalog.entries[file].area else { continue };
            if !header.is_measured && catalog.near(file, area).next().is_none() {
                header.bounds =
                    checked_bounds(&files[file], header, options, exec).unwrap_or(header.bounds);
                catalog.entries[file] = Entry::new(header, options, buffer);
            }
        }
        catalog.find_neighbours(files, options, exec);
        Ok(catalog)
    }

    fn find_neighbours(&mut self, files: &[PathBuf], options: &InputOptions, exec: &dyn Executor) {
        let footprints = Vec::from_iter(files.iter().map(|_| OnceLock::new()));
        let footprint = |file: usize| {
            let read = || footprint(&files[file], options, self.entries[file].reach(), exec).ok();
            footprints[file].get_or_init(read).as_ref()
        };
        let metres = options.metres.unwrap_or(1.0);
        let relation = |mut pair: [(usize, Area); 2]| {
            pair.sort_by(|a, b| size(a.1).total_cmp(&size(b.1)));
            let [(small, small_area), (large, large_area)] = pair;
            if size(intersection(small_area, large_area)) < MOST_OVERLAP * size(small_area) {
                return Relation::Neighbours;
            }
            // Slanted flight lines and stray points make boxes overlap where the points do not.
            let near =
                grown(small_area, self.entries[small].reach()).map(|at| at.map(|v| v * metres));
            let Some(large) = footprint(large).filter(|large| large.coverage.meets(near)) else {
                return Relation::Apart;
            };
            let is_near = |small: &&Footprint| {
                small.coverage.patches().any(|patch| large.vicinity.contains(patch))
            };
            match footprint(small).filter(is_near) {
                None => Relation::Apart,
                Some(_) if self.is_seamless => Relation::Neighbours,
                Some(small) if small.coverage.overlap(&large.coverage) > MOST_OVERLAP => {
                    Relation::SamePlace
                }
                Some(_) => Relation::Neighbours,
            }
        };
        let mut neighbours = vec![Vec::new(); files.len()];
        let mut same_place = neighbours.clone();
        for (file, entry) in self.entries.iter().enumerate() {
            let Some(area) = entry.area else { continue };
            for (other, other_area) in self.near(file, area).take_while(|(other, _)| *other < file)
            {
                let lists = match relation([(other, other_area), (file, area)]) {
                    Relation::Apart => continue,
                    Relation::Neighbours => &mut neighbours,
                    Relation::SamePlace => &mut same_place,
                };
                lists[file].push(other);
                lists[other].push(file);
            }
        }
        self.neighbours = epochs::kept_apart(files, &neighbours, &same_place);
    }

    /// The other files that could be in one survey with `file`, and whose boxes are near `area`.
    fn near(&self, file: usize, area: Area) -> impl Iterator<Item = (usize, Area)> {
        let own = &self.entries[file];
        self.entries.iter().enumerate().filter_map(move |(other, entry)| {
            let [low, high] =
                intersection(grown(area, own.reach().max(entry.reach())), entry.area?);
            let meets = other != file && low[0] <= high[0] && low[1] <= high[1];
            (meets && (self.is_seamless || own.shares_system(entry)))
                .then_some((other, entry.area?))
        })
    }

    /// The box in which points may change a file's results.
    pub(crate) fn surroundings(&self, file: usize) -> Option<Area> {
        let entry = &self.entries[file];
        entry.area.map(|area| grown(area, entry.reach()))
    }

    /// Refuses a file whose points, in `area`, lie where other files did not look for them.
    pub(crate) fn check_bounds(&self, file: usize, area: Area) -> Result<()> {
        let Some(entry) = self.entries.get(file) else { return Ok(()) };
        let is_inside = entry
            .area
            .is_none_or(|stated| intersection(grown(stated, entry.slack()), area) == area);
        ensure!(
            is_inside || self.near(file, area).next().is_none(),
            "its points reach beyond the bounds in its header, which leaves seams in it and its \
             neighbours: repair the header, as writing it with `separate` does, and resume"
        );
        Ok(())
    }
}

impl Entry {
    fn new(header: &Header, options: &InputOptions, buffer: f64) -> Self {
        let system = header.system.clone().or_else(|| options.assumed_system.clone());
        let units = options.user.units.clone().unwrap_or_else(|| Units::of(system.as_ref()));
        let scale = options.scale(&units)[0];
        let northings = header.bounds.into_iter().flatten().map(|corner| corner[1]);
        let map_scales = northings.filter_map(|y| system.as_ref()?.mercator_scale(y));
        Self {
            area: header.bounds.map(|bounds| bounds.map(|[x, y, _]| [x * scale, y * scale])),
            buffer: buffer * map_scales.fold(1.0, f64::max).min(16.0),
            system,
        }
    }

    /// How far a header's bounds may be off, as they are when they were rounded.
    fn slack(&self) -> f64 {
        self.buffer / 32.0 + 1e-3
    }

    /// The buffer, with slack for both files' bounds and for a rounded map scale.
    fn reach(&self) -> f64 {
        self.buffer + 3.0 * self.slack()
    }

    fn shares_system(&self, other: &Self) -> bool {
        let is_on_map = |entry: &Self| {
            entry.area.iter().flatten().flatten().any(|at| at.abs() > MAP_COORDINATE)
        };
        match (&self.system, &other.system) {
            (Some(own), Some(other)) => own.is_same_as(other),
            (None, None) => is_on_map(self) && is_on_map(other),
            _ => false,
        }
    }
}

fn intersection(a: Area, b: Area) -> Area {
    [[0, 1].map(|axis| a[0][axis].max(b[0][axis])), [0, 1].map(|axis| a[1][axis].min(b[1][axis]))]
}

fn size([low, high]: Area) -> f64 {
    (high[0] - low[0]).max(0.0) * (high[1] - low[1]).max(0.0)
}

#[derive(Default)]
struct Header {
    system: Option<CoordinateSystem>,
    /// In the file's units.
    bounds: Option<Bounds>,
    /// Whether the bounds come from the points, since the file states none.
    is_measured: bool,
}

fn header(path: &Path, options: &InputOptions, exec: &dyn Executor) -> Result<Header> {
    let mut source = Source::open_on_map(path, options, exec)?;
    let has_area = |[low, high]: &Bounds| {
        (0..2).all(|axis| low[axis] < high[axis] && (high[axis] - low[axis]).is_finite())
    };
    let stated = source.reader.summary().bounds.filter(has_area);
    let bounds = if stated.is_some() { stated } else { measure(&mut source, exec)? };
    Ok(Header { system: source.schema.coordinate_system(), bounds, is_measured: stated.is_none() })
}

/// The box around the points that have not been read yet.
fn measure(source: &mut Source, exec: &dyn Executor) -> Result<Option<Bounds>> {
    let mut bounds = None;
    source.reader.narrow(&[]);
    while let Some(part) = source.next(exec)? {
        bounds = [bounds, part.bounds()].into_iter().flatten().reduce(enclose);
    }
    Ok(bounds)
}

/// The header's bounds if the first points lie within them, or else the true ones.
fn checked_bounds(
    path: &Path,
    header: &Header,
    options: &InputOptions,
    exec: &dyn Executor,
) -> Result<Option<Bounds>> {
    let mut source = Source::open_on_map(path, options, exec)?;
    source.reader.narrow(&[]);
    let first = source.reader.next(1, exec)?.and_then(|part| part.bounds());
    let flat = |bounds: Bounds| bounds.map(|[x, y, _]| [x, y]);
    let is_inside =
        |(stated, first)| intersection(grown(flat(stated), 0.01), flat(first)) == flat(first);
    if header.bounds.zip(first).is_none_or(is_inside) {
        return Ok(header.bounds);
    }
    Ok([first, measure(&mut source, exec)?].into_iter().flatten().reduce(enclose))
}

fn footprint(
    path: &Path,
    options: &InputOptions,
    reach: f64,
    exec: &dyn Executor,
) -> Result<Footprint> {
    let metres = options.metres.unwrap_or(1.0);
    let mut source = Source::open_on_map(path, options, exec)?;
    let mut coverage = Coverage::default();
    source.reader.narrow(&[]);
    while let Some(part) = source.next(exec)? {
        let finite = part.positions().iter().filter(|position| is_finite(position));
        coverage.add(finite.map(|&position| source.filter.convert(position).map(|v| v * metres)));
    }
    let vicinity = Vicinity::new(coverage.patches(), reach * metres / Coverage::PATCH);
    Ok(Footprint { coverage, vicinity })
}

/// The first file that states a system, unless another states a different one.
fn shared_system(files: &[PathBuf], headers: &[Header]) -> Result<Option<usize>> {
    let mut stated = headers
        .iter()
        .enumerate()
        .filter_map(|(file, header)| Some((file, header.system.as_ref()?)));
    let Some((first, known)) = stated.next() else { return Ok(None) };
    for (file, system) in stated {
        ensure!(
            known.is_same_as(system),
            "the files of one survey must share a coordinate system, but {} is in {known} and {} \
             in {system}",
            files[first].display(),
            files[file].display()
        );
    }
    Ok(Some(first))
}
