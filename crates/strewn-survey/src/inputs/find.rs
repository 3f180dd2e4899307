//! The files that a user's arguments stand for.

use std::fs;
use std::path::{Path, PathBuf};

use strewn_io::Format;

use crate::error::{Result, at, ensure};

/// Files, in the order in which they were named.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inputs {
    /// The files. They may not exist.
    pub files: Vec<PathBuf>,
    /// Whether one file was named, and not a folder or a list that happens to hold one.
    pub is_single: bool,
}

impl Inputs {
    /// Each argument is a file, a folder of point clouds, or `@` and a text file with one file or
    /// folder on each line.
    ///
    /// # Errors
    /// If a folder or a list cannot be read, or holds no point cloud.
    pub fn find(arguments: &[impl AsRef<Path>]) -> Result<Self> {
        let mut files = Vec::new();
        for argument in arguments.iter().map(AsRef::as_ref) {
            let list = argument.to_str().and_then(|text| text.strip_prefix('@'));
            let named = match list.filter(|_| !argument.exists()) {
                Some(list) => listed(list.as_ref())?,
                None => vec![argument.to_owned()],
            };
            for path in named {
                if path.is_dir() { files.extend(in_folder(&path)?) } else { files.push(path) }
            }
        }
        ensure!(!files.is_empty(), "no input was given");
        let is_single = matches!((arguments, &files[..]), ([one], [file]) if one.as_ref() == file);
        Ok(Self { files, is_single })
    }
}

fn listed(list: &Path) -> Result<Vec<PathBuf>> {
    let bytes = fs::read(list).map_err(at(list))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let name = list.display();
    ensure!(!is_malformed && !text.contains('\0'), "{name}: a list of files must be UTF-8 text");
    let lines = text.split(['\n', '\r']).map(|line| line.trim().trim_matches('"'));
    let place = |line: &str| {
        let beside = list.with_file_name("").join(line);
        [line.into(), beside].into_iter().find(|path: &PathBuf| path.exists())
    };
    let entries = lines
        .filter(|line| !line.is_empty())
        .filter_map(|line| place(line).or_else(|| (!line.starts_with('#')).then(|| line.into())));
    let files: Vec<_> = entries.collect();
    ensure!(!files.is_empty(), "{name}: this list names no file");
    Ok(files)
}

/// In order of name. Beside clouds of other kinds, `.txt` files are taken for notes and lists.
fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(at(folder))? {
        let entry = entry.map_err(at(folder))?;
        let (path, is_hidden) = (entry.path(), entry.file_name().as_encoded_bytes()[0] == b'.');
        if !is_hidden && !path.is_dir() && Format::from_path(&path).is_ok() {
            files.push(path);
        }
    }
    let is_note = |path: &PathBuf| path.extension().is_some_and(|e| e.eq_ignore_ascii_case("txt"));
    if !files.iter().all(is_note) {
        files.retain(|path| !is_note(path));
    }
    ensure!(!files.is_empty(), "{}: this folder holds no point cloud", folder.display());
    files.sort();
    Ok(files)
}
