//! Reads LAS and LAZ, some chunks at a time.

use strewn::exec::{Executor, Serial};

use super::chunks;
use super::compression::{Chunk, Codec, Layers};
use super::container::Container;
use super::fields::{self, EXACT_NOTE, Extra, NO_POSITION_NOTE};
use super::header::POINT_LEN;
use super::layers::CONTEXT;
use super::spool::Spool;
use super::statistics::Ranges;
use super::{copy, stored};
use crate::cloud::{Cloud, Metadata};
use crate::error::Result;
use crate::formats::codec::{Decoder, Summary};
use crate::names::{EXACT_PREFIX, split_lane};
use crate::options::{Format, WriteOptions};
use crate::records::{self, Block, Field, Layout};
use crate::report::Report;
use crate::source::Source;

pub(super) struct LasDecoder {
    source: Source,
    summary: Summary,
    report: Report,
    metadata: Metadata,
    codec: Option<Codec>,
    layers: Layers,
    selection: Selection,
    rewrite: Option<Rewrite>,
    /// What the first pass fills, and then what the second reads.
    spool: Option<Spool>,
    spooled: Option<Source>,
    extras: Vec<Extra>,
    chunks: Vec<Chunk>,
    /// The number of chunks that were read, once any part was.
    done: Option<usize>,
    schema: Cloud<'static>,
}

/// What is taken from each record.
#[derive(Clone)]
struct Selection {
    /// The fields that are wanted, and then `rounded` again without their scales.
    layout: Layout,
    rounded: Vec<Field>,
    ranges: Ranges,
}

/// How all its points will be written again.
enum Rewrite {
    /// With this metadata and their chunks, whose layers are copied.
    Copied(Metadata),
    /// From all their fields.
    Encoded(Box<Selection>),
}

impl LasDecoder {
    pub(super) fn open(source: Source, format: Format) -> Result<Self> {
        let mut report = Report::default();
        let mut metadata = Metadata::new();
        let (mut container, area) = Container::read_head(&source, &mut metadata, &mut report)?;
        let mut fields = fields::standard_of(&container.header)?.0;
        let codec = container.header.is_compressed().then(|| Codec::of(&container)).transpose()?;
        let (chunks, end) =
            chunks::locate(&source, &container.header, codec.as_ref(), area.clone(), &mut report)?;
        container.read_tail(&source, end..area.end, &mut metadata, &mut report)?;

        let header = &container.header;
        let extras = fields::extras(&container, &mut report)?;
        fields.extend(extras.iter().map(|extra| extra.field.clone()));
        let axes = fields::axes(header);
        let len = header.get(POINT_LEN);
        let scaled = axes.iter().chain(&fields);
        let (rounded, unscaled): (Vec<_>, Vec<_>) =
            scaled.filter_map(|field| Some((field.clone(), stored::unscaled(field)?))).unzip();
        fields.extend(unscaled);
        let count = chunks::total(&chunks);
        let bounds = header.bounds().filter(|_| count > 0);
        let streams = matches!(source, Source::File { .. });
        let mut reading = Self {
            source,
            summary: Summary { format, count, bounds, streams },
            report,
            metadata,
            codec,
            layers: Layers::all(),
            selection: Selection {
                layout: Layout { axes, fields, len, is_big_endian: false },
                rounded,
                ranges: Ranges::new(header, &extras)?,
            },
            rewrite: None,
            spool: None,
            spooled: None,
            extras,
            chunks,
            done: None,
            schema: Cloud::default(),
        };
        reading.schema = reading.read(0..0, &Serial)?;
        Ok(reading)
    }

    fn read(
        &mut self,
        chunks: std::ops::Range<usize>,
        exec: &dyn Executor,
    ) -> Result<Cloud<'static>> {
        let mut end = chunks::total(&self.chunks[..chunks.start]);
        let chunks = &self.chunks[chunks];
        let rows: Vec<_> = chunks.iter().map(|chunk| chunk.count).collect();
        let mut first_rows = Vec::new();
        for count in &rows {
            first_rows.push(end);
            end += count;
        }
        let Selection { layout, rounded, ranges: all_ranges } = &mut self.selection;
        let decode = |number: usize, block: &mut Block<'_>| {
            let chunk = &chunks[number];
            let mut row = first_rows[number];
            let bytes = row * layout.len..(row + chunk.count) * layout.len;
            let mut ranges = all_ranges.clone();
            let mut take = |records: &mut [u8]| {
                self.spool.iter().try_for_each(|spool| spool.keep(records, layout.len, row))?;
                row += records.len() / layout.len;
                ranges.take(records);
                block.push(records);
                Ok(())
            };
            let mut unread = 0;
            match (&self.spooled, &self.codec) {
                (Some(spooled), _) => take(&mut spooled.read(bytes)?)?,
                (None, Some(codec)) => {
                    unread = codec.decode(&self.source, chunk, self.layers, take)?
                }
                (None, None) => take(&mut self.source.read(chunk.bytes.clone())?)?,
            }
            Ok((ranges, unread))
        };
        let (mut cloud, results) = records::decode_blocks(layout, &rows, exec, decode)?;
        for (ranges, unread) in results {
            all_ranges.add(&ranges);
            if unread > 0 {
                self.report.omit("compressed points beyond those that the header counts");
            }
        }

        cloud.metadata = self.metadata.clone();
        all_ranges.keep_in(&mut cloud.metadata);
        if let (Some(Rewrite::Copied(plan)), Some(codec), None) =
            (&self.rewrite, &self.codec, &self.spool)
        {
            let copies = chunks.iter().map(|chunk| codec.copy_of(&self.source, chunk));
            cloud
                .metadata
                .insert(copy::CHUNKS.into(), copies.collect::<Result<Vec<_>>>()?.concat());
            cloud.metadata.extend(plan.clone());
        }
        self.report.omissions.iter().for_each(|what| cloud.omit(what));
        self.report.remarks.iter().for_each(|what| cloud.remark(what));
        let unscaled = cloud.attributes.split_off(cloud.attributes.len() - rounded.len());
        for (field, numbers) in rounded.iter().zip(&unscaled) {
            stored::keep(field, numbers, &mut cloud.metadata)?;
        }
        for extra in &self.extras {
            restore(&mut cloud, extra)?;
        }
        cloud.attributes = records::join_lanes(cloud.attributes)?;
        Ok(cloud)
    }
}

