//! A cluster's task for `--height`.

use anyhow::{Context, Result};
use strewn_survey::{Heights, Observer};

use crate::arguments::AddHeights;
use crate::watcher::Watcher;

pub(crate) fn run(arguments: &AddHeights) -> Result<()> {
    let AddHeights { part, ground_class, attribute, clouds } = arguments;
    let pool = clouds.reading.pool()?;
    let files = &clouds.inputs;
    let path = files.get(*part).context("there is no such part")?;
    let watcher = Watcher::new(files);
    let attribute = attribute.as_deref();
    let options = clouds.options();
    let mut heights = Heights::new(files, &[], attribute, ground_class, &options, &watcher, &pool)?;
    let warnings = heights.add(*part, &Vec::from_iter(0..files.len()), &pool);
    for warning in warnings.map_err(|error| error.about(path))? {
        watcher.warn(path, &warning);
    }
    Ok(())
}
