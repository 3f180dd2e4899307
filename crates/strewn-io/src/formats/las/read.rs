//! Reads LAS and LAZ.

use strewn::exec::Executor;

use super::compression::Codec;
use super::container::Container;
use super::fields::{self, EXACT_NOTE, EXACT_PREFIX, Extra, NO_POSITION_NOTE};
use super::header::{POINT_LEN, Summary};
use crate::Cloud;
use crate::error::{Result, ensure};
use crate::records::{self, Block, Layout};
use crate::source::Source;

pub(crate) fn read(source: &Source, exec: &dyn Executor) -> Result<Cloud<'static>> {
    let (container, metadata, points) = Container::read(source)?;
    let (header, extras) = (&container.header, fields::extras(&container)?);
    let mut fields = fields::standard(header.point_format())?.0;
    fields.extend(extras.iter().map(|extra| extra.field.clone()));
    let (axes, len, count) = (fields::axes(header), header.get(POINT_LEN), header.count()?);
    ensure!(
        count > 0 || header.is_compressed() || points.len() < len,
        "the header claims no points, but records follow it: its writer did not finish"
    );
    let layout = Layout { axes, fields, len, is_big_endian: false };

    let (mut cloud, summaries) = if header.is_compressed() {
        let codec = Codec::of(&container)?;
        let chunks = codec.chunks(source, points, count)?;
        let rows: Vec<_> = chunks.iter().map(|chunk| chunk.count).collect();
        records::decode_blocks(&layout, &rows, exec, |number, block: &mut Block<'_>| {
            let mut summary = Summary::EMPTY;
            codec.decode(source, &chunks[number], |records| {
                summary.add(&Summary::of(records, header));
                block.push(records);
            })?;
            Ok(summary)
        })?
    } else {
        records::read(source, points, count, &layout, exec, |records| Summary::of(records, header))?
    };
    let mut summary = Summary::EMPTY;
    summaries.iter().for_each(|part| summary.add(part));
    cloud.metadata = metadata;
    cloud.metadata.insert(super::FINGERPRINT.into(), summary.fingerprint());
    for extra in &extras {
        restore(&mut cloud, extra)?;
    }
    cloud.attributes = records::join_lanes(cloud.attributes)?;
    Ok(cloud)
}

/// Puts back what the writer moved to extra bytes because a standard field could not hold it.
fn restore(cloud: &mut Cloud<'static>, extra: &Extra) -> Result<()> {
    let (note, name) = (extra.note(), extra.field.name.as_str());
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