impl Decoder for LasDecoder {
    fn summary(&self) -> Summary {
        self.summary
    }

    fn report(&self) -> Report {
        self.report.clone()
    }

    fn schema(&self) -> Cloud<'static> {
        self.schema.clone()
    }

    fn narrow(&mut self, names: &[&str]) {
        let marks = self.extras.iter().filter(|extra| extra.note() == NO_POSITION_NOTE);
        let mut marks: Vec<_> = marks.map(|extra| extra.field.name.as_str()).collect();
        marks.extend(CONTEXT.iter().filter(|_| self.copies_layers()));
        let fields = &mut self.selection.layout.fields;
        fields.truncate(fields.len() - std::mem::take(&mut self.selection.rounded).len());
        fields.retain(|Field { name, .. }| {
            let whole = split_lane(name).map(|lane| lane.0).or(name.strip_prefix(EXACT_PREFIX));
            names.iter().chain(&marks).any(|&wanted| wanted == name || Some(wanted) == whole)
        });
        let is_extra = |field: &Field| self.extras.iter().any(|extra| extra.field == *field);
        let names = fields.iter().map(|field| (!is_extra(field)).then_some(field.name.as_str()));
        self.layers = Layers::holding(names);
        self.selection.ranges = Ranges::default();
    }

    fn prepare_rewrite(&mut self, options: &WriteOptions, changed: &[&str]) {
        let plan = |codec| copy::plan(&self.schema, codec, &self.chunks, options, changed);
        self.rewrite = Some(match self.codec.as_ref().and_then(plan) {
            Some(plan) => Rewrite::Copied(plan),
            None => Rewrite::Encoded(Box::new(self.selection.clone())),
        });
    }

    fn copies_layers(&self) -> bool {
        matches!(self.rewrite, Some(Rewrite::Copied(_)))
    }

    fn expect_second_pass(&mut self) -> Result<bool> {
        if self.rewrite.is_none() {
            return Ok(false);
        }
        let Layout { axes, fields, len, .. } = &self.selection.layout;
        let mut kept_len = axes.iter().chain(fields).map(Field::end).fold(0, usize::max);
        if !self.copies_layers() {
            self.layers = Layers::all();
            kept_len = *len;
        }
        self.spool = self.codec.as_ref().map(|_| Spool::new(kept_len)).transpose()?;
        Ok(true)
    }

    fn rewind(&mut self) {
        self.done = None;
        if let Some(Rewrite::Encoded(whole)) = &self.rewrite {
            self.selection = Selection::clone(whole);
            self.layers = Layers::all();
        }
        if let Some(spool) = self.spool.take() {
            self.selection.layout.len = spool.kept_len;
            self.spooled = Some(spool.into_source(self.summary.count));
        }
    }

    fn next(&mut self, rows: usize, exec: &dyn Executor) -> Result<Option<Cloud<'static>>> {
        if self.done == Some(self.chunks.len()) {
            return Ok(None);
        }
        let first = self.done.unwrap_or(0);
        let mut end = first;
        let mut count = 0;
        while count < rows && end < self.chunks.len() {
            count += self.chunks[end].count;
            end += 1;
        }
        let part = self.read(first..end, exec)?;
        self.done = Some(end);
        Ok(Some(part))
    }
}

/// Puts back what the writer moved to extra bytes because a standard field could not hold it.
fn restore(cloud: &mut Cloud<'static>, extra: &Extra) -> Result<()> {
    let note = extra.note();
    let name = extra.field.name.as_str();
    let original = name.strip_prefix(EXACT_PREFIX).filter(|name| cloud.attribute(name).is_some());
    if note == NO_POSITION_NOTE
        && let Some(flags) = cloud.remove_attribute(name)
    {
        let points = cloud.positions.to_mut().iter_mut().zip(flags.bytes());
        points.filter(|(_, flag)| **flag != 0).for_each(|(position, _)| *position = [f64::NAN; 3]);
    } else if note == EXACT_NOTE
        && let Some(original) = original
        && let Some(mut exact) = cloud.remove_attribute(name)
    {
        exact.name = original.to_owned();
        cloud.set_attribute(exact)?;
    }
    Ok(())
}
