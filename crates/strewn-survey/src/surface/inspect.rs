//! What a check of classified files looks at: maps, counts, and spikes and pits in the ground.

use std::collections::BTreeMap;
use std::path::PathBuf;

use strewn::exec::{Executor, try_map};
use strewn_io::{Cloud, CoordinateSystem};

use super::cells::Cells;
use super::files::{Files, GAP, Scale, Selection};
use super::samples::{Samples, key_of};
use super::tin::{Position, Tin};
use crate::error::Result;
use crate::inputs::{column, groups};
use crate::observer::Observer;
use crate::points::{Area, as_code, grown, is_finite};

/// The pixels of all places together, and the most places that get maps.
const PIXELS: usize = 1_500_000;
const MOST_MAPS: usize = 16;
/// How many spikes are listed, and how many pits.
const MOST_PEAKS: usize = 10;
/// In metres: the least size of a peak, and how far its profile runs to each side, within which no
/// second one is listed.
const LEAST_PEAK: f64 = 0.1;
pub(crate) const PROFILE: f64 = 15.0;
const PROFILE_POINTS: usize = 400;

/// The files of one place from above. Lengths are metres, and pixels run in rows from the north.
pub(crate) struct Maps {
    pub(crate) files: Vec<usize>,
    pub(crate) system: Option<CoordinateSystem>,
    /// The box around the points, as the files have it.
    pub(crate) bounds: Area,
    cells: Cells,
    /// The terrain's height, or NaN.
    pub(crate) terrain: Vec<f64>,
    /// The height and the class of the highest point that is not noise, or minus infinity.
    pub(crate) top: Vec<(f64, u16)>,
    pub(crate) points: Vec<u32>,
}

/// A ground point that stands out from those around it.
pub(crate) struct Peak {
    pub(crate) file: usize,
    /// As its file has it.
    pub(crate) position: [f64; 3],
    place: Position,
    /// The metres by which it rises above its neighbours. A pit's are negative.
    pub(crate) size: f64,
    /// The ground in a strip from west to east, in metres along it and up from this point.
    pub(crate) profile: Vec<[f64; 2]>,
}

#[derive(Default)]
pub(crate) struct Inspection {
    /// Of the places with the most points.
    pub(crate) maps: Vec<Maps>,
    /// The number of places, with or without maps.
    pub(crate) places: usize,
    /// For each file, how many points have each class.
    pub(crate) counts: Vec<BTreeMap<u16, usize>>,
    /// The largest spikes, and the largest pits.
    pub(crate) peaks: [Vec<Peak>; 2],
}

/// Reads classified files, but not those whose numbers are `absent`. Files that lie near each
/// other are one place if they state one system, or have the same number in `surveys`.
pub(crate) fn inspect(
    paths: &[PathBuf],
    absent: &[usize],
    surveys: &[usize],
    selection: &Selection,
    observer: &dyn Observer,
    exec: &dyn Executor,
) -> Result<Inspection> {
    let mut files = Files::open(paths, absent, selection.clone(), observer, exec)?;
    let places = places(&files, surveys);
    let pixels = PIXELS / places.len().clamp(1, MOST_MAPS);
    let counts = vec![BTreeMap::new(); paths.len()];
    let mut found = Inspection { counts, places: places.len(), ..Inspection::default() };
    for mut place in places {
        let has_maps = found.maps.len() < MOST_MAPS;
        let mut maps = Maps::new(&files, &place, if has_maps { pixels } else { 1 });
        files.only = Some(place.clone());
        files.sort_by_place(&mut place);
        for file in place {
            let Some(area) = files.headers[file].area else { continue };
            let mut look = |file: usize, scale: Scale, part: &Cloud<'_>, hidden: &[bool]| {
                let classes = column(part, &selection.attribute);
                let mut counts = vec![0; 1 << 16];
                for (row, position) in part.positions().iter().enumerate() {
                    let class = classes.and_then(|classes| as_code(classes.get(row))).unwrap_or(0);
                    counts[usize::from(class)] += 1;
                    if !hidden[row] && is_finite(position) {
                        maps.add(scale.apply(*position), class);
                    }
                }
                for (class, count) in (0..=u16::MAX).zip(counts).filter(|own| own.1 > 0) {
                    *found.counts[file].entry(class).or_default() += count;
                }
            };
            let near = files.load_with(area, &mut look, exec)?;
            if let Some(own) = files.loaded(file) {
                add_peaks(&mut found.peaks, &own.ground, file, files.headers[file].scale, exec)?;
            }
            if has_maps {
                let ground = Vec::from_iter(near.iter().map(|own| &own.ground));
                let cells = Cells::covering(area, maps.pixel());
                maps.add_terrain(&cells, cells.interpolate(&ground, false, GAP, exec)?);
            }
        }
        found.maps.extend(has_maps.then_some(maps));
    }
    Ok(found)
}

