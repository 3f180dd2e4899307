//! The formats of files, each behind a [`Codec`].

pub(crate) mod codec;
mod las;
mod pcd;
mod ply;
mod sweep;
mod text;
mod whole;

use codec::Codec;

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

/// The format that the first bytes of a file announce.
pub(crate) fn sniff(head: &[u8]) -> Option<Format> {
    TABLE.iter().find(|row| row.0.sniff(head)).map(|row| row.1[0])
}
