//! LAS 1.0 to 1.4, and its compressed form LAZ.

mod compression;
mod container;
mod fields;

use std::borrow::Cow;

use container::Container;
use fields::Field;
use strewn::exec::{Executor, try_map};
use strewn::{DType, memory};

use crate::error::{Result, ensure};
use crate::{Attribute, PointCloud};

pub(crate) fn read(file: &[u8], exec: &dyn Executor) -> Result<PointCloud> {
    let container = Container::parse(file)?;
    let fields = fields::of(&container)?;
    let blocks: Vec<Cow<'_, [u8]>> = if container.is_compressed() {
        compression::decompress(file, &container, exec)?.into_iter().map(Cow::Owned).collect()
    } else {
        vec![stored_records(file, &container)?.into()]
    };
    let records = || blocks.iter().flat_map(|block| block.chunks_exact(container.record_len()));

    let mut cloud = PointCloud { positions: memory::zeros(container.count)?, attributes: vec![] };
    let (scale, offset) = (container.scale(), container.offset());
    for (position, record) in cloud.positions.iter_mut().zip(records()) {
        let units = record.as_chunks::<4>().0;
        for axis in 0..3 {
            position[axis] =
                f64::from(i32::from_le_bytes(units[axis])) * scale[axis] + offset[axis];
        }
    }
    let column = |field: usize| extract(&fields[field], records(), container.count);
    try_map(exec, fields.len(), column)?.into_iter().for_each(|column| cloud.push(column));
    Ok(cloud)
}

fn stored_records<'a>(file: &'a [u8], container: &Container<'_>) -> Result<&'a [u8]> {
    let stored = &file[container.points.clone()];
    let room = stored.len() / container.record_len();
    ensure!(
        container.count <= room,
        "the header claims {} points, but the file has room for {room}: it is truncated or corrupt",
        container.count
    );
    Ok(&stored[..container.count * container.record_len()])
}

fn extract<'a>(
    field: &Field,
    records: impl Iterator<Item = &'a [u8]>,
    count: usize,
) -> Result<Attribute> {
    let mut stored = Attribute::zeros(&field.name, field.dtype, count, field.width)?;
    let size = field.size();
    if size == 1 {
        let (shift, mask) = (field.mask.trailing_zeros(), field.mask);
        let values = stored.bytes_mut().iter_mut().zip(records);
        values.for_each(|(value, record)| *value = (record[field.start] & mask) >> shift);
    } else {
        let values = stored.bytes_mut().chunks_exact_mut(size).zip(records);
        values.for_each(|(value, record)| value.copy_from_slice(&record[field.start..][..size]));
    }
    if cfg!(target_endian = "big") {
        stored.bytes_mut().chunks_exact_mut(field.dtype.size()).for_each(<[u8]>::reverse);
    }
    let Some((scale, offset)) = field.transform else { return Ok(stored) };
    let mut scaled = Attribute::zeros(&field.name, DType::F64, count, field.width)?;
    let values: &mut [f64] = bytemuck::cast_slice_mut(scaled.bytes_mut());
    strewn::with_element!(field.dtype, T => {
        let units = bytemuck::cast_slice::<u8, T>(stored.bytes());
        for ((value, unit), lane) in values.iter_mut().zip(units).zip((0..field.width).cycle()) {
            *value = strewn::Element::to_f64(*unit) * scale[lane] + offset[lane];
        }
    });
    Ok(scaled)
}
