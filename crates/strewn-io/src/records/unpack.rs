//! From records to columns.

use std::sync::{Mutex, PoisonError};

use strewn::exec::{Executor, try_map};
use strewn::{DType, memory};

use super::layout::{BLOCK_BYTES, Field, Layout, STEP_BYTES, WHOLE, is_foreign, rows_in};
use crate::error::{Result, ensure};
use crate::numbers::{self, Lane};
use crate::source::Source;
use crate::{Attribute, Cloud};

/// The rows of a new cloud that one task has yet to fill.
pub(crate) struct Block<'a> {
    layout: &'a Layout,
    positions: &'a mut [[f64; 3]],
    columns: Vec<&'a mut [u8]>,
}

fn column_type(field: &Field) -> DType {
    if field.units.is_empty() { field.dtype } else { DType::F64 }
}

fn take<'a, T>(values: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    values.split_off_mut(..len).expect("a block is given no more rows than it was made for")
}

impl Block<'_> {
    fn take(&mut self, rows: usize) -> Self {
        let columns = self.columns.iter_mut().zip(&self.layout.fields);
        let columns = columns
            .map(|(column, field)| take(column, rows * field.width * column_type(field).size()))
            .collect();
        Self { layout: self.layout, positions: take(&mut self.positions, rows), columns }
    }

    /// Fills the next rows from these records, which it may change.
    pub(crate) fn push(&mut self, records: &mut [u8]) {
        let Layout { axes, fields, len, is_big_endian } = self.layout;
        let mut values = vec![0.0; rows_in(STEP_BYTES, *len)];
        for records in records.chunks_mut(values.len() * len) {
            if is_foreign(*is_big_endian) {
                axes.iter().chain(fields).for_each(|field| field.swap_bytes(records, *len));
            }
            let values = &mut values[..records.len() / len];
            let step = self.take(values.len());
            for (axis, field) in axes.iter().enumerate() {
                load(records, *len, field, 0, values);
                step.positions.iter_mut().zip(&*values).for_each(|(to, &value)| to[axis] = value);
            }
            for (field, column) in fields.iter().zip(step.columns) {
                unpack(records, *len, field, column, values);
            }
        }
    }
}

fn load(records: &[u8], record_len: usize, field: &Field, lane: usize, values: &mut [f64]) {
    numbers::load(records, field.lane(lane, record_len), values);
    if let Some(units) = field.units.get(lane) {
        values.iter_mut().for_each(|value| *value = units.value(*value));
    }
}

fn unpack(records: &[u8], record_len: usize, field: &Field, column: &mut [u8], spare: &mut [f64]) {
    if field.mask != WHOLE {
        let shift = field.mask.trailing_zeros();
        let mask = field.mask;
        for (value, record) in column.iter_mut().zip(records.chunks_exact(record_len)) {
            // Most flags are never set, and a page that is never written takes no memory.
            if record[field.start] & mask != 0 {
                *value = (record[field.start] & mask) >> shift;
            }
        }
        return;
    }
    let dtype = column_type(field);
    for lane in 0..field.width {
        let to = Lane { dtype, start: lane * dtype.size(), stride: field.width * dtype.size() };
        if field.units.is_empty() {
            numbers::copy(records, field.lane(lane, record_len), column, to);
        } else {
            load(records, record_len, field, lane, spare);
            numbers::store(spare, to, column);
        }
    }
}

/// A cloud of blocks with `rows` rows each, which `decode` fills in parallel, and what it returned.
///
/// Memory is touched only as it is filled, so a count that the data contradicts costs next to none.
pub(crate) fn decode_blocks<T: Send>(
    layout: &Layout,
    rows: &[usize],
    exec: &dyn Executor,
    decode: impl Fn(usize, &mut Block<'_>) -> Result<T> + Sync,
) -> Result<(Cloud<'static>, Vec<T>)> {
    let count = rows.iter().sum();
    let mut positions = memory::zeros(count)?;
    let zeros =
        |field: &Field| Attribute::zeros(&field.name, column_type(field), count, field.width);
    let mut attributes = layout.fields.iter().map(zeros).collect::<strewn::Result<Vec<_>>>()?;

    let columns = attributes.iter_mut().map(Attribute::bytes_mut).collect();
    let mut all = Block { layout, positions: &mut positions, columns };
    let blocks: Vec<_> = rows.iter().map(|&rows| Mutex::new(all.take(rows))).collect();
    let results = try_map(exec, blocks.len(), |number| {
        decode(number, &mut blocks[number].lock().unwrap_or_else(PoisonError::into_inner))
    })?;
    Ok((Cloud { attributes, ..Cloud::new(positions) }, results))
}

/// The number of records in each task. All but the last are equal.
pub(crate) fn block_rows(count: usize, record_len: usize) -> Vec<usize> {
    let size = rows_in(BLOCK_BYTES, record_len);
    (0..count).step_by(size).map(|first| size.min(count - first)).collect()
}

/// Reads `count` records from these bytes of a file, and shows each block of them to `inspect`.
pub(crate) fn read<T: Send>(
    source: &Source,
    bytes: std::ops::Range<usize>,
    count: usize,
    layout: &Layout,
    exec: &dyn Executor,
    inspect: impl Fn(&[u8]) -> T + Sync,
) -> Result<(Cloud<'static>, Vec<T>)> {
    let room = bytes.len() / layout.len;
    ensure!(
        count <= room,
        "the header claims {count} points, but the file has room for {room}: it is truncated or corrupt"
    );
    let rows = block_rows(count, layout.len);
    decode_blocks(layout, &rows, exec, |number, block| {
        let start = bytes.start + number * rows[0] * layout.len;
        let mut records = source.read(start..start + rows[number] * layout.len)?;
        let result = inspect(&records);
        block.push(&mut records);
        Ok(result)
    })
}
