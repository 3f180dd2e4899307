//! PCD, the Point Cloud Library's format: ASCII, binary and compressed.

mod header;
mod lzf;
mod read;
mod write;

use header::{NO_VIEWPOINT, VIEWPOINT};
use strewn::exec::Executor;

use super::codec::{Codec, Decoder, Encoder, starts_with};
use super::whole;
use crate::cloud::Metadata;
use crate::error::Result;
use crate::options::{Format, ReadOptions, WriteOptions};
use crate::source::Source;

pub(super) struct Pcd;

impl Codec for Pcd {
    fn sniff(&self, head: &[u8]) -> bool {
        let has_fields = memchr::memmem::find(head, b"\nFIELDS ").is_some();
        starts_with(head, b"# .pcd") || (starts_with(head, b"version ") && has_fields)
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
        let numbers = |pose: &str| {
            pose.split(' ').map(|word| word.parse().ok()).collect::<Vec<Option<f64>>>()
        };
        let pose = metadata.get(VIEWPOINT).map(|pose| numbers(&String::from_utf8_lossy(pose)));
        let pose = pose.filter(|pose| *pose != numbers(NO_VIEWPOINT));
        pose.map(|_| "the sensor's viewpoint".to_owned()).into_iter().collect()
    }
}
