//! Writes LAS and LAZ, some chunks at a time.

use std::fs::File;
use std::ops::Range;

use strewn::exec::Executor;

use super::compression::Codec;
use super::container::Container;
use super::copc::{self, Index};
use super::copy::{CHUNKS, Copier};
use super::file::Frame;
use super::header::{GLOBAL_ENCODING, MINOR_VERSION, TIME_OFFSET};
use super::octree::{self, Records};
use super::plan::Plan;
use super::statistics::{PointStats, Ranges, SPAN_KEY};
use super::{fields, grid, system};
use crate::cloud::{Cloud, Metadata};
use crate::error::{Result, ensure};
use crate::formats::codec::Encoder;
use crate::formats::whole;
use crate::notes::Notes;
use crate::options::{Format, WriteOptions};
use crate::report::Report;
use crate::stream::stream;

/// Points that lie on the grid of their own file are written as they come. Others are gathered,
/// since their scale depends on all of them.
pub(super) struct LasEncoder {
    /// They name the format.
    options: WriteOptions,
    parts: Option<Box<dyn Encoder>>,
}

impl LasEncoder {
    pub(super) fn new(options: &WriteOptions) -> Self {
        Self { options: options.clone(), parts: None }
    }
}

impl Encoder for LasEncoder {
    fn append(
        &mut self,
        file: &mut File,
        cloud: &Cloud<'_>,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        let options = self.options.clone();
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(match Container::kept_in(&cloud.metadata)? {
                _ if cloud.metadata.contains_key(CHUNKS) => {
                    Box::new(Copier::begin(file, cloud, report)?)
                }
                Some(own) if grid::is_on(cloud, own.header.units()) => {
                    Box::new(Draft::begin(file, Some(own), cloud, &options, false, report)?)
                }
                _ => whole::encoder(move |file, cloud, report, exec| {
                    write(file, cloud, &options, report, exec)
                }),
            }),
        };
        parts.append(file, cloud, report, exec)
    }

    fn finish(
        self: Box<Self>,
        file: &mut File,
        last: Option<&Cloud<'_>>,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        match self.parts {
            Some(parts) => parts.finish(file, last, report, exec),
            None => write(file, last.unwrap_or(&Cloud::default()), &self.options, report, exec),
        }
    }
}

fn write(
    file: &mut File,
    cloud: &Cloud<'_>,
    options: &WriteOptions,
    report: &mut Report,
    exec: &dyn Executor,
) -> Result<()> {
    if cloud.metadata.contains_key(CHUNKS) {
        return Box::new(Copier::begin(file, cloud, report)?).finish(
            file,
            Some(cloud),
            report,
            exec,
        );
    }
    let own = Container::kept_in(&cloud.metadata)?;
    let draft = Draft::begin(file, own, cloud, options, true, report)?;
    Box::new(draft).finish(file, Some(cloud), report, exec)
}

/// A file whose header is not yet final.
struct Draft {
    frame: Frame,
    plan: Plan,
    /// For a file that may be COPC, whose chunks are known only when all records are.
    gathered: Option<Gathered>,
    /// The number of points that were given.
    count: usize,
    /// Records that wait for their chunk to fill, or for a chunk for every thread.
    waiting: Vec<u8>,
    ranges: Ranges,
    /// The ranges that the source had.
    read: Metadata,
}

struct Gathered {
    records: Records,
    old: Option<Index>,
    must_be_copc: bool,
}

/// Gives the container the version and the kind of system that the point formats from 6 on need.
fn upgrade(container: &mut Container, is_copc: bool) -> Result<()> {
    let minor = container.header.get(MINOR_VERSION);
    let has_offset = minor == 5 && container.header.get(GLOBAL_ENCODING) & TIME_OFFSET != 0;
    ensure!(
        !(is_copc && has_offset),
        "its times have an offset, which COPC's LAS 1.4 cannot state: write plain LAZ"
    );
    if is_copc || minor < 4 {
        container.make_version_1_4();
    }
    system::upgrade(container);
    Ok(())
}