/// The files of each place, the place with the most points first.
fn places(files: &Files<'_>, surveys: &[usize]) -> Vec<Vec<usize>> {
    let headers = &files.headers;
    let linked = |file: usize| {
        let shares_system = move |other: usize| {
            let both = headers[file].system.as_ref().zip(headers[other].system.as_ref());
            both.is_some_and(|(own, other)| own.is_same_as(other))
        };
        let near = headers[file].area.into_iter().flat_map(|area| files.near(area));
        near.filter(move |&other| surveys[file] == surveys[other] || shares_system(other))
    };
    let mut places = BTreeMap::<usize, Vec<usize>>::new();
    for (file, place) in groups(headers.len(), linked).into_iter().enumerate() {
        if headers[file].area.is_some() {
            places.entry(place).or_default().push(file);
        }
    }
    let mut places = Vec::from_iter(places.into_values());
    places.sort_by_cached_key(|place| std::cmp::Reverse(points_of(files, place)));
    places
}

fn points_of(files: &Files<'_>, place: &[usize]) -> usize {
    place.iter().map(|&file| files.headers[file].count).sum()
}

impl Maps {
    fn new(files: &Files<'_>, place: &[usize], pixels: usize) -> Self {
        let area @ [low, high] = files.area_of(place.iter().copied()).unwrap_or_default();
        let [across, along] = [0, 1].map(|axis| high[axis] - low[axis]);
        // A pixel has a few points, and a corridor is no more than thrice as long as a square.
        let pixels = pixels.min(points_of(files, place) / 3).max(1) as f64;
        let side = (across * along / pixels).sqrt().max(across.max(along) / pixels.sqrt() / 3.0);
        let cells = Cells::covering(area, side.max(1e-3));
        let unit = files.headers[place[0]].scale.0[0];
        Self {
            files: place.to_vec(),
            system: place.iter().find_map(|&file| files.headers[file].system.clone()),
            bounds: area.map(|corner| corner.map(|at| at / unit)),
            terrain: vec![f64::NAN; cells.len()],
            top: vec![(f64::NEG_INFINITY, 0); cells.len()],
            points: vec![0; cells.len()],
            cells,
        }
    }

    /// The pixels in a row.
    pub(crate) fn width(&self) -> usize {
        self.cells.width()
    }

    /// The side of a pixel.
    pub(crate) fn pixel(&self) -> f64 {
        self.cells.side
    }

    /// A peak's distance from the left and from the top, as shares of the map, if it is on it.
    pub(crate) fn locate(&self, peak: &Peak) -> Option<[f64; 2]> {
        let [low, high] = self.cells.area();
        let share = |axis: usize| (peak.place[axis] - low[axis]) / (high[axis] - low[axis]);
        self.files.contains(&peak.file).then(|| [share(0), 1.0 - share(1)])
    }

    fn add_terrain(&mut self, piece: &Cells, heights: Vec<f64>) {
        let cells =
            piece.rows.clone().flat_map(|row| piece.columns.clone().map(move |at| [at, row]));
        for (cell, height) in cells.zip(heights).filter(|own| !own.1.is_nan()) {
            self.cells.index(cell).inspect(|&index| self.terrain[index] = height);
        }
    }

    fn add(&mut self, position: Position, class: u16) {
        let Some(index) = self.cells.index(Cells::cell_of(&position, self.pixel())) else { return };
        self.points[index] = self.points[index].saturating_add(1);
        if position[2] > self.top[index].0 {
            self.top[index] = (position[2], class);
        }
    }
}

