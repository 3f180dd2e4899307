//! Runs the coarse network on the cells around a file, in pieces and only where it is asked.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use strewn::exec::Executor;
use strewn::{Rows, memory};
use strewn_model::{Model, Progress, Request, Segmenter, Tiles};

use crate::error::{Result, ensure};
use crate::points::{GROUND, LOW_NOISE, collect};
use crate::terrain::{Cells, FEATURES, Window};

/// The most cells along a piece: a square kilometre is one.
const PIECE: i64 = 520;
/// The side of the network's tiles in cells, which bounds its memory.
const TILE: f64 = 352.0;
/// Each takes up to 1 MB.
const MOST_PIECES: usize = 64;

/// The chance that each cell's lowest point is ground, as [`Surface`](crate::terrain::Surface)
/// takes it. A cell's chance does not depend on how the pieces are cut.
#[derive(Debug)]
pub(crate) struct Chances {
    /// The first piece. The others follow it in rows and columns.
    first: Window,
    pieces: HashMap<[i64; 2], Vec<f32>>,
}

/// How many cells away another may change a cell's chance.
pub(crate) fn reach(network: &Model) -> Result<i64> {
    let segmenter = Segmenter::new(network, Tiles::Size(TILE))?;
    let task = segmenter.task();
    ensure!(
        task.voxel_size == 1.0 && network.channels() == FEATURES,
        "the terrain network must take {FEATURES} features of each cell, with a voxel size of 1"
    );
    let context = segmenter.context().unwrap_or(f64::INFINITY);
    ensure!(context < PIECE as f64, "the terrain network looks over {PIECE} cells far");
    Ok(context.ceil() as i64 + Cells::REACH)
}

impl Chances {
    /// Equal pieces that cover the window in which chances will be asked for.
    pub(crate) fn new(window: Window) -> Self {
        let last = |axis: usize| {
            let length = window.size()[axis];
            let pieces = (length + PIECE - 1) / PIECE;
            window.low[axis] + (length - 1) / pieces
        };
        Self { first: Window { low: window.low, high: [0, 1].map(last) }, pieces: HashMap::new() }
    }

    /// For each of these cells within `window` its chance, and zero for the others. `around` gives at
    /// least the cells of a window.
    pub(crate) fn of(
        &mut self,
        indices: &[[i64; 2]],
        window: Window,
        network: &Model,
        around: &impl Fn(Window) -> Result<Arc<Cells>>,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<Vec<f32>> {
        if self.pieces.len() > MOST_PIECES {
            self.pieces.clear();
        }
        let size = self.first.size();
        let mut chances = memory::zeros(indices.len())?;
        let mut rest = 0;
        while let Some(&index) = indices.get(rest) {
            if !window.contains(index) {
                rest += 1;
                continue;
            }
            let key =
                [0, 1].map(|axis| (index[axis] - self.first.low[axis]).div_euclid(size[axis]));
            let shifted =
                |corner: [i64; 2]| [0, 1].map(|axis| corner[axis] + key[axis] * size[axis]);
            let piece = Window { low: shifted(self.first.low), high: shifted(self.first.high) };
            let known = match self.pieces.entry(key) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(run(piece, network, around, progress, exec)?),
            };
            // The cells come in rows, so those that follow are mostly in the same piece.
            let is_along = |index: &&[i64; 2]| piece.contains(**index) && window.contains(**index);
            for &index in indices[rest..].iter().take_while(is_along) {
                chances[rest] = known[piece.offset(index)];
                rest += 1;
            }
        }
        Ok(chances)
    }
}

/// The chances of a piece's cells, row by row.
fn run(
    piece: Window,
    network: &Model,
    around: &impl Fn(Window) -> Result<Arc<Cells>>,
    progress: &mut Progress<'_>,
    exec: &dyn Executor,
) -> Result<Vec<f32>> {
    let cells = around(piece.grown(reach(network)?))?;
    let indices = cells.indices();
    let features = cells.features(exec)?;
    drop(cells);
    let centres = collect(indices.iter().map(|&[x, y]| [x as f64 + 0.5, y as f64 + 0.5, 0.5]))?;
    let wanted = collect(indices.iter().map(|&index| piece.contains(index)))?;
    let mut segmenter = Segmenter::new(network, Tiles::Size(TILE))?;
    let labels = segmenter.label_rows(
        &centres,
        Rows::new(&features, indices.len(), FEATURES)?,
        Request { hidden: None, wanted: Some(&wanted), confidence: true },
        &mut |_| progress(0.0),
        exec,
    )?;
    let [columns, rows] = piece.size().map(|cells| cells as usize);
    let mut chances = memory::zero_rows(rows, columns)?;
    let shares = labels.confidences.unwrap_or_default();
    for ((&index, class), share) in indices.iter().zip(labels.classes).zip(shares) {
        if let Some(class) = class {
            chances[piece.offset(index)] = match segmenter.task().classes[usize::from(class)].code {
                GROUND => share,
                LOW_NOISE => -share,
                _ => 1.0 - share,
            };
        }
    }
    Ok(chances)
}
