//! The formats of files, each behind a [`Codec`].

pub(crate) mod codec;
mod kept;
mod las;
mod pcd;
mod ply;
mod sweep;
mod text;
pub(crate) mod whole;

use codec::Codec;

use crate::cloud::Metadata;
use crate::options::Format::{self, Csv, Kitti, Las, Laz, Nuscenes, Pcd, Ply, Pts, Tsv, Xyz};

/// Each codec, and the formats that it serves.
const TABLE: [(&dyn Codec, &[Format]); 5] = [
    (&las::Las, &[Las, Laz]),
    (&ply::Ply, &[Ply]),
    (&pcd::Pcd, &[Pcd]),
    (&sweep::Sweep, &[Kitti, Nuscenes]),
    (&text::Text, &[Xyz, Pts, Csv, Tsv]),
];

fn row(format: Format) -> usize {
    TABLE.iter().position(|row| row.1.contains(&format)).expect("every format has a codec")
}

pub(crate) fn codec(format: Format) -> &'static dyn Codec {
    TABLE[row(format)].0
}

/// Whether one codec serves both, so that what is read from one can be written to the other.
pub(crate) fn is_same_family(first: Format, second: Format) -> bool {
    row(first) == row(second)
}

/// What the metadata holds that only formats other than `format` write back.
pub(crate) fn foreign_to(format: Format, metadata: &Metadata) -> impl Iterator<Item = String> {
    let others = TABLE.into_iter().filter(move |row| !row.1.contains(&format));
    let has_no_comments = !matches!(format, Las | Laz | Ply | Pcd | Xyz);
    let system = has_no_comments.then(|| las::notes_of(metadata).system).flatten();
    let system = system.map(|system| format!("the coordinate system, {system}"));
    system.into_iter().chain(others.flat_map(|row| row.0.carried(metadata)))
}

/// The format that the first bytes of a file announce.
pub(crate) fn sniff(head: &[u8]) -> Option<Format> {
    TABLE.iter().find(|row| row.0.sniff(head)).map(|row| row.1[0])
}