impl Draft {
    /// Lays the file out for `cloud`, which is all of the points or the first of them.
    fn begin(
        file: &mut File,
        own: Option<Container>,
        cloud: &Cloud<'_>,
        options: &WriteOptions,
        is_whole: bool,
        report: &mut Report,
    ) -> Result<Self> {
        let own_header = own.as_ref().map(|own| &own.header);
        let (units, corner) = match own_header {
            Some(own) if !is_whole => (own.units(), own.bounds().unwrap_or_default()[0]),
            _ => grid::choose(cloud, own_header, report)?,
        };
        let mut container =
            own.unwrap_or_else(|| system::container_for(&Notes::kept_in(&cloud.metadata)));
        container.header.set_units(units);
        let is_compressed = options.format == Some(Format::Laz);
        let old = Index::of(&container);
        let must_be_copc = options.is_copc || (old.is_some() && report.is_in_place);
        if must_be_copc && !is_compressed {
            report.omit("the COPC index");
        }
        copc::remove_index(&mut container, report);
        if options.is_copc || options.point_format.is_some() {
            upgrade(&mut container, options.is_copc)?;
        }

        let plan = Plan::new(&mut container, cloud, corner, is_whole, options, report)?;
        let extras = fields::extras(&container, &mut Report::default())?;
        let ranges = Ranges::new(&container.header, &extras)?;
        let codec = is_compressed.then(|| Codec::new(&container.header)).transpose()?;
        let mut frame = Frame::new(container);
        let mut gathered = None;
        if is_compressed && (must_be_copc || old.is_some()) {
            gathered =
                Some(Gathered { records: Records::new(plan.record_len()), old, must_be_copc });
        } else {
            frame.start(file, codec)?;
        }
        let waiting = Vec::new();
        Ok(Self { frame, plan, gathered, count: 0, waiting, ranges, read: Metadata::new() })
    }

    fn add(
        &mut self,
        file: &mut File,
        cloud: Option<&Cloud<'_>>,
        is_last: bool,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        let part = cloud.map(|cloud| self.plan.bind(cloud, self.count, report)).transpose()?;
        let len = self.plan.record_len();
        let rows = cloud.map_or(0, Cloud::len);
        let held = self.waiting.len() / len;
        // Rows are counted from the first that waits.
        let pack = |rows: Range<usize>| match &part {
            Some(part) => part.pack(rows.start.saturating_sub(held)..rows.end.saturating_sub(held)),
            None => Ok(vec![]),
        };
        let codec = self.frame.codec.clone();
        let block = codec.as_ref().and_then(Codec::chunk_size).unwrap_or((1 << 20) / len);
        let ready = match held + rows {
            all if is_last => all,
            all if all >= block * exec.threads() => all / block * block,
            _ => 0,
        };

        let known = self.ranges.clone();
        let header = &self.frame.container.header.clone();
        let encode = |rows: Range<usize>| {
            let waiting = &self.waiting[rows.start.min(held) * len..rows.end.min(held) * len];
            let mut records = pack(rows)?;
            let mut ranges = known.clone();
            records.splice(..0, waiting.iter().copied());
            ranges.take(&records);
            let stats = PointStats::of(&records, header);
            let bytes = if let Some(codec) = &codec { codec.encode(&records)? } else { records };
            Ok((stats, ranges, bytes))
        };
        stream(ready, block, exec, encode, |(stats, ranges, bytes)| {
            self.frame.stats.add(&stats);
            self.ranges.add(&ranges);
            match &mut self.gathered {
                Some(gathered) => gathered.records.push(&bytes),
                None => self.frame.push(file, &bytes, stats.returns.iter().sum()),
            }
        })?;
        self.waiting.drain(..ready.min(held) * len);
        self.waiting.append(&mut pack(ready..held + rows)?);

        if let Some(cloud) = cloud.filter(|_| rows > 0 || self.count == 0) {
            let ranges = cloud.metadata.iter().filter(|entry| entry.0.starts_with(SPAN_KEY));
            self.read = ranges.map(|(key, span)| (key.clone(), span.clone())).collect();
        }
        self.count += rows;
        Ok(())
    }
}

impl Encoder for Draft {
    fn append(
        &mut self,
        file: &mut File,
        cloud: &Cloud<'_>,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.add(file, Some(cloud), false, report, exec)
    }

    fn finish(
        mut self: Box<Self>,
        file: &mut File,
        last: Option<&Cloud<'_>>,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.add(file, last, true, report, exec)?;
        self.ranges.state_in(&mut self.frame.container, &self.read);
        let Some(Gathered { records, old, must_be_copc }) = self.gathered else {
            return self.frame.finish(file, None);
        };
        octree::write(file, self.frame, records, old, must_be_copc, self.ranges.times(), exec)
    }
}
