//! Parts of a cloud, for formats that must hold all of it.

use std::fs::File;

use strewn::exec::Executor;
use strewn::memory;

use super::codec::{Decoder, Encoder, Summary};
use crate::attribute::Attribute;
use crate::cloud::{Cloud, TABLE};
use crate::colours;
use crate::error::{Result, ensure};
use crate::options::Format;
use crate::report::Report;

struct Held {
    summary: Summary,
    report: Report,
    /// The attributes, with no rows.
    columns: Vec<Attribute<'static>>,
    cloud: Option<Cloud<'static>>,
    taken: usize,
}

pub(super) fn decoder(format: Format, mut cloud: Cloud<'static>) -> Result<Box<dyn Decoder>> {
    if matches!(format, Format::Ply | Format::Pcd | Format::Pts) {
        colours::restore(&mut cloud)?;
    }
    let summary = Summary { format, count: cloud.len(), bounds: None, streams: false };
    let none = |attribute: &Attribute<'_>| attribute.select(&[]).ok();
    let columns = cloud.attributes().iter().filter_map(none).collect();
    Ok(Box::new(Held { summary, report: cloud.report(), columns, cloud: Some(cloud), taken: 0 }))
}

impl Decoder for Held {
    fn summary(&self) -> Summary {
        self.summary
    }

    fn report(&self) -> Report {
        self.report.clone()
    }

    fn schema(&self) -> Cloud<'static> {
        let held = self.cloud.as_ref().map(|cloud| cloud.derive(vec![]));
        Cloud { attributes: self.columns.clone(), ..held.unwrap_or_default() }
    }

    fn next(&mut self, rows: usize, _: &dyn Executor) -> Result<Option<Cloud<'static>>> {
        let Some(mut cloud) = self.cloud.take() else { return Ok(None) };
        let rows = self.taken..cloud.len().min(self.taken.saturating_add(rows));
        if rows.len() == cloud.len() {
            return Ok(Some(cloud));
        }
        // A table's bytes are as large as its points, and a writer uses only the first part's.
        let table = cloud.metadata.remove_entry(TABLE);
        let mut part = copy(&cloud, rows.clone())?;
        part.metadata.extend(table);
        (self.taken, self.cloud) = (rows.end, (rows.end < cloud.len()).then_some(cloud));
        Ok(Some(part))
    }
}

fn copy(cloud: &Cloud<'_>, rows: std::ops::Range<usize>) -> Result<Cloud<'static>> {
    let mut part = cloud.derive(memory::copied(&cloud.positions()[rows.clone()])?);
    let rows: Vec<_> = rows.collect();
    for attribute in cloud.attributes() {
        part.attributes.push(attribute.select(&rows)?);
    }
    Ok(part)
}

/// One cloud of all the parts, with the first one's metadata.
pub(super) fn join(parts: &[Cloud<'_>]) -> Result<Cloud<'static>> {
    let Some(first) = parts.first() else { return Ok(Cloud::default()) };
    let mut cloud = first.derive(parts.iter().map(Cloud::positions).collect::<Vec<_>>().concat());
    let kinds = |part: &Cloud<'_>| -> Vec<_> {
        let kind = |one: &Attribute<'_>| (!one.is_text()).then(|| (one.dtype(), one.width()));
        part.attributes().iter().map(|one| (one.name().to_owned(), kind(one))).collect()
    };
    ensure!(parts.iter().all(|part| kinds(part) == kinds(first)), "its parts differ in attributes");
    for (index, like) in first.attributes().iter().enumerate() {
        let pieces = parts.iter().map(|part| &part.attributes()[index]);
        if like.is_text() {
            let strings = pieces.flat_map(Attribute::strings);
            cloud.attributes.push(Attribute::from_strings(like.name(), strings)?);
            continue;
        }
        let mut whole = Attribute::zeros(like.name(), like.dtype(), cloud.len(), like.width())?;
        let mut rest = whole.bytes_mut();
        for piece in pieces.map(Attribute::bytes) {
            let slots;
            (slots, rest) = rest.split_at_mut(piece.len());
            slots.copy_from_slice(piece);
        }
        cloud.attributes.push(whole);
    }
    Ok(cloud)
}

struct Gathered<F> {
    parts: Vec<Cloud<'static>>,
    write: F,
}

pub(crate) fn encoder(
    write: impl FnOnce(&mut File, &Cloud<'_>, &mut Report, &dyn Executor) -> Result<()> + Send + 'static,
) -> Box<dyn Encoder> {
    Box::new(Gathered { parts: Vec::new(), write })
}

impl<F> Encoder for Gathered<F>
where
    F: FnOnce(&mut File, &Cloud<'_>, &mut Report, &dyn Executor) -> Result<()> + Send,
{
    fn append(
        &mut self,
        _: &mut File,
        cloud: &Cloud<'_>,
        _: &mut Report,
        _: &dyn Executor,
    ) -> Result<()> {
        self.parts.push(copy(cloud, 0..cloud.len())?);
        Ok(())
    }

    fn finish(
        self: Box<Self>,
        file: &mut File,
        last: Option<&Cloud<'_>>,
        report: &mut Report,
        exec: &dyn Executor,
    ) -> Result<()> {
        let Self { mut parts, write } = *self;
        if let (Some(only), []) = (last, &parts[..]) {
            return write(file, only, report, exec);
        }
        parts.extend(last.map(|last| copy(last, 0..last.len())).transpose()?);
        let cloud = if parts.len() == 1 { parts.remove(0) } else { join(&parts)? };
        drop(parts);
        write(file, &cloud, report, exec)
    }
}
