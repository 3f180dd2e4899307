//! Labels a cloud that is in memory, by the rules for files.

use strewn::exec::Executor;
use strewn::memory;
use strewn_io::Cloud;
use strewn_model::features::{self, Column};
use strewn_model::{Progress, Request, Segmenter};

use crate::census::{self, Census};
use crate::error::{Result, ensure};
use crate::lens::{CLASSIFICATION, Lens, Sight, column, columns};
use crate::points::known;
use crate::units::Units;

/// What [`label_cloud`] found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CloudCodes {
    /// Each point's code: its own if LAS's rules keep that, and -1 if it has none.
    pub codes: Vec<i32>,
    /// Reasons to doubt the codes.
    pub warnings: Vec<String>,
}

/// What a caller adds to a cloud's own account of itself.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Viewing<'a> {
    /// Its units, whatever it states.
    pub units: Option<Units>,
    /// Further points to hide.
    pub hidden: Option<&'a [bool]>,
    /// Further columns for the features, such as one named `z`, which a [`Cloud`] cannot hold.
    pub columns: &'a [Column<'a>],
}

/// Labels a cloud as its file would be: in the model's unit, and with LAS's withheld points and
/// noise hidden.
///
/// # Errors
/// If the cloud lacks a feature or is in degrees, memory runs out, or `progress` stops the work.
pub fn label_cloud(
    segmenter: &mut Segmenter<'_>,
    cloud: &Cloud<'_>,
    Viewing { units, hidden, columns: further }: Viewing<'_>,
    progress: &mut Progress<'_>,
    exec: &dyn Executor,
) -> Result<CloudCodes> {
    let (task, count) = (segmenter.task(), cloud.len());
    let sight = Sight { units, ..Sight::of(task) };
    let lens = Lens::new(&sight, cloud)?;
    let (reserved, mut unseen) = (lens.hidden(cloud)?, lens.hidden(cloud)?);
    if let Some(hidden) = hidden {
        let len = hidden.len();
        ensure!(
            len == count,
            "the mask of hidden points has {len} values, but there are {count} points"
        );
        unseen.iter_mut().zip(hidden).for_each(|(unseen, hidden)| *unseen |= hidden);
    }
    let mut census = Census::new(&lens, sight.metres, count)?;
    census.add(cloud, &unseen, &lens, exec)?;

    let read = lens.attributes.iter().filter_map(|name| column(cloud, name));
    let mut gapped = Vec::new();
    for (column, &no_data) in read.clone().zip(&lens.no_data) {
        let mut values = memory::zeros(if no_data.is_some() { count } else { 0 })?;
        (0..).zip(&mut values).for_each(|(row, value)| *value = known(column.get(row), no_data));
        gapped.push(values);
    }
    let with_gaps = read.zip(&gapped).map(|(column, values)| {
        if values.is_empty() { column } else { Column::new(column.name, values) }
    });
    // A message about a missing attribute lists them all.
    let unread =
        columns(cloud).filter(|each| !lens.attributes.iter().any(|name| name == each.name));
    let all = Vec::from_iter(with_gaps.chain(unread).chain(further.iter().copied()));
    let seen = features::Cloud { positions: &lens.positions(cloud)?, columns: &all };
    let request = Request { hidden: Some(&unseen), own_origin: true, ..Request::default() };
    let labels = segmenter.label_with(seen, request, progress, exec)?;

    let (old, mut codes) = (column(cloud, CLASSIFICATION), memory::zeros(count)?);
    for (row, (code, label)) in codes.iter_mut().zip(&labels.classes).enumerate() {
        let own = old.map(|old| old.get(row) as i32);
        let is_kept = reserved[row] || (own.is_some() && own == lens.kept_class.map(i32::from));
        let given = label.map(|class| task.classes[usize::from(class)].code.into());
        *code = if is_kept { own } else { given }.unwrap_or(-1);
    }
    let warnings = lens.unconverted(task).into_iter().chain(census.doubts(&lens, task)?);
    let warnings = warnings.chain(census::unusual(task, &labels.unusual, count)).collect();
    Ok(CloudCodes { codes, warnings })
}
