//! Writes LAS and LAZ.

use std::io::{Seek, SeekFrom, Write};

use strewn::DType;
use strewn::exec::Executor;

use super::compression::{CODEC, Codec};
use super::container::Container;
use super::header::{COMPRESSED, POINT_FORMAT, Summary};
use super::{fields, grid, plan};
use crate::cloud::is_finite;
use crate::error::{Result, ensure};
use crate::stream::stream;
use crate::{Attribute, Cloud};

pub(crate) fn write(
    file: &mut (impl Write + Seek),
    cloud: &Cloud<'_>,
    compress: bool,
    exec: &dyn Executor,
) -> Result<()> {
    // The header is finished last, so a pipe would get a file that claims the wrong points.
    ensure!(file.stream_position().is_ok(), "LAS and LAZ cannot be written to a pipe");
    let own = Container::kept_in(&cloud.metadata)?;
    let old_extras = own.as_ref().map(fields::extras).transpose()?.unwrap_or_default();
    let own_units = own.as_ref().map(|own| own.header.units());
    let bounds = cloud.bounds().unwrap_or_else(|| {
        [own_units.map_or([0.0; 3], |units| units.map(|units| units.offset)); 2]
    });
    let units = grid::choose(cloud, bounds, own_units)?;
    let mut container = own.unwrap_or_else(Container::new);
    container.header.set_units(units);
    // COPC's index describes chunks that are not written again.
    container.remove(|record| record.user() == "copc");

    let (defaults, unplaced) = (single_returns(cloud)?, unplaced(cloud)?);
    let packer = plan::arrange(&mut container, old_extras, cloud, &defaults, unplaced.as_ref())?;
    let codec = compress.then(|| Codec::new(&container.header)).transpose()?;
    if let Some(codec) = &codec {
        codec.describe(&mut container)?;
        container.header.set(POINT_FORMAT, container.header.point_format() | COMPRESSED);
    } else {
        container.remove(|record| record.is(CODEC));
    }
    let mut head = container.head();
    // LAZ points start with the position of their chunk table.
    head.extend(compress.then_some([0; 8]).iter().flatten());
    file.write_all(&head)?;

    let corner = [0, 1, 2]
        .map(|axis| (units[axis].stored(bounds[0][axis]).round_ties_even() as i32).to_le_bytes());
    let encode = |rows: std::ops::Range<usize>| {
        let mut records = packer.pack(rows.clone())?;
        if let Some(unplaced) = &unplaced {
            let points = records.chunks_exact_mut(packer.len).zip(unplaced.bytes_of(rows));
            for (record, _) in points.filter(|(_, flag)| **flag != 0) {
                record[..12].copy_from_slice(corner.as_flattened());
            }
        }
        let summary = Summary::of(&records, &container.header);
        Ok((summary, if let Some(codec) = &codec { codec.encode(&records)? } else { records }))
    };
    let (mut summary, mut sizes) = (Summary::EMPTY, Vec::new());
    let block = codec.as_ref().map_or(packer.block_rows(), Codec::chunk_size);
    stream(cloud.len(), block, exec, encode, |(part, bytes)| {
        summary.add(&part);
        sizes.push(bytes.len());
        Ok(file.write_all(&bytes)?)
    })?;

    let points_end = head.len() + sizes.iter().sum::<usize>();
    let table = codec.map(|codec| codec.table(&sizes)).transpose()?.unwrap_or_default();
    file.write_all(&table)?;
    file.write_all(&container.tail(points_end + table.len()))?;
    let is_unchanged = cloud.metadata.get(super::FINGERPRINT) == Some(&summary.fingerprint());
    if !is_unchanged || own_units != Some(units) {
        container.header.describe(&summary)?;
    }
    let mut head = container.head();
    head.extend(compress.then_some((points_end as u64).to_le_bytes()).iter().flatten());
    file.seek(SeekFrom::Start(0))?;
    Ok(file.write_all(&head)?)
}

/// The return fields that a cloud lacks. Zero is not allowed there, so each point is return 1 of 1.
fn single_returns(cloud: &Cloud<'_>) -> Result<Vec<Attribute<'static>>> {
    let names = ["return_number", "number_of_returns"].into_iter();
    let ones = |name| {
        let mut ones = Attribute::zeros(name, DType::U8, cloud.len(), 1)?;
        ones.bytes_mut().fill(1);
        Ok(ones)
    };
    names.filter(|name| cloud.attribute(name).is_none()).map(ones).collect()
}

/// A flag for each point whose position is not finite, if there is one. LAS has no NaN, so such a
/// point keeps its row by being withheld, in the lowest corner of the bounds.
fn unplaced(cloud: &Cloud<'_>) -> Result<Option<Attribute<'static>>> {
    if cloud.positions().iter().all(is_finite) {
        return Ok(None);
    }
    let mut flags = Attribute::zeros("no_position", DType::U8, cloud.len(), 1)?;
    for (flag, position) in flags.bytes_mut().iter_mut().zip(cloud.positions()) {
        *flag = u8::from(!is_finite(position));
    }
    Ok(Some(flags))
}
