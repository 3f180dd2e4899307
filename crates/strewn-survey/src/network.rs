//! The second stage: the network labels a file's bins, block by block.

use std::sync::Arc;

use strewn::exec::Executor;
use strewn_model::features::Cloud;
use strewn_model::{Request, Segmenter};

use crate::bins::{self, Binned, Grid};
use crate::blocks::Block;
use crate::error::Result;
use crate::gather::Setting;
use crate::ledger::Ledger;
use crate::options::Stage;

/// Bins small enough that a block loads little beyond its context, whose edges waste no work.
pub(crate) fn grid_of(segmenter: &Segmenter<'_>) -> Grid {
    const VOXELS: f64 = 24.0;
    let cell = segmenter.task().voxel_size;
    let periods = segmenter.alignment().map(|length| (length / cell).round().max(1.0));
    Grid { cell, cells: periods.map(|period| ((VOXELS / period).ceil() * period) as i64) }
}

pub(crate) struct Network<'a, 'model> {
    pub(crate) setting: &'a Setting<'a>,
    pub(crate) segmenter: &'a mut Segmenter<'model>,
    /// The side that the user asked for.
    pub(crate) tile: Option<f64>,
    pub(crate) confidence: bool,
}

impl Network<'_, '_> {
    /// Labels `pieces[own]` in the context of the others.
    pub(crate) fn label(
        &mut self,
        file: usize,
        (pieces, own): (&[Arc<Binned>], usize),
        ledger: &mut Ledger,
        exec: &dyn Executor,
    ) -> Result<()> {
        let Setting { files, task, grid, observer, .. } = self.setting;
        let others = pieces.iter().enumerate().filter(|(at, _)| *at != own);
        let context = self.segmenter.context();
        let blocks = Block::plan(
            &pieces[own],
            others.map(|(_, piece)| &**piece),
            *grid,
            (context, self.tile),
        );
        let total = blocks.iter().map(|block| block.own).sum::<usize>();
        let (mut done, mut unusual) = (0, vec![0; task.features.len()]);
        for block in blocks {
            let (area, mut slices, mut own_rows) =
                (block.area(*grid, context), Vec::new(), Vec::new());
            let mut start = 0;
            for (at, piece) in pieces.iter().enumerate() {
                for slice in piece.slices(&area, exec)? {
                    if at == own {
                        own_rows.push((slice.page, start, Vec::from_iter(slice.rows())));
                    }
                    start += slice.rows().len();
                    slices.push(slice);
                }
            }
            let points = bins::join(&slices, &pieces[own].names, exec)?;
            drop(slices);
            let mut wanted = vec![false; points.positions.len()];
            for (_, start, rows) in &own_rows {
                for (wanted, [x, y, _]) in
                    wanted[*start..][..rows.len()].iter_mut().zip(&points.positions[*start..])
                {
                    *wanted = block.holds(grid.bin([*x, *y]));
                }
            }

            let cloud = Cloud { positions: &points.positions, columns: &points.columns() };
            let request = Request {
                wanted: Some(&wanted),
                confidence: self.confidence,
                ..Request::default()
            };
            let mut progress = |share: f64| {
                let labelled = done as f64 + share * block.own as f64;
                observer.progress(Stage::Labelling, file, labelled / total as f64)
            };
            let labels = self.segmenter.label_with(cloud, request, &mut progress, exec)?;
            for (page, start, rows) in own_rows {
                let seen = (start..).zip(rows).filter(|(at, _)| wanted[*at]);
                let confidence = |at: usize| labels.confidences.as_ref().map_or(0.0, |all| all[at]);
                ledger
                    .enter(page, seen.map(|(at, row)| (row, labels.classes[at], confidence(at))))?;
            }
            unusual.iter_mut().zip(&labels.unusual).for_each(|(all, more)| *all += more);
            done += block.own;
            if !ledger.flush() {
                return Ok(());
            }
        }
        let doubts = crate::census::unusual(task, &unusual, total);
        doubts.for_each(|message| observer.warn(&files[file], &message));
        ledger.flush();
        observer.report(Stage::Labelling, file, 1, 1)
    }
}
