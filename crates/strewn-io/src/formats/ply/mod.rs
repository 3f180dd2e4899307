//! PLY, in ASCII and both byte orders. Of a mesh, the vertices are the points.

mod body;
mod halves;
mod header;
mod read;
mod write;

use strewn::exec::Executor;

use super::codec::{Codec, Decoder, Encoder, starts_with};
use super::whole;
use crate::cloud::Metadata;
use crate::error::Result;
use crate::options::{Encoding, Format, ReadOptions, WriteOptions};
use crate::source::Source;

/// The key of the metadata that holds the header's comments, a line each.
const COMMENTS: &str = "ply.comments";

pub(super) struct Ply;

impl Codec for Ply {
    fn sniff(&self, head: &[u8]) -> bool {
        starts_with(head, b"ply\n") || starts_with(head, b"ply\r")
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

    fn create(&self, _: Format, options: &WriteOptions) -> Box<dyn Encoder> {
        let encoding = options.encoding.unwrap_or(Encoding::Binary);
        whole::encoder(move |file, cloud, _, exec| write::write(file, cloud, encoding, exec))
    }

    fn carried(&self, _: &Metadata) -> Vec<String> {
        vec![]
    }
}
