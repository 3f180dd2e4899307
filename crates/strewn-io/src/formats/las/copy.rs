//! Writes LAZ by copying its source's layers, where only the classes change or attributes are added.
//!
//! The reader decides whether that can be done, and then puts each part's chunks in its metadata.

use std::fs::File;

use strewn::DType;
use strewn::exec::{Executor, try_map};

use super::arrange::{self, Slot};
use super::compression::{Chunk, Codec};
use super::container::Container;
use super::copc::{self, Index};
use super::fields::{self, Extra};
use super::file::Frame;
use super::header::{POINT_LEN, VERSION_1_4_BYTES};
use super::layers::{CONTEXT, LayeredChunk};
use crate::cloud::{Cloud, Metadata};
use crate::error::{Result, ensure, malformed};
use crate::formats::codec::Encoder;
use crate::names;
use crate::numbers::{Limits, nearest};
use crate::options::{Format, WriteOptions};
use crate::records::{Field, Packer, Values};
use crate::report::Report;

/// The keys of the metadata that hold a part's chunks, and the names of the attributes to add.
pub(super) const CHUNKS: &str = "las.copy.chunks";
const ADDED: &str = "las.copy.added";
/// Present if the file's COPC index lists its chunks.
const IS_INDEXED: &str = "las.copy.indexed";

/// What the writer needs in the metadata, if a file can be copied with these attributes set.
pub(super) fn plan(
    schema: &Cloud<'_>,
    codec: &Codec,
    chunks: &[Chunk],
    options: &WriteOptions,
    changed: &[&str],
) -> Option<Metadata> {
    let own = Container::kept_in(&schema.metadata).ok()??;
    let added: Vec<_> = changed.iter().copied().filter(|&name| name != CONTEXT[0]).collect();
    let is_new = |name: &&str| schema.attribute(name).is_none() && names::standard(name).is_none();
    let extras = fields::extras(&own, &mut Report::default()).ok()?;
    let can_add = added.iter().all(is_new)
        && codec.has_usual_versions(&own.header)
        && extras.iter().all(|extra| extra.descriptor.is_some());
    let is_indexed = own.header.bytes().len() == VERSION_1_4_BYTES
        && Index::of(&own).is_some_and(|index| index.lists(chunks));
    let is_regular = |size| chunks.iter().rev().skip(1).all(|chunk| chunk.count == size);
    // The reader puts such a copy in place of the stored value, by which the classes are coded.
    let hides_context = |extra: &Extra| {
        extra.field.name.strip_prefix(names::EXACT_PREFIX).is_some_and(|of| CONTEXT.contains(&of))
    };
    let can_copy = codec.is_layered
        && !extras.iter().any(hides_context)
        && codec.chunk_size().is_none_or(is_regular)
        && options.format == Some(Format::Laz)
        && options
            .point_format
            .is_none_or(|format| usize::from(format) == own.header.point_format())
        && (is_indexed || !(options.is_copc || own.records().any(|record| record.is_copc())))
        && (added.is_empty() || can_add);
    let mut plan = Metadata::from([(ADDED.into(), added.join("\0").into())]);
    plan.extend(is_indexed.then(|| (IS_INDEXED.into(), Vec::new())));
    can_copy.then_some(plan)
}

pub(super) struct Copier {
    frame: Frame,
    index: Option<Index>,
    /// The length of the source's records, and of what comes before a chunk's layers.
    record_len: usize,
    preamble_len: usize,
    added: Vec<(String, Slot)>,
}

impl Copier {
    pub(super) fn begin(file: &mut File, first: &Cloud<'_>, report: &mut Report) -> Result<Self> {
        let own = Container::kept_in(&first.metadata)?;
        let mut container = own.ok_or_else(|| malformed!("its points came with no LAS header"))?;
        let mut codec = Codec::of(&container)?;
        let record_len = container.header.get(POINT_LEN);
        let preamble_len = codec.preamble_len();
        let index = Index::of(&container).filter(|_| first.metadata.contains_key(IS_INDEXED));
        copc::remove_index(&mut container, report);
        if index.is_some() {
            copc::reserve_info(&mut container);
        }
        let names = String::from_utf8_lossy(first.kept(ADDED));
        let names: Vec<_> = names.split_terminator('\0').collect();
        let slots = arrange::add_extras(&mut container, first, &names, report)?;
        if !slots.is_empty() {
            codec = Codec::new(&container.header)?.with_chunk_size(codec.chunk_size());
        }
        let named = |slot: Slot| (first.attributes()[slot.attribute].name().to_owned(), slot);
        let added = slots.into_iter().map(named).collect();
        let mut frame = Frame::new(container);
        frame.start(file, Some(codec))?;
        Ok(Self { frame, index, record_len, preamble_len, added })
    }

    /// Packs what changes in each point.
    fn changes<'a>(&self, cloud: &'a Cloud<'_>) -> Result<Packer<'a>> {
        let column =
            |name: &str| cloud.attribute(name).ok_or_else(|| malformed!("a part lacks '{name}'"));
        let mut packer = Packer::default();
        for name in CONTEXT {
            let values = Values::of(column(name)?, 0);
            if let Some((_, value)) = values.misfit(Limits::of(DType::U8)) {
                return Err(malformed!("'{name}' is {value}, but LAS holds only 0 to 255"));
            }
            packer.append(Field::new(name, DType::U8, 1, 0), values);
        }
        for (name, slot) in &self.added {
            ensure!(slot.lane < column(name)?.width(), "its parts differ in attributes");
            packer.append(slot.field.clone(), Values::of(column(name)?, slot.lane));
        }
        Ok(packer)
    }

    fn count_in_header(&mut self, cloud: &Cloud<'_>) {
        let units = self.frame.container.header.units();
        let stats = &mut self.frame.stats;
        for corner in cloud.bounds().into_iter().flatten() {
            for axis in 0..3 {
                let stored = nearest(units[axis].stored(corner[axis])) as i32;
                stats.low[axis] = stats.low[axis].min(stored);
                stats.high[axis] = stats.high[axis].max(stored);
            }
        }
        let numbers = cloud.attribute(CONTEXT[1]).map_or(&[][..], |numbers| numbers.bytes());
        numbers.iter().for_each(|number| stats.returns[usize::from(number & 0x0f)] += 1);
    }
}

impl Encoder for Copier {
    fn append(
        &mut self,
        file: &mut File,
        cloud: &Cloud<'_>,
        _: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        let mut bytes = cloud.kept(CHUNKS);
        let mut chunks = Vec::new();
        let mut rows = 0;
        while let Some(chunk) = LayeredChunk::take(&mut bytes, self.record_len, self.preamble_len) {
            rows += chunk.count;
            chunks.push((rows - chunk.count..rows, chunk));
        }
        ensure!(rows == cloud.len(), "its points are not those of the chunks that are copied");
        let changes = self.changes(cloud)?;
        let rewritten = try_map(exec, chunks.len(), |number| {
            let (rows, chunk) = &chunks[number];
            Result::Ok(chunk.rewrite(&changes.pack(rows.clone())?, changes.len)?)
        })?;
        self.count_in_header(cloud);
        let mut pairs = rewritten.iter().zip(&chunks);
        pairs.try_for_each(|(bytes, (rows, _))| self.frame.push(file, bytes, rows.len()))
    }

    fn finish(
        mut self: Box<Self>,
        file: &mut File,
        last: Option<&Cloud<'_>>,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        last.map_or(Ok(()), |last| self.append(file, last, report, exec))?;
        self.frame.finish(file, self.index.as_ref())
    }
}
