//! Where each attribute of a cloud goes in a point record, and the records that this gives.

use std::ops::Range;

use strewn::DType;

use super::arrange::{self, Arrangement, Slot};
use super::container::Container;
use super::header::{FIRST_EXTENDED_FORMAT, GLOBAL_ENCODING, MINOR_VERSION, SYNTHETIC_RETURNS};
use super::{fields, grid, stored};
use crate::cloud::{Cloud, is_finite};
use crate::error::{Cause, Result, ensure, excerpt, malformed};
use crate::options::WriteOptions;
use crate::records::{Field, Packer, Values};
use crate::report::Report;

/// The bytes of a record that hold its returns, and its `withheld` flag.
const RETURNS: usize = 14;
const FLAGS: usize = 15;

pub(super) struct Plan {
    arrangement: Arrangement,
    format: usize,
    axes: [Field; 3],
    /// The stored position of a point that has none.
    corner: [[u8; 4]; 3],
    /// Whether the cloud has no `return_number`, and no `number_of_returns`.
    lacks_returns: [bool; 2],
    /// What each part has to hold, unless the cloud came whole.
    columns: Option<Vec<(String, DType, usize)>>,
}

fn columns(cloud: &Cloud<'_>) -> Vec<(String, DType, usize)> {
    cloud.attributes().iter().map(|one| (one.name().to_owned(), one.dtype(), one.width())).collect()
}

impl Plan {
    /// The plan for a cloud, or for the parts that it is the first of. The container is changed to
    /// describe it.
    pub(super) fn new(
        container: &mut Container,
        cloud: &Cloud<'_>,
        corner: [f64; 3],
        is_whole: bool,
        options: &WriteOptions,
        report: &mut Report,
    ) -> Result<Self> {
        let arrangement = arrange::arrange(container, cloud, is_whole, options, report)?;
        let header = &mut container.header;
        let lacks_returns = ["return_number", "number_of_returns"]
            .map(|name| arrangement.slots.iter().all(|slot| slot.field.name != name));
        if lacks_returns[0] && header.get(MINOR_VERSION) >= 3 {
            header.set(GLOBAL_ENCODING, header.get(GLOBAL_ENCODING) | SYNTHETIC_RETURNS);
        }
        let stored = |axis: usize| header.units()[axis].stored(corner[axis]).round_ties_even();
        Ok(Self {
            arrangement,
            format: header.point_format(),
            axes: fields::axes(header),
            corner: [0, 1, 2].map(|axis| (stored(axis) as i32).to_le_bytes()),
            lacks_returns,
            columns: (!is_whole).then(|| columns(cloud)),
        })
    }

    pub(super) fn record_len(&self) -> usize {
        self.arrangement.len
    }

    /// Checks that a cloud fits, whose points are the file's from `first_row` on.
    pub(super) fn bind<'a>(
        &'a self,
        cloud: &'a Cloud<'_>,
        first_row: usize,
        report: &mut Report,
    ) -> Result<Part<'a>> {
        if let Some(expected) = &self.columns {
            ensure!(columns(cloud) == *expected, "its parts differ in attributes");
            let units = self.axes.each_ref().map(|axis| axis.units[0]);
            let can_place =
                self.arrangement.unplaced.is_some() || cloud.positions().iter().all(is_finite);
            if !(can_place && grid::reach(cloud, units)) {
                return Err(does_not_fit("a position"));
            }
        }
        let mut packer = Packer { len: self.record_len(), ..Packer::default() };
        let mut add = |field: &Field, values: Values<'a>| {
            let (filled, lost) = stored::recall(field, values, &cloud.metadata)?;
            lost.into_iter().for_each(|what| report.omit(what));
            packer.fields.push(filled);
            Result::Ok(())
        };
        for (axis, field) in self.axes.iter().enumerate() {
            add(field, Values::of_axis(cloud.positions(), axis))?;
        }
        for slot in &self.arrangement.slots {
            let values = Values::of(&cloud.attributes()[slot.attribute], slot.lane);
            self.check(slot, values, first_row)?;
            add(&slot.field, values)?;
        }
        Ok(Part { plan: self, packer, positions: cloud.positions() })
    }

    fn check(
        &self,
        Slot { field, is_copied, .. }: &Slot,
        values: Values<'_>,
        first_row: usize,
    ) -> Result<()> {
        let is_class = field.name == "classification";
        let lanes =
            if is_class || (self.columns.is_some() && !is_copied) { field.width } else { 0 };
        match (0..lanes).find_map(|lane| values.lane(lane).misfit(field.limits(lane))) {
            None => Ok(()),
            Some((row, value)) if is_class => Err(malformed!(
                "point {} has class {value}, but LAS point format {} holds only the whole numbers 0 to {}",
                first_row + row,
                self.format,
                field.limits(0).high
            )),
            Some((_, value)) => Err(does_not_fit(&format!("{value} in {}", excerpt(&field.name)))),
        }
    }
}

fn does_not_fit(what: &str) -> Cause {
    malformed!("{what} does not fit the records that the first part chose: write the cloud whole")
}

/// Points that fit a plan.
pub(super) struct Part<'a> {
    plan: &'a Plan,
    packer: Packer<'a>,
    positions: &'a [[f64; 3]],
}

impl Part<'_> {
    pub(super) fn pack(&self, rows: Range<usize>) -> Result<Vec<u8>> {
        let Plan { arrangement, format, corner, lacks_returns, .. } = self.plan;
        let (bits, withheld) = if *format < FIRST_EXTENDED_FORMAT { (3, 0x80) } else { (4, 0x04) };
        let mut records = self.packer.pack(rows.clone())?;
        // Zero is not allowed in the return fields, nor a return beyond their number.
        if lacks_returns.contains(&true) {
            for record in records.chunks_exact_mut(arrangement.len) {
                let number = (record[RETURNS] & ((1 << bits) - 1)).max(1);
                record[RETURNS] |= u8::from(lacks_returns[0]);
                record[RETURNS] |= if lacks_returns[1] { number << bits } else { 0 };
            }
        }
        // LAS has no NaN, so such a point keeps its row by being withheld, in the lowest corner.
        if let Some(mark) = arrangement.unplaced {
            let points = records.chunks_exact_mut(arrangement.len).zip(&self.positions[rows]);
            for (record, _) in points.filter(|(_, position)| !is_finite(position)) {
                record[..12].copy_from_slice(corner.as_flattened());
                record[FLAGS] |= withheld;
                record[mark] = 1;
            }
        }
        Ok(records)
    }
}
