//! Classified files as one survey: where each lies, and its samples while they are needed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use strewn::exec::{Executor, try_map};
use strewn_io::{Cloud, CoordinateSystem, Unit};

use super::cells::Cells;
use super::samples::{Gathered, Samples, keep_highest};
use super::tin::Position;
use crate::error::{Error, Result, ensure};
use crate::inputs::{CLASSIFICATION, InputOptions, Options, Source, Units, column};
use crate::observer::{Observer, Phase};
use crate::points::{Area, NOISE, grown, is_among, is_finite};

/// The widest hole in the points, in metres, that a surface spans unless it is told otherwise.
pub(super) const GAP: f64 = 150.0;
/// LAS's classes for ground, and for the key points among it.
pub(crate) const GROUND: [u16; 2] = [2, 8];
const METRES_IN_A_DEGREE: f64 = 111_320.0;
/// How many files keep their samples. Each may hold two temporary files open.
const MOST_KEPT: usize = 24;
/// How far points may lie beyond the bounds in their header, in metres.
const SLACK: f64 = 0.05;

/// Which points surfaces run through.
#[derive(Debug, Clone)]
pub(crate) struct Selection {
    pub(super) options: Options,
    /// The attribute that holds the classes.
    pub(super) attribute: String,
    /// The classes of the ground, or none if it is not needed.
    pub(super) ground: Vec<u16>,
    /// The side in metres of the cells whose highest points are needed, if they are.
    pub(super) top: Option<f64>,
}

impl Selection {
    pub(crate) fn of_ground(options: &Options, attribute: Option<&str>, ground: &[u16]) -> Self {
        let attribute = attribute.unwrap_or(CLASSIFICATION).to_owned();
        Self { options: options.clone(), attribute, ground: ground.into(), top: None }
    }

    /// A file with its positions as they are, whose noise is hidden in any format.
    pub(super) fn open(&self, path: &Path, exec: &dyn Executor) -> Result<Source> {
        let mut input = InputOptions::new(&self.options);
        input.metres = None;
        input.takes_degrees = true;
        input.user.ignore.extend(NOISE.iter().filter(|code| !self.ground.contains(code)));
        input.attributes.push(self.attribute.clone());
        Source::open(path, &input, exec)
    }

    /// Whether each point is ground, hidden or not.
    pub(super) fn is_ground(&self, part: &Cloud<'_>) -> impl Fn(usize) -> bool {
        let classes = column(part, &self.attribute);
        move |row| classes.is_some_and(|classes| is_among(classes.get(row), &self.ground))
    }
}

/// What a file's x, y and z are multiplied by to be metres with z up. No unit counts as metres.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Scale(pub(super) [f64; 3]);

impl Scale {
    pub(super) fn of(system: Option<&CoordinateSystem>, options: &Options) -> Self {
        let units = options.units.clone().unwrap_or_else(|| Units::of(system));
        let [mut across, _, up] = units.scale_to(1.0);
        if units.horizontal == Unit::Degrees {
            across = METRES_IN_A_DEGREE;
        }
        Self([
            across,
            across,
            if system.is_some_and(CoordinateSystem::is_depth) { -up } else { up },
        ])
    }

    pub(super) fn apply(self, position: [f64; 3]) -> Position {
        [0, 1, 2].map(|axis| position[axis] * self.0[axis])
    }
}

/// The samples of one file.
pub(super) struct Loaded {
    pub(super) ground: Samples,
    pub(super) top: Samples,
    /// The box around its visible points.
    area: Option<Area>,
}

/// Whether two boxes share a point.
pub(super) fn meet([low, high]: Area, [from, to]: Area) -> bool {
    (0..2).all(|axis| low[axis] <= to[axis] && from[axis] <= high[axis])
}

fn enclose(area: Option<Area>, [x, y, _]: Position) -> Option<Area> {
    let [low, high] = area.unwrap_or([[x, y]; 2]);
    Some([[low[0].min(x), low[1].min(y)], [high[0].max(x), high[1].max(y)]])
}

