//! Labelled files that are read once, and then give any box of their points for training.

use std::collections::{BTreeMap, BinaryHeap};
use std::path::Path;
use std::sync::Arc;

use strewn::exec::Executor;
use strewn_io::{Cloud, ReadOptions};

use crate::bins::{Area, Binned, Grid};
use crate::census::Census;
use crate::coverage::is_finite;
use crate::error::{Result, ensure};
use crate::lens::{CLASSIFICATION, Lens, Sight, as_code, column};
use crate::options::{Observer, Stage};
use crate::points::Points;
use crate::scratch::Scratch;
use crate::source::Source;
use crate::units::Units;

const BYTES_IN_MEMORY: usize = 128 << 20;
/// The anchors of all codes together, and the fewest that one code is allowed.
const ANCHORS: usize = 1 << 17;
const FEWEST_ANCHORS: usize = 256;

/// The files of a training run, in metres and without their hidden points.
#[derive(Debug)]
pub struct Crops {
    sight: Sight,
    grid: Grid,
    scratch: Arc<Scratch>,
    files: Vec<Binned>,
    /// For each code that is learnt, its points of the lowest lots: a fair sample of all files.
    samples: BTreeMap<u16, BinaryHeap<Drawn>>,
    lots: u64,
}

/// A point's lot, its file, and the bits of its x and y.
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
pub struct Holdings {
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
    /// and `units` overrides the files' own. Points are kept in squares with the side `bin`.
    pub fn new(attributes: &[String], codes: &[u16], units: Option<Units>, bin: f64) -> Self {
        let attributes = [&[CLASSIFICATION.to_owned()], attributes].concat();
        let ordinary = codes.to_vec();
        Self {
            sight: Sight { metres: Some(1.0), units, attributes, ordinary, ..Sight::default() },
            grid: Grid { cell: bin, cells: [1; 2] },
            scratch: Arc::new(Scratch::new(BYTES_IN_MEMORY)),
            files: Vec::new(),
            samples: codes.iter().map(|&code| (code, BinaryHeap::new())).collect(),
            lots: 0,
        }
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
    ) -> Result<Holdings> {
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
    ) -> Result<Holdings> {
        let mut source = Source::open(path, read, &self.sight, exec)?;
        let has_truth = column(&source.outline, CLASSIFICATION).is_some();
        ensure!(has_truth, "it has no classification to learn from");
        source.narrow();
        let (lens, count, mut done) = (source.lens.clone(), source.count(), 0);
        let mut binned = Binned::new(self.grid, &lens, &source.outline, Arc::clone(&self.scratch));
        let (mut census, mut counts) = (Census::new(&lens, Some(1.0), count)?, BTreeMap::new());
        while let Some(part) = source.next(exec)? {
            let hidden = lens.hidden(&part)?;
            binned.add(&part, &lens, &hidden, None, exec)?;
            census.add(&part, &hidden, &lens, exec)?;
            self.count(&part, &hidden, &lens, &mut counts);
            done += part.len();
            observer.report(Stage::Reading, self.files.len(), done, count)?;
        }
        // A bin is a few voxels wide, so a cloud within one is hardly in lengths.
        let doubts = census.degrees(&lens, self.grid.cell / 8.0).into_iter();
        let doubts = doubts.chain(
            census
                .strays(&lens)
                .skip_while(|(name, _)| *name == CLASSIFICATION)
                .map(|(_, text)| text),
        );
        source
            .report
            .warnings()
            .into_iter()
            .chain(doubts)
            .for_each(|text| observer.warn(path, &text));
        self.files.push(binned);
        let highest = lens.attributes.iter().cloned().zip(census.highest()).skip(1).collect();
        let (area, bounds) = (census.ground(), census.area().unwrap_or_default());
        Ok(Holdings { area, bounds, counts, highest })
    }

    fn count(
        &mut self,
        part: &Cloud<'_>,
        hidden: &[bool],
        lens: &Lens,
        counts: &mut BTreeMap<u16, u64>,
    ) {
        let Some(codes) = column(part, CLASSIFICATION) else { return };
        let most = (ANCHORS / self.samples.len().max(1)).max(FEWEST_ANCHORS);
        for (row, &position) in part.positions().iter().enumerate() {
            let position = lens.place(position);
            let code = as_code(codes.get(row)).filter(|_| !hidden[row] && is_finite(&position));
            let Some(code) = code else { continue };
            *counts.entry(code).or_default() += 1;
            let Some(sample) = self.samples.get_mut(&code) else { continue };
            self.lots += 1;
            let drawn = (mixed(self.lots), self.files.len(), [0, 1].map(|a| position[a].to_bits()));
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
        &self,
        file: usize,
        area: &Area,
        exec: &dyn Executor,
    ) -> Result<(Points, Vec<Option<u16>>)> {
        ensure!(file < self.files.len(), "there is no file {file} among {}", self.files.len());
        let mut points = self.files[file].within(area, exec)?;
        let (_, codes) = points.attributes.remove(0);
        Ok((points, codes.into_iter().map(as_code).collect()))
    }
}

/// SplitMix64's finaliser, which makes lots of consecutive numbers.
fn mixed(number: u64) -> u64 {
    let bits = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
