//! Labels a cloud that is in memory, by the rules for files.

use strewn::exec::Executor;
use strewn_io::Cloud;
use strewn_model::{Model, Progress};

use crate::error::{Result, ensure};
use crate::inputs::{CLASSIFICATION, Options, PointFilter, column};
use crate::pipeline::Pipeline;
use crate::points::{LABEL, as_code, collect};

/// What [`label_cloud`] found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloudCodes {
    /// Each point's code: its own if LAS's rules keep that, and -1 if it has none.
    pub codes: Vec<i32>,
    /// What its user should know.
    pub warnings: Vec<String>,
}

/// Labels a cloud as its file would be: in the model's unit, and with LAS's withheld points and
/// noise hidden. `mask` hides further points.
///
/// # Errors
/// If its file would be refused, memory runs out, or `progress` stops the work.
pub fn label_cloud(
    model: &Model,
    cloud: &Cloud<'_>,
    mask: Option<&[bool]>,
    options: &Options,
    progress: &mut Progress<'_>,
    exec: &dyn Executor,
) -> Result<CloudCodes> {
    let (mut pipeline, _) = Pipeline::of_model(model, options, false)?;
    pipeline.input.keep_marked_noise(model);
    let count = cloud.len();
    let masked = mask.map_or(count, <[bool]>::len);
    ensure!(
        masked == count,
        "the mask of hidden points has {masked} values, but there are {count} points"
    );
    let mut filter = PointFilter::new(&pipeline.input, cloud)?;
    filter.locate(cloud.positions());
    let reserved = filter.hidden(cloud)?;
    let hidden =
        collect((0..count).map(|row| reserved[row] || mask.is_some_and(|mask| mask[row])))?;
    let (added, warnings) =
        pipeline.run_cloud(cloud, &filter, &hidden, &[LABEL.into()], progress, exec)?;

    let old = column(cloud, CLASSIFICATION);
    let codes = added[LABEL].iter().enumerate().map(|(row, &label)| {
        let own = old.map(|old| old.get(row) as i32);
        let is_kept = reserved[row] || (own.is_some() && own == filter.kept_class.map(i32::from));
        if is_kept { own } else { as_code(label).map(i32::from) }.unwrap_or(-1)
    });
    Ok(CloudCodes { codes: collect(codes)?, warnings })
}
