//! LAS 1.0 to 1.5, and its compressed form LAZ.

mod arrange;
mod chunks;
mod compression;
mod container;
mod copc;
mod copy;
mod fields;
mod file;
mod grid;
mod header;
mod layers;
mod octree;
mod plan;
mod read;
mod spool;
mod statistics;
mod stored;
mod system;
mod vlr;
mod write;

use std::path::{Path, PathBuf};

use container::{Container, WAVEFORMS};
use header::{EXTERNAL_WAVEFORMS, GLOBAL_ENCODING};
use strewn::exec::Executor;
pub(crate) use system::notes_of;

use super::codec::{Codec, Decoder, Encoder};
use crate::cloud::{Metadata, PATH};
use crate::error::Result;
use crate::options::{Format, ReadOptions, WriteOptions};
use crate::report::Report;
use crate::source::Source;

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
        _: &dyn Executor,
    ) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(read::LasDecoder::open(source, format)?))
    }

    fn create(&self, _: Format, options: &WriteOptions) -> Box<dyn Encoder> {
        Box::new(write::LasEncoder::new(options))
    }

    fn carried(&self, metadata: &Metadata) -> Vec<String> {
        let Ok(Some(own)) = Container::kept_in(metadata) else { return vec![] };
        let waveforms = own.find(WAVEFORMS).next().map(|_| "the waveforms".to_owned());
        waveforms.into_iter().chain(stored::carried(metadata)).collect()
    }

    fn report_early(&self, metadata: &Metadata, report: &mut Report) {
        let Ok(Some(own)) = Container::kept_in(metadata) else { return };
        if has_external_waveforms(&own) && self.sidecar(metadata).is_none() {
            report.remark("its header points to waveforms, but the source has no .wdp file");
        }
    }

    fn sidecar(&self, metadata: &Metadata) -> Option<PathBuf> {
        Container::kept_in(metadata).ok()?.filter(has_external_waveforms)?;
        let source = Path::new(str::from_utf8(metadata.get(PATH)?).ok()?);
        let beside = ["wdp", "WDP", "wdz"].map(|extension| source.with_extension(extension));
        beside.into_iter().find(|path| path.is_file())
    }
}

fn has_external_waveforms(container: &Container) -> bool {
    container.header.get(GLOBAL_ENCODING) & EXTERNAL_WAVEFORMS != 0
}
