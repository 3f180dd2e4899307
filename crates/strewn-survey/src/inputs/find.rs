//! The files that a user's arguments stand for.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use strewn_io::Format;

use crate::error::{Result, at, ensure};
use crate::observer::Observer;

/// The endings of files that go with a cloud, and hold no points.
const COMPANIONS: [&str; 4] = ["lax", "lasx", "prj", "wdp"];

/// Files, in the order in which they were named.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inputs {
    /// The files. They may not exist.
    pub files: Vec<PathBuf>,
    /// Whether one file was named, and not a folder or a list that happens to hold one.
    pub is_single: bool,
    /// Each file's path below the folder that was named, or else its name.
    pub names: Vec<PathBuf>,
    /// Each folder that holds other files too, and a message that names them.
    pub warnings: Vec<(PathBuf, String)>,
}

impl Inputs {
    /// Each argument is a file, a folder with point clouds in it or its subfolders, or `@` and a
    /// text file with one file or folder on each line.
    ///
    /// # Errors
    /// If a folder or a list cannot be read, or holds no point cloud.
    pub fn find(arguments: &[impl AsRef<Path>]) -> Result<Self> {
        let mut inputs = Self::default();
        for argument in arguments.iter().map(AsRef::as_ref) {
            let list = argument.to_str().and_then(|text| text.strip_prefix('@'));
            let named = match list.filter(|_| !argument.exists()) {
                Some(list) => listed(list.as_ref())?,
                None => vec![argument.to_owned()],
            };
            for path in named {
                if path.is_dir() {
                    inputs.add_folder(&path)?;
                } else {
                    inputs.names.push(path.file_name().unwrap_or("cloud".as_ref()).into());
                    inputs.files.push(path);
                }
            }
        }
        ensure!(!inputs.files.is_empty(), "no input was given");
        inputs.is_single =
            matches!((arguments, &inputs.files[..]), ([one], [file]) if one.as_ref() == file);
        Ok(inputs)
    }

    /// Drops what was found in `output` as a subfolder of an input, since an earlier run wrote that.
    ///
    /// # Errors
    /// If no file is left.
    pub fn without(mut self, output: &Path) -> Result<Self> {
        let Ok(real) = fs::canonicalize(output) else { return Ok(self) };
        let is_input = |(file, name): &(PathBuf, PathBuf)| {
            let mut subfolders = file.ancestors().take(name.components().count()).skip(1);
            !subfolders.any(|folder| fs::canonicalize(folder).is_ok_and(|folder| folder == real))
        };
        (self.files, self.names) = self.files.into_iter().zip(self.names).filter(is_input).unzip();
        ensure!(
            !self.files.is_empty(),
            "{}: all inputs are in this output folder",
            output.display()
        );
        Ok(self)
    }

    /// Passes on the warnings.
    pub fn warn(&self, observer: &dyn Observer) {
        self.warnings.iter().for_each(|(folder, message)| observer.warn(folder, message));
    }

    /// In order of name. Beside clouds of other kinds, `.txt` files are taken for notes and lists.
    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let names = files_below(folder)?;
        let is_cloud = |name: &PathBuf| Format::from_path(name).is_ok();
        let is_note = |name: &PathBuf| ending(name) == "txt";
        let takes_notes = names.iter().filter(|name| is_cloud(name)).all(is_note);
        let (clouds, others): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| is_cloud(name) && (takes_notes || !is_note(name)));
        let passed_over = passed_over(&others);
        ensure!(
            !clouds.is_empty(),
            "{}: this folder holds no point cloud{}",
            folder.display(),
            passed_over
                .map(|names| format!(" that strewn reads, only {names}"))
                .unwrap_or_default()
        );
        self.warnings
            .extend(passed_over.map(|names| (folder.into(), format!("passed over {names}"))));
        self.files.extend(clouds.iter().map(|name| folder.join(name)));
        self.names.extend(clouds);
        Ok(())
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

/// The sorted paths, from `root`, of all files below it that are not hidden.
fn files_below(root: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    let mut pending = vec![PathBuf::new()];
    let mut seen = HashSet::new();
    while let Some(below) = pending.pop() {
        let folder = root.join(&below);
        // A link may lead back up.
        if !seen.insert(fs::canonicalize(&folder).map_err(at(&folder))?) {
            continue;
        }
        for entry in fs::read_dir(&folder).map_err(at(&folder))? {
            let entry = entry.map_err(at(&folder))?;
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                let list = if entry.path().is_dir() { &mut pending } else { &mut names };
                list.push(below.join(entry.file_name()));
            }
        }
        pending.sort_by(|a, b| b.cmp(a));
    }
    names.sort();
    Ok(names)
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A few files of each kind by name, and the number of the rest.
fn passed_over(names: &[PathBuf]) -> Option<String> {
    const NAMED: usize = 5;
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for name in names.iter().filter(|name| !COMPANIONS.contains(&&*ending(name))) {
        kinds.entry(ending(name)).or_default().push(name.display().to_string());
    }
    let listed = kinds.values().map(|names| match names.split_at_checked(NAMED) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} like them", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    });
    (!kinds.is_empty()).then(|| Vec::from_iter(listed).join(", "))
}
