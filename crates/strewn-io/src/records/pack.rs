//! From columns to records.

use std::io::Write;
use std::ops::Range;

use strewn::exec::Executor;
use strewn::{DType, memory};

use super::layout::{BLOCK_BYTES, Field, STEP_BYTES, WHOLE, is_foreign, rows_in};
use crate::Attribute;
use crate::error::Result;
use crate::names::AXES;
use crate::numbers::{self, Lane, Limits};
use crate::stream::stream;

/// Consecutive lanes of a column, which a field is filled from.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) first: Lane,
}

impl<'a> Values<'a> {
    pub(crate) fn of(attribute: &'a Attribute<'_>, first_lane: usize) -> Self {
        let dtype = attribute.dtype();
        let stride = attribute.row_bytes();
        let first = Lane { dtype, start: first_lane * dtype.size(), stride };
        Self { bytes: attribute.bytes(), first }
    }

    pub(crate) fn of_axis(positions: &'a [[f64; 3]], axis: usize) -> Self {
        let first = Lane { dtype: DType::F64, start: 8 * axis, stride: 24 };
        Self { bytes: bytemuck::cast_slice(positions), first }
    }

    /// The same values from a later lane on.
    pub(crate) fn lane(self, lane: usize) -> Self {
        let start = self.first.start + lane * self.first.dtype.size();
        Self { first: Lane { start, ..self.first }, ..self }
    }

    /// The first row whose first value `limits` do not allow, and that value.
    pub(crate) fn misfit(self, limits: Limits) -> Option<(usize, f64)> {
        numbers::misfit(self.bytes, self.first, limits)
    }
}

/// Fields, and the values of each. Bytes that no field has are zero.
#[derive(Default)]
pub(crate) struct Packer<'a> {
    pub(crate) fields: Vec<(Field, Values<'a>)>,
    pub(crate) len: usize,
    pub(crate) is_big_endian: bool,
}

impl<'a> Packer<'a> {
    /// Makes the record longer by a field.
    pub(crate) fn append(&mut self, field: Field, values: Values<'a>) {
        let field = Field { start: self.len, ..field };
        self.len = field.end();
        self.fields.push((field, values));
    }

    /// Starts with x, y and z, in `f32` if that loses nothing and else in `f64`.
    pub(crate) fn of_positions(positions: &'a [[f64; 3]]) -> Self {
        let is_single = |value: &f64| f64::from(*value as f32) == *value || value.is_nan();
        let is_single = positions.as_flattened().iter().all(is_single);
        let dtype = if is_single { DType::F32 } else { DType::F64 };
        let mut packer = Self::default();
        for (axis, name) in AXES.into_iter().enumerate() {
            packer.append(Field::new(name, dtype, 1, 0), Values::of_axis(positions, axis));
        }
        packer
    }

    /// Writes the records of `rows` rows.
    pub(crate) fn write(
        &self,
        file: &mut dyn Write,
        rows: usize,
        exec: &dyn Executor,
    ) -> Result<()> {
        let emit = |records: Vec<u8>| Ok(file.write_all(&records)?);
        stream(rows, self.block_rows(), exec, |rows| self.pack(rows), emit)
    }

    /// The number of rows that one task should pack.
    pub(crate) fn block_rows(&self) -> usize {
        rows_in(BLOCK_BYTES, self.len)
    }

    /// The records of these rows. A value that its field lacks becomes the nearest that it has.
    pub(crate) fn pack(&self, rows: Range<usize>) -> Result<Vec<u8>> {
        let mut records = memory::zero_rows(rows.len(), self.len)?;
        let step = rows_in(STEP_BYTES, self.len);
        let mut spare = vec![0.0; step];
        for (records, first) in records.chunks_mut(step * self.len).zip(rows.step_by(step)) {
            let spare = &mut spare[..records.len() / self.len];
            for (field, values) in &self.fields {
                let stride = values.first.stride;
                let bytes = &values.bytes[first * stride..][..spare.len() * stride];
                self.pack_field(field, Values { bytes, ..*values }, records, spare);
                if is_foreign(self.is_big_endian) {
                    field.swap_bytes(records, self.len);
                }
            }
        }
        Ok(records)
    }

    fn pack_field(&self, field: &Field, values: Values<'_>, records: &mut [u8], spare: &mut [f64]) {
        let Values { bytes, first } = values;
        if field.mask != WHOLE {
            let shift = field.mask.trailing_zeros();
            let slots = records.chunks_exact_mut(self.len).map(|record| &mut record[field.start]);
            let put = |slot: &mut u8, value: u8| *slot |= value.min(field.mask >> shift) << shift;
            if first.dtype == DType::U8 && first.stride == 1 {
                slots.zip(bytes).for_each(|(slot, &value)| put(slot, value));
            } else {
                numbers::load(bytes, first, spare);
                slots.zip(&*spare).for_each(|(slot, &value)| put(slot, value as u8));
            }
            return;
        }
        for lane in 0..field.width {
            let from = values.lane(lane).first;
            let to = field.lane(lane, self.len);
            if from.dtype == to.dtype && field.units.is_empty() {
                numbers::copy(bytes, from, records, to);
                continue;
            }
            numbers::load(bytes, from, spare);
            if let Some(units) = field.units.get(lane) {
                spare.iter_mut().for_each(|value| *value = units.stored(*value));
            }
            numbers::store(spare, to, records);
        }
    }
}