impl Loaded {
    /// `each` sees every part, with the flags of its hidden points and the share that has been read.
    pub(super) fn read(
        source: &mut Source,
        selection: &Selection,
        scale: Scale,
        mut each: impl FnMut(&Cloud<'_>, &[bool], f64) -> Result<()>,
        exec: &dyn Executor,
    ) -> Result<Self> {
        const ROWS_OF_A_TASK: usize = 1 << 16;
        let mut ground = Gathered::new();
        let mut top = Gathered::new();
        let mut area = None;
        source.narrow();
        while let Some(part) = source.next(exec)? {
            let hidden = source.filter.hidden(&part)?;
            let is_ground = selection.is_ground(&part);
            let tasks = try_map(exec, part.len().div_ceil(ROWS_OF_A_TASK), |task| {
                let rows = task * ROWS_OF_A_TASK..part.len().min((task + 1) * ROWS_OF_A_TASK);
                let visible = rows.filter(|&row| !hidden[row] && is_finite(&part.positions()[row]));
                let points = visible.map(|row| (row, scale.apply(part.positions()[row])));
                let low = points.clone().filter(|point| is_ground(point.0)).map(|point| point.1);
                let points = points.map(|point| point.1);
                let high = selection.top.map(|side| tops(points.clone(), side)).unwrap_or_default();
                Result::<_>::Ok((Vec::from_iter(low), high, points.fold(None, enclose)))
            })?;
            for (low, high, own) in tasks {
                ground.add(&low)?;
                top.add(&high)?;
                area = own.into_iter().flatten().map(|[x, y]| [x, y, 0.0]).fold(area, enclose);
            }
            each(&part, &hidden, source.share_read())?;
        }
        Ok(Self { ground: ground.into_samples(false)?, top: top.into_samples(true)?, area })
    }
}

/// The highest point of each cell, moved to its centre.
fn tops(points: impl Iterator<Item = Position>, side: f64) -> Vec<Position> {
    let mut tops = Vec::from_iter(points.map(|position| {
        let [x, y] = Cells::centre(Cells::cell_of(&position, side), side);
        [x, y, position[2]]
    }));
    keep_highest(&mut tops);
    tops
}

#[derive(Default)]
pub(super) struct Header {
    pub(super) path: PathBuf,
    pub(super) system: Option<CoordinateSystem>,
    pub(super) scale: Scale,
    pub(super) count: usize,
    /// In metres. None if it has no points.
    pub(super) area: Option<Area>,
}

impl Header {
    pub(super) fn read(path: &Path, selection: &Selection, exec: &dyn Executor) -> Result<Self> {
        const LEAST_RADIUS: f64 = 6.3e6;
        let source = selection.open(path, exec)?;
        let system = source.schema.coordinate_system();
        let scale = Scale::of(system.as_ref(), &selection.options);
        let summary = source.reader.summary();
        let bounds = summary.bounds.map(|corners| corners.map(|corner| scale.apply(corner)));
        let is_far = |[x, y, z]: Position| x.hypot(y).hypot(z) > LEAST_RADIUS;
        let is_geocentric = system.as_ref().is_some_and(CoordinateSystem::is_geocentric);
        if is_geocentric && bounds.is_none_or(|corners| is_far(corners[0])) {
            let cause = "its z runs from the Earth's centre, and is no height: reproject it";
            return Err(Error::Input(cause.into()).about(path));
        }
        let area = bounds.into_iter().flatten().fold(None, enclose);
        let mut header = Self { path: path.to_owned(), system, scale, count: summary.count, area };
        if area.is_none_or(|[low, high]| low == high) {
            header.measure(source, selection, exec)?;
        }
        Ok(header)
    }

    /// Takes its area from its visible points.
    fn measure(
        &mut self,
        mut source: Source,
        selection: &Selection,
        exec: &dyn Executor,
    ) -> Result<()> {
        let nothing = Selection { ground: Vec::new(), top: None, ..selection.clone() };
        self.area = Loaded::read(&mut source, &nothing, self.scale, |_, _, _| Ok(()), exec)?.area;
        Ok(())
    }
}

pub(super) struct Files<'a> {
    pub(super) headers: Vec<Header>,
    pub(super) selection: Selection,
    /// The widest hole that surfaces span, in metres.
    pub(super) gap: f64,
    /// Whether a file was found to reach beyond its header's bounds, so that it may have been missed.
    pub(super) is_misplaced: bool,
    /// Whether a file has had ground.
    pub(super) has_ground: bool,
    pub(super) observer: &'a dyn Observer,
    /// If there are any, no other files are near anything. They ascend.
    pub(super) only: Option<Vec<usize>>,
    /// The last was used last.
    kept: Vec<(usize, Arc<Loaded>)>,
    was_read: Vec<bool>,
}

/// Sees a part of the file with this number and this scale, and the flags of its hidden points.
pub(super) type Look<'a> = dyn FnMut(usize, Scale, &Cloud<'_>, &[bool]) + 'a;

impl<'a> Files<'a> {
    /// The files with the numbers in `absent` count as empty.
    pub(super) fn open(
        paths: &[PathBuf],
        absent: &[usize],
        selection: Selection,
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let header = |(file, path): (usize, &PathBuf)| match absent.contains(&file) {
            true => Ok(Header::default()),
            false => Header::read(path, &selection, exec),
        };
        Ok(Self {
            headers: paths.iter().enumerate().map(header).collect::<Result<_>>()?,
            selection,
            gap: GAP,
            is_misplaced: false,
            has_ground: false,
            observer,
            only: None,
            kept: Vec::new(),
            was_read: vec![false; paths.len()],
        })
    }

    /// The file whose system holds for all: the first that states one, and its heights if any does.
    pub(super) fn reference(&self) -> Result<&Header> {
        let stated = self.headers.iter().filter_map(|own| Some((own, own.system.as_ref()?)));
        let first = stated.clone().min_by_key(|own| *own.1.vertical_unit() == Unit::Unknown);
        let Some((first, known)) = first else { return Ok(&self.headers[0]) };
        for (other, system) in stated {
            ensure!(
                known.is_same_as(system),
                "the files of one raster must share a coordinate system, but {} is in {known} and \
                 {} in {system}",
                first.path.display(),
                other.path.display()
            );
        }
        Ok(first)
    }

