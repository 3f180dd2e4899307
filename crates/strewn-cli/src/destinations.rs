//! Where results go. That is settled first, so that a slip in a name costs no long wait.

use std::collections::HashMap;
use std::path::{Path, PathBuf, is_separator};

use anyhow::{Result, bail, ensure};
use strewn_io::Format;

use crate::arguments::Settings;
use crate::report::about;

/// Refuses a path at which no file can appear.
pub(crate) fn check_place(path: &Path) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    ensure!(!path.is_dir(), "{}: this is a folder, not a file", path.display());
    ensure!(folder.is_none_or(Path::is_dir), "{}: its folder does not exist", path.display());
    Ok(())
}

pub(crate) fn check_cloud(path: &Path, settings: &Settings) -> Result<Format> {
    check_place(path)?;
    settings.output_format(path)
}

fn holds_classes(format: Format) -> bool {
    !matches!(format, Format::Kitti | Format::Nuscenes)
}

/// The file that each input's labelled points go to. A folder for them is made if need be.
pub(crate) fn for_labels(
    inputs: &[&PathBuf],
    output: &Path,
    settings: &Settings,
) -> Result<Vec<PathBuf>> {
    let is_folder = output.is_dir() || output.to_string_lossy().ends_with(is_separator);
    if inputs.len() == 1 && !is_folder {
        ensure!(
            holds_classes(check_cloud(output, settings)?),
            "{}: a .bin file has no place for classes: write .ply, .pcd, .las or .csv",
            output.display()
        );
        return Ok(vec![output.to_owned()]);
    }
    ensure!(
        is_folder || (!output.exists() && Format::from_path(output).is_err()),
        "{}: with several inputs the output must be a folder",
        output.display()
    );
    let (mut paths, mut sources) = (Vec::new(), HashMap::new());
    for input in inputs {
        let mut path = output.join(input.file_name().unwrap_or("cloud".as_ref()));
        if !Format::from_path(&path).is_ok_and(holds_classes) {
            path.set_extension("ply");
        }
        settings.output_format(&path)?;
        // Some file systems ignore letter case.
        if let Some(other) = sources.insert(path.to_string_lossy().to_lowercase(), input) {
            let [other, input, path] = [other, input, &path].map(|path| path.display());
            bail!("{other} and {input} would both be written to {path}");
        }
        paths.push(path);
    }
    std::fs::create_dir_all(output).map_err(about(output))?;
    Ok(paths)
}
