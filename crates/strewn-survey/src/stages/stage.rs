//! What a stage has to provide.

use strewn::exec::Executor;
use strewn_model::Progress;

use crate::error::Result;
use crate::inputs::Statistics;
use crate::tiles::{Block, Grid};

/// A step that adds attributes to points, or changes those that earlier steps added.
///
/// If a point's result depends only on the points within the buffer, and on their order, then
/// blocks and files have no seams.
pub trait Stage {
    /// How far from a point, along x and along y, another may change its result. If this is
    /// infinite, a file is one block.
    fn buffer(&self) -> f64;

    /// How much further it looks in the overview, which has the lowest and highest points of each
    /// [terrain cell](crate::terrain). With zero, none is kept.
    fn overview_buffer(&self) -> f64 {
        0.0
    }

    /// The attributes that it reads, from the file or from an earlier stage. Only these are decoded
    /// and binned. One that the file lacks is missing from the blocks.
    fn reads(&self) -> Vec<String>;

    /// The attributes that it adds.
    fn adds(&self) -> Vec<String>;

    /// Gives the block its attributes, which must be right at the [wanted](Block::wanted) points.
    ///
    /// # Errors
    /// To refuse the file, or if `progress` stops the work.
    fn run(
        &mut self,
        block: &mut Block,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<()>;

    /// The bins on which blocks should start and end, if some waste less of its work than others.
    fn grid(&self) -> Option<Grid> {
        None
    }

    /// Is called before a file's first block, with the names of the attributes that the file has or
    /// earlier stages add.
    ///
    /// # Errors
    /// To refuse the file.
    fn begin(&mut self, _attributes: &[String], _statistics: &Statistics) -> Result<()> {
        Ok(())
    }

    /// Is called after a file's last block, and gives the warnings about that file.
    ///
    /// # Errors
    /// To refuse the file, of which nothing has been published yet.
    fn end(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