    /// Takes all areas from the points, since headers cannot be trusted.
    pub(super) fn measure(&mut self, exec: &dyn Executor) -> Result<()> {
        for header in &mut self.headers {
            header.measure(self.selection.open(&header.path, exec)?, &self.selection, exec)?;
        }
        self.is_misplaced = false;
        Ok(())
    }

    /// The box around these files.
    pub(super) fn area_of(&self, files: impl Iterator<Item = usize>) -> Option<Area> {
        let corners = files.filter_map(|file| self.headers[file].area).flatten();
        corners.map(|[x, y]| [x, y, 0.0]).fold(None, enclose)
    }

    /// The files whose points may shape the surfaces over an area.
    pub(super) fn near(&self, area: Area) -> impl Iterator<Item = usize> {
        let reach = grown(area, self.gap + SLACK);
        let is_near =
            move |&file: &usize| self.headers[file].area.is_some_and(|own| meet(own, reach));
        let is_allowed =
            |file: &usize| self.only.as_ref().is_none_or(|only| only.binary_search(file).is_ok());
        (0..self.headers.len()).filter(is_near).filter(is_allowed)
    }

    /// Sorts files along a Z-order curve, so that those which share neighbours follow each other.
    pub(super) fn sort_by_place(&self, files: &mut [usize]) {
        let Some([low, high]) = self.area_of(files.iter().copied()) else { return };
        let side = (high[0] - low[0]).max(high[1] - low[1]) / f64::from(u16::MAX);
        files.sort_by_cached_key(|&file| {
            let [own, _] = self.headers[file].area.unwrap_or([low; 2]);
            let [x, y] = [0, 1].map(|axis| ((own[axis] - low[axis]) / side) as u32);
            (0..16)
                .map(|bit| (x >> bit & 1) << (2 * bit) | (y >> bit & 1) << (2 * bit + 1))
                .sum::<u32>()
        });
    }

    /// The samples of the files near an area.
    pub(super) fn load(&mut self, area: Area, exec: &dyn Executor) -> Result<Vec<Arc<Loaded>>> {
        self.load_with(area, &mut |_, _, _, _| (), exec)
    }

    /// The samples of a file that the last call of [`Self::load`] gave.
    pub(super) fn loaded(&self, file: usize) -> Option<&Loaded> {
        self.kept.iter().find(|kept| kept.0 == file).map(|kept| &*kept.1)
    }

    /// As [`Self::load`]. `look` sees the files that are read for the first time.
    pub(super) fn load_with(
        &mut self,
        area: Area,
        look: &mut Look<'_>,
        exec: &dyn Executor,
    ) -> Result<Vec<Arc<Loaded>>> {
        let needed = Vec::from_iter(self.near(area));
        self.kept.sort_by_key(|(file, _)| needed.contains(file));
        for &file in &needed {
            if self.kept.iter().all(|(kept, _)| *kept != file) {
                let loaded = self
                    .read(file, look, exec)
                    .map_err(|error| error.about(&self.headers[file].path))?;
                self.kept.push((file, Arc::new(loaded)));
            }
        }
        self.kept.drain(..self.kept.len().saturating_sub(MOST_KEPT.max(needed.len())));
        Ok(self.kept[self.kept.len() - needed.len()..].iter().map(|kept| kept.1.clone()).collect())
    }

    /// The side of squares that hold a fair number of a file's points.
    pub(super) fn side_of_squares(&mut self, file: usize, exec: &dyn Executor) -> Result<f64> {
        const USUAL: f64 = 128.0;
        let Some([corner, _]) = self.headers[file].area else { return Ok(USUAL) };
        let sides = self.load([corner; 2], exec)?.into_iter().map(|near| 2.0 * near.ground.side);
        Ok(sides.fold(USUAL, f64::min))
    }

    fn read(&mut self, file: usize, look: &mut Look<'_>, exec: &dyn Executor) -> Result<Loaded> {
        let Header { path, scale, area, .. } = &self.headers[file];
        let mut source = self.selection.open(path, exec)?;
        let is_first = !std::mem::replace(&mut self.was_read[file], true);
        let each = |part: &Cloud<'_>, hidden: &[bool], share| {
            if is_first {
                look(file, *scale, part, hidden);
            }
            self.observer.report(Phase::Reading, file, share)
        };
        let loaded = Loaded::read(&mut source, &self.selection, *scale, each, exec)?;
        if let Some(([low, high], [from, to])) =
            loaded.area.zip(area.map(|area| grown(area, SLACK)))
        {
            self.is_misplaced |= (0..2).any(|a| low[a] < from[a] || to[a] < high[a]);
        }
        self.has_ground |= loaded.ground.keys().next().is_some();
        Ok(loaded)
    }
}
