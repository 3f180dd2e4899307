//! A table in a cloud's metadata: its bytes, and the options that they were read with.
//!
//! Keeping them costs a reader nothing. A writer reads them again to learn what was changed.

use crate::cloud::{Cloud, TABLE, TABLE_OPTIONS};
use crate::options::{Format, ReadOptions};

/// Present if the table has titles, units, comments or totals.
pub(super) const NON_DATA: &str = "text.asides";

pub(super) fn store(cloud: &mut Cloud<'_>, file: Vec<u8>, format: Format, options: &ReadOptions) {
    let [delimiter, decimal] =
        [options.delimiter, options.decimal].map(|mark| mark.into_iter().collect::<String>());
    let mut fields = vec![format.to_string(), delimiter, decimal, options.skip.to_string()];
    fields.extend(options.columns.iter().flatten().cloned());
    cloud.metadata.insert(TABLE_OPTIONS.into(), fields.join("\0").into());
    cloud.metadata.insert(TABLE.into(), file);
}

/// The bytes, and options that include their format.
pub(super) fn load<'a>(cloud: &'a Cloud<'_>) -> Option<(&'a [u8], ReadOptions)> {
    let mut fields = str::from_utf8(cloud.metadata.get(TABLE_OPTIONS)?).ok()?.split('\0');
    let options = ReadOptions {
        format: Some(fields.next()?.parse().ok()?),
        delimiter: fields.next()?.chars().next(),
        decimal: fields.next()?.chars().next(),
        skip: fields.next()?.parse().ok()?,
        columns: Some(fields.map(str::to_owned).collect::<Vec<_>>()).filter(|all| !all.is_empty()),
    };
    Some((cloud.metadata.get(TABLE)?, options))
}
