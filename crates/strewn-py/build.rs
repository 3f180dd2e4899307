//! With the feature `onnx-library`, builds ONNX Runtime's operator library for the wheel to carry.
//!
//! It must not be part of the extension, which only a Python process can load. A package has one
//! shared library, and maturin builds one package, so this runs a second build.

use std::env::{self, VarError};
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_FEATURE_ONNX_LIBRARY") == Err(VarError::NotPresent) {
        return Ok(());
    }
    for source in ["../strewn/src", "../strewn-onnx", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let out = env::var("OUT_DIR")?;
    let target = env::var("TARGET")?;
    let folder = Path::new(&out).join("target");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--release", "--manifest-path=../strewn-onnx/Cargo.toml"])
        .args(["--target", &target, "--target-dir"])
        .arg(&folder)
        .stdout(std::io::stderr())
        .status()?;
    if !status.success() {
        return Err("the operator library did not build".into());
    }
    let name = match env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        "windows" => "strewn_onnx.dll",
        "macos" => "libstrewn_onnx.dylib",
        _ => "libstrewn_onnx.so",
    };
    std::fs::copy(folder.join(target).join("release").join(name), Path::new(&out).join(name))?;
    Ok(())
}
