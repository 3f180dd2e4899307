//! Attributes of several values, in formats that have a column for each.

use std::collections::HashSet;

use strewn::Result;

use crate::attribute::Attribute;
use crate::names::{is_reserved, of_lane};
use crate::numbers::{self, Lane};

/// Joins each run of columns that [`of_lane`] named into one attribute.
pub(crate) fn join_lanes(columns: Vec<Attribute<'static>>) -> Result<Vec<Attribute<'static>>> {
    let names: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
    let mut joined = Vec::new();
    let mut rest = columns.into_iter().peekable();
    while let Some(first) = rest.next() {
        let stem = first.name.strip_suffix("[0]").unwrap_or_default().to_owned();
        let dtype = first.dtype();
        let rows = first.rows();
        let is_lane = |column: &Attribute<'_>, lane| {
            column.name == of_lane(&stem, lane, 2)
                && (column.dtype(), column.width(), column.is_text()) == (dtype, 1, false)
        };
        let is_run = is_lane(&first, 0) && !is_reserved(&stem) && !names.contains(&stem);
        let mut lanes = vec![first];
        while let Some(next) = rest.next_if(|next| is_run && is_lane(next, lanes.len())) {
            lanes.push(next);
        }
        if lanes.len() == 1 {
            joined.append(&mut lanes);
            continue;
        }
        let mut whole = Attribute::zeros(&stem, dtype, rows, lanes.len())?;
        for (lane, column) in lanes.into_iter().enumerate() {
            let to = Lane { dtype, start: lane * dtype.size(), stride: whole.row_bytes() };
            numbers::copy(column.bytes(), Lane::packed(dtype), whole.bytes_mut(), to);
        }
        joined.push(whole);
    }
    Ok(joined)
}
