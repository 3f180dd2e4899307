//! The voxels at which a kernel meets a row.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Expand {
    region: Arc<Region>,
    /// On each axis, the coordinate below which the sites stay, from zero on.
    bounds: Option<Vec<i64>>,
    /// Whether bounded sites may also lie below zero.
    signed: bool,
    /// On each axis, how far bounded sites may lie past the greatest coordinate of a row.
    overhang: Option<Vec<i64>>,
}

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Expand> {
    node.sites(node.exactly::<1>()?[0], Kind::Cells)?;
    let region = node.region()?;
    let bounds = node.field::<Option<Vec<i64>>>("bounds")?;
    let axes = node.dimension();
    let is_valid = bounds.as_ref().is_none_or(|bounds| bounds.len() == axes);
    ensure!(is_valid, Format, "its bounds are not {axes} numbers");
    let signed = node.field::<Option<bool>>("signed")?.unwrap_or(false);
    let overhang = node.field::<Option<Vec<i64>>>("overhang")?;
    let is_valid = overhang.as_ref().is_none_or(|overhang| overhang.len() == axes);
    ensure!(is_valid, Format, "its overhang is not {axes} numbers");
    let is_plain = !signed && overhang.is_none();
    ensure!(is_plain || bounds.is_some(), Format, "`signed` and `overhang` need its bounds");
    let role = if bounds.is_some() { Role::Ascending } else { Role::Plain };
    let shape = Shape::Sites(node.stride()?, Reach::of_kernel(&region));
    Ok((Expand { region, bounds, signed, overhang }, shape, Needs::Rows(4.0), role))
}

impl Operator for Expand {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let map = context.sources[0].map();
        let stride = &context.step.stride;
        let exec = context.exec;
        let Some(ends) = &self.bounds else {
            return context.make(map.expand(&self.region, stride, exec)?);
        };
        let start = if self.signed { i64::MIN } else { 0 };
        let mut bounds = Vec::from_iter(ends.iter().map(|&end| [start, end]));
        if context.is_unbounded {
            bounds.fill([i64::MIN, i64::MAX]);
        } else if let Some(overhang) = &self.overhang {
            let rows = map.coordinates();
            for (axis, [_, end]) in bounds.iter_mut().enumerate() {
                let last = (0..rows.rows()).map(|row| rows.row(row)[axis + 1]).max().unwrap_or(0);
                *end = overhang[axis].saturating_add(i64::from(last) + 1).min(*end);
            }
        }
        context.make(map.expand_within(&self.region, stride, &bounds, exec)?)
    }
}
