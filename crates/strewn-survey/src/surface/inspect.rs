//! What a check of classified files looks at: maps, counts, and spikes and pits in the ground.

use std::collections::BTreeMap;
use std::path::PathBuf;

use strewn::exec::{Executor, try_map};
use strewn_io::{Cloud, CoordinateSystem};

use super::cells::Cells;
use super::files::{Files, GAP, Loaded, Scale, Selection};
use super::samples::{Samples, key_of};
use super::tin::{Position, Tin};
use crate::error::Result;
use crate::inputs::{Options, column};
use crate::observer::{Observer, Phase};
use crate::points::{as_code, grown, is_finite};

/// How many spikes are listed, and how many pits.
pub const MOST_PEAKS: usize = 10;
/// In metres: the least size of a peak, and how far its profile runs to each side, within which no
/// second one is listed.
const LEAST_PEAK: f64 = 0.1;
const PROFILE: f64 = 15.0;
const PROFILE_POINTS: usize = 400;

/// The files of one survey from above. Lengths are metres, and pixels run in rows from the north.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Maps {
    /// The pixels in a row.
    pub width: usize,
    /// The side of a pixel.
    pub pixel: f64,
    /// The terrain's height, or NaN.
    pub terrain: Vec<f64>,
    /// The height and the class of the highest point that is not noise.
    pub top: Vec<Option<(f64, u16)>>,
    /// The number of points.
    pub points: Vec<u32>,
}

/// A ground point that stands out from those around it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Peak {
    /// Its file's number.
    pub file: usize,
    /// As its file has it.
    pub position: [f64; 3],
    /// The metres by which it rises above all its neighbours but one. A pit's are negative.
    pub size: f64,
    /// The ground in a strip from west to east, in metres along it and up from this point.
    pub profile: Vec<[f64; 2]>,
}

/// What [`inspect`] finds in one survey.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Inspection {
    /// The first system that a file states.
    pub system: Option<CoordinateSystem>,
    /// None if there are no points.
    pub maps: Option<Maps>,
    /// For each file, how many points have each class.
    pub counts: Vec<BTreeMap<u16, usize>>,
    /// The largest spikes, and the largest pits.
    pub peaks: [Vec<Peak>; 2],
}

/// Reads classified files that are one survey, for maps of about `pixels` pixels at most.
///
/// # Errors
/// If a file cannot be read.
pub fn inspect(
    paths: &[PathBuf],
    attribute: Option<&str>,
    pixels: usize,
    options: &Options,
    observer: &dyn Observer,
    exec: &dyn Executor,
) -> Result<Inspection> {
    let files = Files::open(paths, Selection::of_ground(options, attribute), GAP, observer, exec)?;
    let system = files.headers.iter().find_map(|header| header.system.clone());
    let counts = vec![BTreeMap::new(); paths.len()];
    let mut found = Inspection { system, counts, ..Inspection::default() };
    let Some(area @ [low, high]) = files.area_of(0..paths.len()) else { return Ok(found) };
    let [across, along] = [0, 1].map(|axis| high[axis] - low[axis]);
    let points: usize = files.headers.iter().map(|header| header.count).sum();
    // A pixel has a few points, and a corridor is no more than thrice as long as a square.
    let pixels = pixels.min(points / 4).max(1) as f64;
    let side = (across * along / pixels).sqrt().max(across.max(along) / pixels.sqrt() / 3.0);
    let cells = Cells::covering(area, side.max(1e-3));
    let mut maps = Maps {
        width: cells.width(),
        pixel: cells.side,
        terrain: vec![f64::NAN; cells.len()],
        top: vec![None; cells.len()],
        points: vec![0; cells.len()],
    };
    for (file, header) in files.headers.iter().enumerate() {
        let mut counts = vec![0; 1 << 16];
        let each = |part: &Cloud<'_>, hidden: &[bool], share| {
            let classes = column(part, &files.selection.attribute);
            for (row, position) in part.positions().iter().enumerate() {
                let class = classes.and_then(|classes| as_code(classes.get(row))).unwrap_or(0);
                counts[usize::from(class)] += 1;
                if !hidden[row] && is_finite(position) {
                    maps.add(&cells, header.scale.apply(*position), class);
                }
            }
            observer.report(Phase::Reading, file, share)
        };
        let mut source = files.selection.open(&header.path, exec)?;
        let ground = Loaded::read(&mut source, &files.selection, header.scale, each, exec)?.ground;
        found.counts[file] = (0..=u16::MAX).zip(counts).filter(|own| own.1 > 0).collect();
        add_peaks(&mut found.peaks, &ground, file, header.scale, exec)?;
        let Some(own) = header.area.map(|area| Cells::covering(area, cells.side)) else { continue };
        let mut heights = own.interpolate(&[&ground], false, GAP, exec)?.into_iter();
        for cell in own.rows.clone().flat_map(|row| own.columns.clone().map(move |at| [at, row])) {
            let height = heights.next().filter(|height| !height.is_nan());
            cells.index(cell).zip(height).inspect(|&(index, height)| maps.terrain[index] = height);
        }
    }
    Ok(Inspection { maps: Some(maps), ..found })
}

impl Maps {
    fn add(&mut self, cells: &Cells, position: Position, class: u16) {
        let Some(index) = cells.index(Cells::cell_of(&position, cells.side)) else { return };
        self.points[index] = self.points[index].saturating_add(1);
        if self.top[index].is_none_or(|(highest, _)| position[2] > highest) {
            self.top[index] = Some((position[2], class));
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
                let sizes =
                    inner.clone().map(|point| (rise(tin, points, point, up), points[point]));
                let mut peaks =
                    Vec::from_iter(sizes.filter(|own| (LEAST_PEAK..f64::MAX).contains(&own.0)));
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
