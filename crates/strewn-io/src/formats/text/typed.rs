//! Lines of numbers whose types a header states, as in ASCII PLY and PCD.

use strewn::DType;
use strewn::exec::Executor;

use super::lines::{Parsed, Rows};
use super::number::Notation;
use crate::Cloud;
use crate::error::{Result, ensure, excerpt};
use crate::numbers::{self, Lane, nearest};
use crate::records::{Field, Layout, close_up, require_axes};

pub(crate) fn is_filled(line: &str) -> bool {
    !line.trim_ascii_start().is_empty()
}

/// Makes x, y and z `f64`, since text has whatever digits were written, and closes up the fields.
/// Returns the size of their record.
pub(crate) fn widen_axes(fields: &mut [Field]) -> Result<usize> {
    let axes = require_axes(&fields.iter().map(|field| &field.name).collect::<Vec<_>>())?;
    axes.into_iter().for_each(|axis| fields[axis].dtype = DType::F64);
    Ok(close_up(fields))
}

/// Reads `count` lines from a part of a file. Each has the values of `fields`, in their order.
pub(crate) fn read(
    file: &str,
    part: &str,
    count: usize,
    fields: &[Field],
    layout: &Layout,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    let rows = Rows::find(file, part, is_filled, exec);
    ensure!(
        rows.count() == count,
        "the header claims {count} points, but the file has {}: it is truncated or corrupt",
        rows.count()
    );
    let wanted: usize = fields.iter().map(|field| field.width).sum();
    ensure!(
        count.saturating_mul(wanted) <= part.len(),
        "it is too short for {count} points of {wanted} values: it is truncated or corrupt"
    );
    let parse = |(): &mut (), line: &str, record: &mut [u8]| {
        let mut words = line.split_ascii_whitespace();
        let ragged = || {
            let found = line.split_ascii_whitespace().count();
            format!(
                "it has {found} values, but the header names {wanted}: the file is truncated or corrupt"
            )
        };
        for field in fields {
            for slot in record[field.start..field.end()].chunks_exact_mut(field.dtype.size()) {
                store(words.next().ok_or_else(ragged)?, field.dtype, slot)?;
            }
        }
        words.next().map_or(Ok(()), |_| Err(ragged()))
    };
    Ok(rows.parse(layout, &(), exec, parse)?.0)
}

/// Parses a word into the bytes of a `dtype`, in the machine's order.
#[inline]
pub(crate) fn store(word: &str, dtype: DType, slot: &mut [u8]) -> Parsed {
    // A writer may have followed its locale, and here a comma can be nothing but a decimal mark.
    let float = || {
        Notation::POINT.float(word.as_bytes()).or_else(|| Notation::COMMA.float(word.as_bytes()))
    };
    let whole = || float().filter(|&value| nearest(value) == value).map(|value| value as i128);
    let mut put = |bytes: &[u8]| slot.copy_from_slice(bytes);
    macro_rules! integer {
        ($type:ty) => {
            word.parse()
                .ok()
                .or_else(|| whole()?.try_into().ok())
                .map(|value: $type| put(&value.to_ne_bytes()))
        };
    }
    let stored = match dtype {
        DType::I8 => integer!(i8),
        DType::I16 => integer!(i16),
        DType::I32 => integer!(i32),
        DType::I64 => integer!(i64),
        DType::U8 | DType::Bool => integer!(u8),
        DType::U16 => integer!(u16),
        DType::U32 => integer!(u32),
        DType::U64 => integer!(u64),
        DType::F64 => float().map(|value| put(&value.to_ne_bytes())),
        DType::F32 => word
            .parse()
            .ok()
            .or_else(|| Some(float()? as f32))
            .map(|value| put(&value.to_ne_bytes())),
        DType::F16 | DType::BF16 => {
            float().map(|value| numbers::store(&[value], Lane::packed(dtype), slot))
        }
    };
    stored.ok_or_else(|| {
        format!("{} is not a number of type {dtype}: the file is corrupt", excerpt(word))
    })
}
