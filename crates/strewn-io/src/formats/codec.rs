//! What a format has to provide.

use std::fs::File;
use std::path::PathBuf;

use strewn::exec::Executor;

use crate::cloud::{Cloud, Metadata};
use crate::error::Result;
use crate::options::{Format, ReadOptions, WriteOptions};
use crate::report::Report;
use crate::source::Source;

/// What is known of a file once it is open.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The format that it is read as.
    pub format: Format,
    /// The number of points.
    pub count: usize,
    /// The lowest and the highest corner that its header states, which the points may contradict.
    pub bounds: Option<[[f64; 3]; 2]>,
    /// Whether its points are read only as they are asked for. If not, they are already held.
    pub streams: bool,
}

pub(crate) trait Codec {
    /// Whether the first bytes of a file announce this format.
    fn sniff(&self, head: &[u8]) -> bool;

    fn open(
        &self,
        source: Source,
        format: Format,
        options: &ReadOptions,
        exec: &dyn Executor,
    ) -> Result<Box<dyn Decoder>>;

    fn create(&self, format: Format, options: &WriteOptions) -> Box<dyn Encoder>;

    /// What its reader put in the metadata that a user would miss in another format.
    fn carried(&self, metadata: &Metadata) -> Vec<String>;

    /// Reports what is known before any point is written from a cloud with `metadata`.
    fn report_early(&self, _metadata: &Metadata, _report: &mut Report) {}

    /// A file beside the source of a cloud with `metadata`, which an output needs a copy of.
    fn sidecar(&self, _metadata: &Metadata) -> Option<PathBuf> {
        None
    }
}

pub(crate) trait Decoder: Send {
    fn summary(&self) -> Summary;

    /// What is known before the points are read. The clouds carry this too, and whatever is found
    /// later, if need be on a last one with no points.
    fn report(&self) -> Report;

    /// No points, but every attribute and the metadata.
    fn schema(&self) -> Cloud<'static>;

    /// Allows later parts to lack all attributes but these.
    fn narrow(&mut self, _names: &[&str]) {}

    /// See [`Reader::prepare_rewrite`](crate::Reader::prepare_rewrite).
    fn prepare_rewrite(&mut self, _options: &WriteOptions, _changed: &[&str]) {}

    /// Whether parts that lack attributes can be written whole all the same.
    fn copies_layers(&self) -> bool {
        false
    }

    /// Readies it for [`Self::rewind`], and tells whether it can be.
    fn expect_second_pass(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn rewind(&mut self) {}

    /// About `rows` more points, with the file's metadata. The first call always gives a cloud.
    fn next(&mut self, rows: usize, exec: &dyn Executor) -> Result<Option<Cloud<'static>>>;
}

pub(crate) trait Encoder: Send {
    fn append(
        &mut self,
        file: &mut File,
        cloud: &Cloud<'_>,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()>;

    /// Completes the file. A cloud that is written in one piece comes as `last` alone.
    fn finish(
        self: Box<Self>,
        file: &mut File,
        last: Option<&Cloud<'_>>,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()>;
}

/// Whether `head` starts with `prefix`, in any letter case.
pub(super) fn starts_with(head: &[u8], prefix: &[u8]) -> bool {
    head.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}
