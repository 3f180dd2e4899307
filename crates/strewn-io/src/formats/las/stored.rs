//! Scaled numbers that `f64` cannot tell apart, such as nanoseconds in 64 bits. A cloud has their
//! values in a column, and what the file stored in its metadata, which is what is written back.

use strewn::{DType, memory};

use crate::attribute::Attribute;
use crate::cloud::Metadata;
use crate::error::{Result, excerpt};
use crate::numbers::{self, Lane};
use crate::records::{Field, Values};

/// With a field's name, the key of the metadata.
const KEY: &str = "las.stored.";

/// The field without its scale, if that may lose digits.
pub(super) fn unscaled(field: &Field) -> Option<Field> {
    const WIDEST_OFFSET: f64 = (1u64 << 46) as f64;
    let is_wide = field.dtype.size() == 8 || field.dtype.is_float();
    let mut units = field.units.iter();
    let may_lose = units.any(|units| is_wide || (units.offset / units.scale).abs() > WIDEST_OFFSET);
    may_lose.then(|| Field { units: vec![], ..field.clone() })
}

/// Keeps a field's stored numbers, unless their values give them back.
pub(super) fn keep(field: &Field, stored: &Attribute<'_>, metadata: &mut Metadata) -> Result<()> {
    let mut again = stored.to_f64()?;
    for (number, units) in again.iter_mut().zip(field.units.iter().cycle()) {
        *number = units.stored(units.value(*number));
    }
    if Attribute::from_f64("", field.dtype, field.width, &again)?.bytes() != stored.bytes() {
        metadata.insert(format!("{KEY}{}", field.name), memory::copied(stored.bytes())?);
    }
    Ok(())
}

/// The field and the numbers to write for `values`: those that were kept if they still give them.
/// Otherwise the values, and what is lost if any were kept.
pub(super) fn recall<'a>(
    field: &Field,
    values: Values<'a>,
    metadata: &'a Metadata,
) -> Result<((Field, Values<'a>), Option<String>)> {
    let kept = metadata.get(&format!("{KEY}{}", field.name)).filter(|_| !field.units.is_empty());
    let Some(bytes) = kept else { return Ok(((field.clone(), values), None)) };
    let first = Lane { dtype: field.dtype, start: 0, stride: field.width * field.dtype.size() };
    let stored = Values { bytes, first };
    let rows = values.bytes.len() / values.first.stride;
    let mut is_current = bytes.len() == rows * first.stride && values.first.dtype == DType::F64;
    let mut old = memory::zeros(rows)?;
    let mut new = memory::zeros::<f64>(rows)?;
    for (lane, units) in field.units.iter().enumerate() {
        numbers::load(bytes, stored.lane(lane).first, &mut old);
        numbers::load(values.bytes, values.lane(lane).first, &mut new);
        let is_same = |(&old, new): (&f64, &f64)| units.value(old).to_bits() == new.to_bits();
        is_current &= old.iter().zip(&new).all(is_same);
    }
    Ok(if is_current {
        ((Field { units: vec![], ..field.clone() }, stored), None)
    } else {
        ((field.clone(), values), Some(last_digits(&field.name)))
    })
}

/// What any other format loses.
pub(super) fn carried(metadata: &Metadata) -> impl Iterator<Item = String> {
    metadata.keys().filter_map(|key| key.strip_prefix(KEY)).map(last_digits)
}

fn last_digits(name: &str) -> String {
    format!("the last digits of {}, which float64 cannot hold", excerpt(name))
}
