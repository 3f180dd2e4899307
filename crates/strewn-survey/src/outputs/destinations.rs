//! Where labelled files go. That is settled first, so that a slip in a name costs no long wait.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf, is_separator};

use strewn_io::{Format, WriteOptions};

use crate::error::{Result, at, ensure};
use crate::inputs::Inputs;

fn holds_classes(format: Format) -> bool {
    !matches!(format, Format::Kitti | Format::Nuscenes)
}

/// The file that each input's labelled points go to, and whether `output` is their folder.
pub(crate) fn of(
    inputs: &Inputs,
    output: &Path,
    options: &WriteOptions,
) -> Result<(Vec<PathBuf>, bool)> {
    let is_folder = output.is_dir() || output.to_string_lossy().ends_with(is_separator);
    if inputs.is_single && !is_folder {
        // `format` is about inputs, so a message about this extension must not offer it.
        Format::from_path(output)?;
        ensure!(
            holds_classes(options.format_for(output)?),
            "{}: a .bin file has no place for classes: write .ply, .pcd, .las or .csv",
            output.display()
        );
        strewn_io::check_writable(output)?;
        return Ok((vec![output.to_owned()], false));
    }
    ensure!(
        is_folder || (!output.exists() && Format::from_path(output).is_err()),
        "{}: with several inputs, a folder or a list, the output must be a folder",
        output.display()
    );
    let real = |path: &Path| fs::canonicalize(path).ok();
    let sources = inputs.files.iter().filter_map(|input| Some((real(input)?, input)));
    let sources: HashMap<_, _> = sources.collect();
    let mut paths = Vec::new();
    let mut taken = HashMap::new();
    for (input, name) in inputs.files.iter().zip(&inputs.names) {
        let mut path = output.join(name);
        if !Format::from_path(&path).is_ok_and(holds_classes) {
            path.set_extension("ply");
        }
        options.format_for(&path)?;
        // Some file systems ignore letter case.
        let rival = taken.insert(path.to_string_lossy().to_lowercase(), input);
        let [own, to] = [input, &path].map(|path| path.display());
        ensure!(
            rival.is_none(),
            "{} and {own} would both be written to {to}",
            rival.unwrap_or(input).display()
        );
        let victim = real(&path).and_then(|real| sources.get(&real));
        ensure!(
            victim.is_none_or(|victim| strewn_io::is_same_file(victim, input)),
            "{own} would be written to {to}, which is another input"
        );
        paths.push(path);
    }
    Ok((paths, true))
}

/// Makes the outputs' folders, and tries whether a file can appear in each.
pub(crate) fn prepare(outputs: &[PathBuf]) -> Result<()> {
    for folder in BTreeSet::from_iter(outputs.iter().filter_map(|path| path.parent())) {
        fs::create_dir_all(folder).map_err(at(folder))?;
        tempfile::tempfile_in(folder).map_err(at(folder))?;
    }
    Ok(())
}
