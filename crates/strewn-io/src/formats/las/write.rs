//! Writes LAS and LAZ, some chunks at a time.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;

use strewn::exec::Executor;

use super::compression::{CODEC, Codec};
use super::container::Container;
use super::header::{COMPRESSED, POINT_FORMAT};
use super::plan::Plan;
use super::statistics::{PointStats, Ranges, SPAN_KEY};
use super::vlr::Record;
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
    pub(super) fn new(format: Format, options: &WriteOptions) -> Self {
        Self { options: WriteOptions { format: Some(format), ..options.clone() }, parts: None }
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
    let own = Container::kept_in(&cloud.metadata)?;
    let draft = Draft::begin(file, own, cloud, options, true, report)?;
    Box::new(draft).finish(file, Some(cloud), report, exec)
}

/// A file whose header is not yet final.
struct Draft {
    container: Container,
    plan: Plan,
    codec: Option<Codec>,
    /// The number of points that were given.
    count: usize,
    /// Records that wait for their chunk to fill, or for a chunk for every thread.
    waiting: Vec<u8>,
    sizes: Vec<usize>,
    stats: PointStats,
    ranges: Ranges,
    /// The ranges that the source had.
    read: Metadata,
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
        // The header is finished last, so a pipe would get a file that claims the wrong points.
        ensure!(file.stream_position().is_ok(), "LAS and LAZ cannot be written to a pipe");
        let own_header = own.as_ref().map(|own| &own.header);
        let (units, corner) = match own_header {
            Some(own) if !is_whole => (own.units(), own.bounds().unwrap_or_default()[0]),
            _ => grid::choose(cloud, own_header, report)?,
        };
        let mut container =
            own.unwrap_or_else(|| system::container_for(&Notes::kept_in(&cloud.metadata)));
        container.header.set_units(units);
        // COPC's index describes chunks that are not written again.
        container.remove(Record::is_copc);

        let plan = Plan::new(&mut container, cloud, corner, is_whole, options, report)?;
        let is_compressed = options.format == Some(Format::Laz);
        let codec = is_compressed.then(|| Codec::new(&container.header)).transpose()?;
        if let Some(codec) = &codec {
            codec.describe(&mut container)?;
            container.header.set(POINT_FORMAT, container.header.point_format() | COMPRESSED);
        } else {
            container.remove(|record| record.is(CODEC));
        }
        let extras = fields::extras(&container, &mut Report::default())?;
        let ranges = Ranges::new(&container.header, &extras)?;
        let (waiting, sizes, read) = Default::default();
        let mut draft = Self {
            container,
            plan,
            codec,
            count: 0,
            waiting,
            sizes,
            stats: PointStats::EMPTY,
            ranges,
            read,
        };
        file.write_all(&draft.head(0))?;
        Ok(draft)
    }

    /// What comes before the first chunk. In LAZ it ends with the position of the chunk table.
    fn head(&mut self, table: usize) -> Vec<u8> {
        let mut head = self.container.head();
        head.extend(self.codec.iter().flat_map(|_| (table as u64).to_le_bytes()));
        head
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
        let (len, rows) = (self.plan.record_len(), cloud.map_or(0, Cloud::len));
        let held = self.waiting.len() / len;
        // Rows are counted from the first that waits.
        let pack = |rows: Range<usize>| match &part {
            Some(part) => part.pack(rows.start.saturating_sub(held)..rows.end.saturating_sub(held)),
            None => Ok(vec![]),
        };
        let block = self.codec.as_ref().and_then(Codec::chunk_size).unwrap_or((1 << 20) / len);
        let ready = match held + rows {
            all if is_last => all,
            all if all >= block * exec.threads() => all / block * block,
            _ => 0,
        };

        let known = self.ranges.clone();
        let header = &self.container.header;
        let encode = |rows: Range<usize>| {
            let waiting = &self.waiting[rows.start.min(held) * len..rows.end.min(held) * len];
            let mut records = pack(rows)?;
            let mut ranges = known.clone();
            records.splice(..0, waiting.iter().copied());
            ranges.take(&records);
            let stats = PointStats::of(&records, header);
            let bytes =
                if let Some(codec) = &self.codec { codec.encode(&records)? } else { records };
            Ok((stats, ranges, bytes))
        };
        stream(ready, block, exec, encode, |(stats, ranges, bytes)| {
            self.stats.add(&stats);
            self.ranges.add(&ranges);
            self.sizes.push(bytes.len());
            Ok(file.write_all(&bytes)?)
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
        let PointStats { low, high, returns } = &self.stats;
        self.container.header.set_counts(returns)?;
        self.container.header.set_bounds((self.count > 0).then_some([*low, *high]));
        self.ranges.state_in(&mut self.container, &self.read);

        let points_end = self.head(0).len() + self.sizes.iter().sum::<usize>();
        let table = self.codec.as_ref().map(|codec| codec.table(&self.sizes)).transpose()?;
        let table = table.unwrap_or_default();
        file.write_all(&table)?;
        file.write_all(&self.container.tail(points_end + table.len()))?;
        file.seek(SeekFrom::Start(0))?;
        Ok(file.write_all(&self.head(points_end))?)
    }
}
