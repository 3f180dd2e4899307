//! PLY, in ASCII and both byte orders. Of a mesh, the vertices are the points, and
//! the rest travels in the metadata.

mod body;
mod elements;
mod halves;
mod header;
mod read;
mod spelling;
mod write;

use strewn::exec::Executor;

use super::codec::{Codec, Decoder, Encoder, starts_with};
use super::whole;
use crate::cloud::Metadata;
use crate::error::Result;
use crate::options::{Format, ReadOptions, WriteOptions};
use crate::source::Source;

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
        whole::decoder(format, read::read(&source, exec)?)
    }

    fn create(&self, _: Format, options: &WriteOptions) -> Box<dyn Encoder> {
        let encoding = options.encoding;
        whole::encoder(move |file, cloud, report, exec| {
            write::write(file, cloud, encoding, report, exec)
        })
    }

    fn carried(&self, metadata: &Metadata) -> Vec<String> {
        let header =
            metadata.get(header::HEADER).and_then(|bytes| header::Header::parse(bytes).ok());
        let kept = header.iter().flat_map(|header| elements::kept(header, metadata));
        kept.filter(|kept| kept.1.count > 0).map(|kept| elements::describe(kept.1)).collect()
    }
}