/// How far a point rises above all its neighbours but one, so that two false points count too.
fn rise(tin: &Tin<'_>, points: &[Position], point: usize, up: f64) -> f64 {
    let neighbours = tin.neighbours(point);
    let mut least = [f64::INFINITY; 2];
    for &other in neighbours {
        let above = up * (points[point][2] - points[other][2]);
        least = [least[0].min(above), least[1].min(above.max(least[0]))];
    }
    if neighbours.len() > 3 { least[1] } else { least[0] }
}

/// How far a point rises above the median of those within four edges. True ground that lies among a
/// few false points is below its neighbours, but not below these.
fn rise_over_median(tin: &Tin<'_>, points: &[Position], point: usize, up: f64) -> f64 {
    let mut near = vec![point];
    for _ in 0..4 {
        near = Vec::from_iter(near.iter().flat_map(|&each| tin.neighbours(each)).copied());
        near.sort_unstable();
        near.dedup();
    }
    let mut rises =
        Vec::from_iter(near.iter().map(|&other| up * (points[point][2] - points[other][2])));
    let middle = rises.len() / 2;
    *rises.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// Leaves the largest, of which no two are close.
fn keep_largest(peaks: &mut Vec<(f64, Position)>) {
    let mut all = std::mem::take(peaks);
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (size, at) in all {
        let is_far =
            |other: &(f64, Position)| (other.1[0] - at[0]).hypot(other.1[1] - at[1]) > PROFILE;
        if peaks.len() < MOST_PEAKS && peaks.iter().all(is_far) {
            peaks.push((size, at));
        }
    }
}

fn add_peaks(
    all: &mut [Vec<Peak>; 2],
    ground: &Samples,
    file: usize,
    scale: Scale,
    exec: &dyn Executor,
) -> Result<()> {
    const UP: [f64; 2] = [1.0, -1.0];
    let keys = Vec::from_iter(ground.keys());
    let squares = try_map(exec, keys.len(), |number| {
        ground.triangulate(keys[number], |tin, points| {
            // A slope that ends at the edge of the points is no peak.
            let is_outer = tin.borders_gap(f64::INFINITY);
            let is_own = |&point: &usize| key_of(&points[point], ground.side) == keys[number];
            let inner = (0..points.len()).filter(|&point| !is_outer[point]).filter(is_own);
            UP.map(|up| {
                let is_peak = |size: f64| (LEAST_PEAK..f64::MAX).contains(&size);
                let sizes = inner.clone().map(|point| (rise(tin, points, point, up), point));
                let mut sizes = Vec::from_iter(sizes.filter(|own| is_peak(own.0)));
                sizes.sort_by(|a, b| b.0.total_cmp(&a.0));
                let checked = sizes.into_iter().take(10 * MOST_PEAKS).map(|(size, point)| {
                    (size.min(rise_over_median(tin, points, point, up)), points[point])
                });
                let mut peaks = Vec::from_iter(checked.filter(|own| is_peak(own.0)));
                keep_largest(&mut peaks);
                peaks
            })
        })
    })?;
    for (kind, listed) in all.iter_mut().enumerate() {
        let mut peaks = Vec::from_iter(squares.iter().flat_map(|own| own[kind].iter().copied()));
        keep_largest(&mut peaks);
        for (size, at) in peaks {
            let position = [0, 1, 2].map(|axis| at[axis] / scale.0[axis]);
            listed.push(Peak {
                file,
                position,
                place: at,
                size: size * UP[kind],
                profile: profile(ground, at)?,
            });
        }
        listed.sort_by(|a, b| b.size.abs().total_cmp(&a.size.abs()));
        listed.truncate(MOST_PEAKS);
    }
    Ok(())
}

/// The points that are nearest to the line through a peak from west to east.
fn profile(ground: &Samples, [x, y, z]: Position) -> Result<Vec<[f64; 2]>> {
    let mut points = ground.within(grown([[x, y]; 2], PROFILE))?;
    points.sort_by(|a, b| (a[1] - y).abs().total_cmp(&(b[1] - y).abs()));
    let in_strip = points.partition_point(|point| (point[1] - y).abs() < PROFILE / 10.0);
    points.truncate(in_strip.clamp(PROFILE_POINTS / 10, PROFILE_POINTS));
    Ok(points.iter().map(|point| [point[0] - x, point[2] - z]).collect())
}
