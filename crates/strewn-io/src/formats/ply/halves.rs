//! PLY has no 64-bit integers, and most readers refuse a file that declares one. So those that no
//! other type holds, such as times in nanoseconds, are stored as two halves.

use strewn::DType;

use crate::Attribute;
use crate::error::Result;
use crate::numbers::Lane;
use crate::records::{IS_NATIVE_BIG, Values};

const LOW: &str = "[low]";
const HIGH: &str = "[high]";

pub(super) fn low(name: &str) -> String {
    format!("{name}{LOW}")
}

/// The name, the type and the values of each half.
pub(super) fn split<'a>(name: &str, whole: Values<'a>) -> Vec<(String, DType, Values<'a>)> {
    let high = if whole.first.dtype.is_signed() { DType::I32 } else { DType::U32 };
    let half = |suffix, dtype, is_second| {
        let words = Values { first: Lane { dtype, ..whole.first }, ..whole };
        (format!("{name}{suffix}"), dtype, words.lane(usize::from(is_second)))
    };
    vec![half(LOW, DType::U32, IS_NATIVE_BIG), half(HIGH, high, !IS_NATIVE_BIG)]
}

/// Joins each pair of columns that [`split`] named.
pub(super) fn join(columns: Vec<Attribute<'static>>) -> Result<Vec<Attribute<'static>>> {
    let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
    let is_free =
        |stem: &&str| !crate::names::is_reserved(stem) && !names.iter().any(|name| name == stem);
    let is_half = |half: &Attribute<'_>| {
        half.row_bytes() == 4 && matches!(half.dtype(), DType::U32 | DType::I32)
    };
    let mut joined = Vec::new();
    let mut rest = columns.into_iter().peekable();
    while let Some(low) = rest.next() {
        let stem = low.name.strip_suffix(LOW).filter(is_free).filter(|_| is_half(&low));
        let high = stem.and_then(|stem| {
            rest.next_if(|high| high.name.strip_suffix(HIGH) == Some(stem) && is_half(high))
        });
        let Some((stem, high)) = stem.zip(high) else {
            joined.push(low);
            continue;
        };
        let dtype = if high.dtype().is_signed() { DType::I64 } else { DType::U64 };
        let mut whole = Attribute::zeros(stem, dtype, low.rows(), 1)?;
        let [lows, highs] = [&low, &high].map(|half| bytemuck::cast_slice::<u8, u32>(half.bytes()));
        let values: &mut [u64] = bytemuck::cast_slice_mut(whole.bytes_mut());
        for (value, (&low, &high)) in values.iter_mut().zip(lows.iter().zip(highs)) {
            *value = (u64::from(high) << 32) | u64::from(low);
        }
        joined.push(whole);
    }
    Ok(joined)
}
