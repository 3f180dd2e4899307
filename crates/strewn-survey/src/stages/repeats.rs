//! The stage that finds the points which an earlier file holds too, as tiles with buffers do.

use std::collections::HashSet;

use strewn::exec::Executor;
use strewn_model::Progress;

use super::stage::Stage;
use crate::error::Result;
use crate::points::{REPEATED, collect, contains, floor, grown};
use crate::tiles::Block;

/// Positions in one cell of this side are the same. It is finer than any file's scale, and coarser
/// than the rounding of its offsets.
const CELL: f64 = 1e-5;

/// Adds [`REPEATED`], which is 1 at such points and 0 at the others.
pub(crate) struct Repeats;

impl Stage for Repeats {
    fn buffer(&self) -> f64 {
        0.0
    }

    fn reads(&self) -> Vec<String> {
        Vec::new()
    }

    fn adds(&self) -> Vec<String> {
        vec![REPEATED.into()]
    }

    fn run(&mut self, block: &mut Block, _: &mut Progress<'_>, _: &dyn Executor) -> Result<()> {
        // The shift keeps round coordinates away from the cells' edges.
        let cell = |position: &[f64; 3]| position.map(|at| floor(at / CELL + 0.37));
        let positions = &block.points.positions;
        let area = grown(block.area, CELL);
        let earlier = positions[..block.earlier].iter().filter(|&&at| contains(&area, at));
        let earlier = HashSet::<_>::from_iter(earlier.map(cell));
        let repeated = collect(positions.iter().map(|at| f64::from(earlier.contains(&cell(at)))))?;
        block.points.attributes.insert(REPEATED.into(), repeated);
        Ok(())
    }
}
