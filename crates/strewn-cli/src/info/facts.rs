//! What is said of one file.

use serde_json::Value;

pub(super) struct Facts {
    /// For programs.
    pub(super) json: Value,
    /// For people: lines under their headings.
    pub(super) lines: Vec<(&'static str, Vec<String>)>,
}
