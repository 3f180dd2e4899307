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

use strewn::exec::Executor;

use super::codec::{Codec, Decoder, Encoder};
use super::whole;
use crate::cloud::Metadata;
use crate::error::Result;
use crate::options::{Format, ReadOptions, WriteOptions};
use crate::source::Source;

/// The key of the metadata that tells whether the header's counts and bounds still apply.
const FINGERPRINT: &str = "las.fingerprint";

pub(super) struct Las;

impl Codec for Las {
    fn sniff(&self, head: &[u8]) -> bool {
        head.starts_with(b"LASF") && head.contains(&0)
    }

    fn open(
        &self,
        source: Source,
        format: Format,
        _: &ReadOptions,
        exec: &dyn Executor,
    ) -> Result<Box<dyn Decoder>> {
        Ok(whole::decoder(format, read::read(&source, exec)?))
    }

    fn create(&self, format: Format, _: &WriteOptions) -> Box<dyn Encoder> {
        whole::encoder(move |file, cloud, _, exec| {
            write::write(file, cloud, format == Format::Laz, exec)
        })
    }

    fn carried(&self, _: &Metadata) -> Vec<String> {
        vec![]
    }
}
