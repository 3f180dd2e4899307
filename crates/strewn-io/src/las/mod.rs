//! LAS 1.0 to 1.4, and its compressed form LAZ.

mod compression;
mod container;
mod fields;
mod grid;
mod header;
mod plan;
mod read;
mod system;
mod write;

pub(crate) use fields::standard_names;
pub(crate) use read::read;
pub(crate) use write::write;

/// The key of the metadata that tells whether the header's counts and bounds still apply.
const FINGERPRINT: &str = "las.fingerprint";
