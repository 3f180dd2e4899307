//! Opens the model that a subcommand names.

use std::path::Path;

use anyhow::Result;
use strewn::exec::Executor;
use strewn_model::{Model, Segmenter, Tiles};

use crate::report::{about, warn};

/// The model, once it is known to label clouds in tiles of this side.
pub(crate) fn open(path: &Path, tile: Option<f64>, exec: &dyn Executor) -> Result<Model> {
    let model = Model::open(path, exec).map_err(about(path))?;
    let tiles = tile.map_or(Tiles::Automatic, Tiles::Size);
    let buffer = Segmenter::new(&model, tiles).map_err(about(path))?.overlap();
    if let Some((side, buffer)) = tile.zip(buffer)
        && side < buffer / 4.0
    {
        let advice = "so larger tiles would be much faster";
        warn(path, format_args!("every tile needs a buffer of {buffer:.1} around it, {advice}"));
    }
    Ok(model)
}
