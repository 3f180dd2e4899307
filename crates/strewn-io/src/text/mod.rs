//! Points as lines of text: XYZ, PTS and CSV, and the ASCII forms of PLY and PCD.

mod cells;
mod columns;
mod dialect;
pub(crate) mod lines;
pub(crate) mod number;
mod table;
pub(crate) mod typed;
mod write;

pub(crate) use table::read;
pub(crate) use write::{write, write_records};
