//! The ready model, which is part of the program and stands wherever a model's file may.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use strewn::memory;

use crate::error::{Result, ensure};

/// The name of the ready model for airborne LiDAR. A file of this name is `./airborne`.
pub const AIRBORNE: &str = "airborne";

static CONTENTS: &[u8] = include_bytes!("../models/airborne.safetensors");

/// A model's bytes, and how many they are.
pub(crate) fn open(path: &Path) -> Result<(Box<dyn Read>, u64)> {
    if path.as_os_str() == AIRBORNE {
        return Ok((Box::new(CONTENTS), CONTENTS.len() as u64));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), Format, "this is not a file");
    Ok((Box::new(file), metadata.len()))
}

/// The contents of a model's file, or of the ready model for its name. They are not checked.
///
/// # Errors
/// If the file cannot be read.
pub fn read_model(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let (mut source, len) = open(path.as_ref())?;
    let mut contents = memory::zeros(len as usize)?;
    source.read_exact(&mut contents)?;
    Ok(contents)
}
