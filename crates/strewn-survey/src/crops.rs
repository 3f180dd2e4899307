//! Labelled files that are read once, and then give any box of their points for training.

use std::collections::{BTreeMap, BinaryHeap};
use std::path::Path;
use std::sync::Arc;

use strewn::exec::Executor;
use strewn_io::{Cloud, ReadOptions};
use strewn_model::Model;

use crate::error::{Result, ensure};
use crate::inputs::{InputOptions, Options, PointFilter, Source, column};
use crate::observer::{Observer, Phase};
use crate::points::{Area, Points, as_code, is_finite};
use crate::stages::{Squares, Stage, Terrain};
use crate::tiles::{Grid, Scratch, Tile};

const BYTES_IN_MEMORY: usize = 128 << 20;
/// The cells of terrain that are kept, of 90 bytes each: four square kilometres.
const KEPT_CELLS: i64 = 1 << 20;
/// The anchors of all codes together, and the fewest that one code is allowed.
const ANCHORS: usize = 1 << 17;
const FEWEST_ANCHORS: usize = 256;

/// The files of a training run, in metres and without their hidden points.
#[derive(Debug)]
pub struct Crops {
    options: InputOptions,
    /// The attribute that holds the true classes.
    truth: String,
    grid: Grid,
    scratch: Arc<Scratch>,
    files: Vec<Squares>,
    /// How many more cells of terrain may be kept.
    room: i64,
    /// The network whose features crops get.
    terrain: Option<Model>,
    /// For each code that is learnt, its points with the lowest random keys: a fair sample of all files.
    samples: BTreeMap<u16, BinaryHeap<Drawn>>,
    drawn: u64,
}

/// A point's random key, its file, and the bits of its x and y.
type Drawn = (u64, usize, [u64; 2]);

/// A labelled point, around which a crop may be taken.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Anchor {
    /// Its x and y.
    pub place: [f64; 2],
    /// Its file, in the order in which they were added.
    pub file: usize,
    /// Its code.
    pub code: u16,
}

/// What the visible points of a labelled file are like.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct FileSummary {
    /// The square metres that they cover.
    pub area: f64,
    /// The box around them.
    pub bounds: Area,
    /// The points of each code.
    pub counts: BTreeMap<u16, u64>,
    /// The greatest value of each wanted attribute that the file has.
    pub highest: Vec<(String, f64)>,
}

impl Crops {
    /// No files yet. `attributes` are those that the features read, `codes` those that are learnt,
    /// and `truth` holds the true classes. Points are kept in squares with the side `bin`.
    pub fn new(
        attributes: &[String],
        codes: &[u16],
        truth: &str,
        options: &Options,
        bin: f64,
    ) -> Self {
        let mut options = InputOptions::new(options);
        options.attributes = [&[truth.to_owned()], attributes].concat();
        options.ordinary = codes.to_vec();
        Self {
            options,
            truth: truth.to_owned(),
            grid: Grid { cell: bin, cells: [1; 2] },
            scratch: Arc::new(Scratch::new(BYTES_IN_MEMORY)),
            files: Vec::new(),
            room: KEPT_CELLS,
            terrain: None,
            samples: codes.iter().map(|&code| (code, BinaryHeap::new())).collect(),
            drawn: 0,
        }
    }

    /// Gives the crops of the files that follow the features of this terrain network, and leaves
    /// out the noise that it finds.
    ///
    /// # Errors
    /// If it is not a network for cells.
    pub fn set_terrain(&mut self, network: Model) -> Result<()> {
        let stage = Terrain::new(&network)?;
        self.options.overview_buffer = stage.overview_buffer();
        self.options
            .attributes
            .retain(|name| !stage.adds().contains(name) && !stage.reads().contains(name));
        self.options.attributes.extend(stage.reads());
        self.terrain = Some(network);
        Ok(())
    }

