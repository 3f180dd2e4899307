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
    /// Whether outputs may have gained heights since they were labelled.
    takes_heights: bool,
    /// Each input's checksum, which is taken once.
    inputs: Vec<OnceLock<Option<String>>>,
}

impl Records {
    pub(crate) fn new(model: &str, options: String, takes_heights: bool, files: usize) -> Self {
        let run = json!({"strewn": env!("CARGO_PKG_VERSION"), "model": model, "options": options});
        Self { run, takes_heights, inputs: vec![OnceLock::new(); files] }
    }

    /// The checksum of an input. Ask before it is read, in case it changes during the run.
    pub(crate) fn input(&self, survey: &Survey<'_>, file: usize) -> Option<&String> {
        self.inputs[file].get_or_init(|| checksum(&survey.files[file])).as_ref()
    }

    /// None unless all files are regular ones that can be read.
    fn record(&self, survey: &Survey<'_>, file: usize, output: &Path) -> Option<Value> {
        let needed = survey.needed_by(file);
        let inputs = needed.iter().map(|&each| self.input(survey, each));
        let mut record = self.run.clone();
        record["output"] = checksum(output)?.into();
        record["inputs"] = json!(inputs.collect::<Option<Vec<_>>>()?);
        record["own"] = needed.partition_point(|&other| other < file).into();
        Some(record)
    }

    /// Whether `output` is what this run would write for the input with this number.
    pub(crate) fn is_current(&self, survey: &Survey<'_>, file: usize, output: &Path) -> bool {
        let Value::Object(mut stored) = stored(output) else { return false };
        stored.retain(|key, _| key != "warnings" && !(key == "heights" && self.takes_heights));
        Some(stored.into()) == self.record(survey, file, output)
    }

    pub(crate) fn save(&self, survey: &Survey<'_>, file: usize, output: &Path) -> Result<()> {
        let Some(mut record) = self.record(survey, file, output) else {
            // An earlier run's record must not be taken for this one's. There may be none.
            let _ = fs::remove_file(path_of(output));
            return Ok(());
        };
        record["warnings"] = survey.warnings(file).into();
        store(output, &record)
    }

    /// What was said when an output was made, here or elsewhere.
    pub(crate) fn warnings(&self, output: &Path) -> Vec<String> {
        serde_json::from_value(stored(output)["warnings"].clone()).unwrap_or_default()
    }

    /// Whether a current output has heights above the ground that these outputs now have.
    pub(crate) fn has_heights(&self, output: &Path, needed: &[&Path]) -> bool {
        stored(output)["heights"] == sources(needed)
    }

    /// Notes that a current output has been given those heights.
    pub(crate) fn add_heights(
        &self,
        output: &Path,
        needed: &[&Path],
        warnings: Vec<String>,
    ) -> Result<()> {
        let mut record @ Value::Object(_) = stored(output) else { return Ok(()) };
        record["output"] = checksum(output).into();
        record["heights"] = sources(needed);
        record["warnings"] = warnings.into();
        store(output, &record)
    }
}

/// The checksums of the inputs that gave these outputs their classes.
fn sources(outputs: &[&Path]) -> Value {
    outputs.iter().map(|output| stored(output)["inputs"].clone()).collect()
}

/// Null if there is none.
fn stored(output: &Path) -> Value {
    serde_json::from_slice(&fs::read(path_of(output)).unwrap_or_default()).unwrap_or_default()
}

fn store(output: &Path, record: &Value) -> Result<()> {
    let folder = output.with_file_name(FOLDER);
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    // One that is cut short matches no run, so it need not appear atomically.
    let path = path_of(output);
    fs::write(&path, format!("{record:#}\n")).map_err(at(&path))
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
