//! Points as lines of text: XYZ, PTS and CSV, and the ASCII forms of PLY and PCD.

mod cells;
mod columns;
mod dialect;
pub(crate) mod lines;
pub(crate) mod number;
mod table;
pub(crate) mod typed;
mod write;

use strewn::exec::Executor;
pub(crate) use write::write_records;

use super::codec::{Codec, Decoder, Encoder};
use super::whole;
use crate::cloud::Metadata;
use crate::error::Result;
use crate::options::{Format, ReadOptions, WriteOptions};
use crate::source::Source;

pub(super) struct Text;

impl Codec for Text {
    fn sniff(&self, _: &[u8]) -> bool {
        false
    }

    fn open(
        &self,
        source: Source,
        format: Format,
        options: &ReadOptions,
        exec: &dyn Executor,
    ) -> Result<Box<dyn Decoder>> {
        Ok(whole::decoder(format, table::read(&source, options, exec)?))
    }

    fn create(&self, format: Format, _: &WriteOptions) -> Box<dyn Encoder> {
        whole::encoder(move |file, cloud, _, exec| write::write(file, cloud, format, exec))
    }

    fn carried(&self, _: &Metadata) -> Vec<String> {
        vec![]
    }
}