    /// Reads one more file.
    ///
    /// # Errors
    /// If it cannot be read, is in degrees or has no classification, or the observer stops the work.
    pub fn add(
        &mut self,
        path: &Path,
        read: &ReadOptions,
        observer: &dyn Observer,
        exec: &dyn Executor,
    ) -> Result<FileSummary> {
        let kept = self.samples.clone();
        let outcome = self.take(path, read, observer, exec);
        outcome.map_err(|error| error.about(path)).inspect_err(|_| self.samples = kept)
    }

    fn take(
        &mut self,
        path: &Path,
        read: &ReadOptions,
        observer: &dyn Observer,
        exec: &dyn Executor,
    ) -> Result<FileSummary> {
        self.options.user.read = read.clone();
        let mut source = Source::open(path, &self.options, exec)?;
        let has_truth = column(&source.schema, &self.truth).is_some();
        ensure!(has_truth, "it has no {} to learn from", self.truth);
        source.narrow();
        let filter = source.filter.clone();
        let mut tile = Tile::new(&filter, &self.options, self.grid, Arc::clone(&self.scratch));
        let mut counts = BTreeMap::new();
        let each = |part: Cloud<'_>, share| {
            self.count(&part, &filter.hidden(&part)?, &filter, &mut counts);
            observer.report(Phase::Reading, self.files.len(), share)
        };
        tile.read(&mut source, each, exec)?;
        let statistics = &tile.statistics;
        observer.warn_all(path, source.report.warnings());
        // A bin is a few voxels wide.
        statistics.check_coordinates(self.grid.cell / 8.0)?;
        let summary = FileSummary {
            area: statistics.ground(),
            bounds: statistics.area().unwrap_or_default(),
            counts,
            highest: statistics.highest().skip(1).collect(),
        };
        self.files.push(Squares::new(tile).keeping_terrain(&mut self.room));
        Ok(summary)
    }

    fn count(
        &mut self,
        part: &Cloud<'_>,
        hidden: &[bool],
        filter: &PointFilter,
        counts: &mut BTreeMap<u16, u64>,
    ) {
        let Some(codes) = column(part, &self.truth) else { return };
        let most = (ANCHORS / self.samples.len().max(1)).max(FEWEST_ANCHORS);
        for (row, &position) in part.positions().iter().enumerate() {
            let position = filter.convert(position);
            let code = as_code(codes.get(row)).filter(|_| !hidden[row] && is_finite(&position));
            let Some(code) = code else { continue };
            *counts.entry(code).or_default() += 1;
            let Some(sample) = self.samples.get_mut(&code) else { continue };
            self.drawn += 1;
            let drawn =
                (mixed(self.drawn), self.files.len(), [0, 1].map(|a| position[a].to_bits()));
            if sample.len() < most {
                sample.push(drawn);
            } else if let Some(mut last) = sample.peek_mut().filter(|last| drawn.0 < last.0) {
                *last = drawn;
            }
        }
    }

    /// A bounded sample of the points of each learnt code, which depends only on the files.
    pub fn anchors(&self) -> Vec<Anchor> {
        let of_code = |(&code, sample): (&u16, &BinaryHeap<Drawn>)| {
            let anchor = move |(_, file, bits): Drawn| Anchor {
                place: bits.map(f64::from_bits),
                file,
                code,
            };
            sample.clone().into_sorted_vec().into_iter().map(anchor)
        };
        self.samples.iter().flat_map(of_code).collect()
    }

    /// A file's points in a box, in its order, and the code of each that has one.
    ///
    /// # Errors
    /// If there is no such file, memory runs out, or the temporary file cannot be read.
    pub fn within(
        &mut self,
        file: usize,
        area: &Area,
        exec: &dyn Executor,
    ) -> Result<(Points, Vec<Option<u16>>)> {
        ensure!(file < self.files.len(), "there is no file {file} among {}", self.files.len());
        let mut points = self.files[file].within(area, |_| true, self.terrain.as_ref(), exec)?;
        let codes = points.attributes.remove(&self.truth).unwrap_or_default();
        Ok((points, codes.into_iter().map(as_code).collect()))
    }
}

/// SplitMix64's finaliser, which makes random keys of consecutive numbers.
fn mixed(number: u64) -> u64 {
    let bits = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
