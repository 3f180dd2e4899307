//! The names of columns.

use std::collections::HashSet;

use strewn::Result;

use crate::Attribute;

pub(crate) const AXES: [&str; 3] = ["x", "y", "z"];

pub(crate) fn is_reserved(name: &str) -> bool {
    name.is_empty() || name == "positions" || AXES.contains(&name)
}

/// Names that are in use.
#[derive(Default)]
pub(crate) struct Taken(HashSet<String>);

impl Taken {
    /// Takes `name`, or if it is not free `name_2`, `name_3` and so on, cut to `limit` bytes.
    pub(crate) fn claim(&mut self, name: &str, limit: usize) -> String {
        let name = if name.is_empty() { "unnamed" } else { name };
        let cut = |suffix: &str| {
            let room = name.len().min(limit - suffix.len());
            let end = (0..=room).rfind(|&end| name.is_char_boundary(end)).unwrap_or(0);
            format!("{}{suffix}", &name[..end])
        };
        let (mut free, mut number) = (cut(""), 1);
        while is_reserved(&free) || self.0.contains(&free) {
            number += 1;
            free = cut(&format!("_{number}"));
        }
        self.0.insert(free.clone());
        free
    }
}

/// The name of one of an attribute's values, in formats that have a column for each.
pub(crate) fn of_lane(name: &str, lane: usize, width: usize) -> String {
    if width == 1 { name.to_owned() } else { format!("{name}[{lane}]") }
}

/// Joins each run of columns that [`of_lane`] named into one attribute.
pub(crate) fn join_lanes(columns: Vec<Attribute<'static>>) -> Result<Vec<Attribute<'static>>> {
    let names: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
    let (mut joined, mut rest) = (Vec::new(), columns.into_iter().peekable());
    while let Some(first) = rest.next() {
        let stem = first.name.strip_suffix("[0]").unwrap_or_default().to_owned();
        let (dtype, rows) = (first.dtype(), first.rows());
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
        let (mut whole, size) = (Attribute::zeros(&stem, dtype, rows, lanes.len())?, dtype.size());
        let stride = whole.row_bytes();
        for (lane, column) in lanes.into_iter().enumerate() {
            let slots = whole.bytes_mut().chunks_exact_mut(stride);
            for (slot, value) in slots.zip(column.bytes().chunks_exact(size)) {
                slot[lane * size..][..size].copy_from_slice(value);
            }
        }
        joined.push(whole);
    }
    Ok(joined)
}
