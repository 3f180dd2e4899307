//! What made each output, so that a resumed run redoes those that would now differ.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::error::{Result, at};
use crate::inputs::Survey;

/// The hidden folder, beside the outputs, that holds a record for each.
const FOLDER: &str = ".strewn";

/// Writes and compares records. They name no path and no time, so files may move.
pub(crate) struct Records {
    /// The version, the model and the options.
    run: Value,
    /// Each input's checksum, which is taken once.
    inputs: Vec<OnceLock<Option<String>>>,
}

impl Records {
    pub(crate) fn new(model: &str, options: String, files: usize) -> Self {
        let run = json!({"strewn": env!("CARGO_PKG_VERSION"), "model": model, "options": options});
        Self { run, inputs: vec![OnceLock::new(); files] }
    }

    /// The checksum of an input. Ask before it is read, in case it changes during the run.
    pub(crate) fn input(&self, survey: &Survey<'_>, file: usize) -> Option<&String> {
        self.inputs[file].get_or_init(|| checksum(&survey.files[file])).as_ref()
    }

    /// None unless all files are regular ones that can be read.
    fn record(&self, survey: &Survey<'_>, file: usize, output: &Path) -> Option<String> {
        let needed = survey.needed_by(file);
        let inputs = needed.iter().map(|&each| self.input(survey, each));
        let mut record = self.run.clone();
        record["output"] = checksum(output)?.into();
        record["inputs"] = json!(inputs.collect::<Option<Vec<_>>>()?);
        record["own"] = needed.partition_point(|&other| other < file).into();
        Some(format!("{record:#}\n"))
    }

    /// Whether `output` is what this run would write for the input with this number.
    pub(crate) fn is_current(&self, survey: &Survey<'_>, file: usize, output: &Path) -> bool {
        fs::read_to_string(path_of(output))
            .is_ok_and(|stored| Some(stored) == self.record(survey, file, output))
    }

    pub(crate) fn save(&self, survey: &Survey<'_>, file: usize, output: &Path) -> Result<()> {
        let Some(record) = self.record(survey, file, output) else { return Ok(()) };
        let folder = output.with_file_name(FOLDER);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        // One that is cut short matches no run, so it need not appear atomically.
        let path = path_of(output);
        fs::write(&path, record).map_err(at(&path))
    }
}

fn path_of(output: &Path) -> PathBuf {
    let mut name = output.file_name().unwrap_or_default().to_owned();
    name.push(".json");
    output.with_file_name(FOLDER).join(name)
}

/// A regular file's length and CRC-32.
fn checksum(path: &Path) -> Option<String> {
    let len = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    let mut file = File::open(path).ok()?;
    let mut hasher = crc32fast::Hasher::new();
    let mut bytes = [0; 1 << 16];
    loop {
        match file.read(&mut bytes).ok()? {
            0 => return Some(format!("{len}:{:08x}", hasher.finalize())),
            count => hasher.update(&bytes[..count]),
        }
    }
}
