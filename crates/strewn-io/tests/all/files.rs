//! Temporary files, and reading them with the default options.

use std::fs;
use std::path::{Path, PathBuf};

use strewn::exec::Serial;
use strewn_io::{Cloud, ReadOptions, Reader};

pub fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}-{name}", std::process::id()))
}

pub fn open(path: &Path) -> Reader {
    strewn_io::open(path, &ReadOptions::default(), &Serial).unwrap()
}

pub fn read(path: &Path) -> Cloud<'static> {
    strewn_io::read(path, &ReadOptions::default(), &Serial).unwrap()
}

/// The bytes of a file, which is then removed.
pub fn taken(path: &Path) -> Vec<u8> {
    let bytes = fs::read(path).unwrap();
    fs::remove_file(path).unwrap();
    bytes
}
