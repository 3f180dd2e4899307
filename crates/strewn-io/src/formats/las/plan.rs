//! Decides where each attribute of a cloud goes in a point record.

use std::collections::HashSet;

use super::container::Container;
use super::fields::{
    self, DESCRIPTORS, Descriptor, EXACT_NOTE, EXACT_PREFIX, Extra, MINOR_VERSIONS, NAME_BYTES,
    NO_POSITION_NOTE,
};
use super::header::{FIRST_EXTENDED_FORMAT, MINOR_VERSION, POINT_FORMAT, POINT_LEN};
use crate::error::{Result, ensure, malformed};
use crate::names::{self, Taken};
use crate::records::{Field, Packer, Values, check_field_count};
use crate::{Attribute, Cloud};

/// The packer of a cloud's records, which the container is changed to describe.
///
/// `old` are the extra bytes of the cloud's own file. `defaults` fill standard fields that the
/// cloud lacks. `unplaced` is 1 for each point that has no position.
pub(super) fn arrange<'a>(
    container: &mut Container,
    old: Vec<Extra>,
    cloud: &'a Cloud<'_>,
    defaults: &'a [Attribute<'_>],
    unplaced: Option<&'a Attribute<'_>>,
) -> Result<Packer<'a>> {
    let format = point_format(container, &old, cloud)?;
    let (standard, len) = fields::standard(format)?;
    let mut packer = Packer { len, ..Packer::default() };
    for (axis, field) in fields::axes(&container.header).into_iter().enumerate() {
        packer.fields.push((field, Values::of_axis(cloud.positions(), axis)));
    }
    let (mut names, mut placed, mut added) = (Taken::default(), HashSet::new(), Vec::new());
    for field in standard {
        names.claim(&field.name, NAME_BYTES);
        let given = scalar(cloud, &field.name);
        let default = defaults.iter().find(|default| default.name == field.name);
        // Bit fields are joined by `or`, so this adds to the cloud's own flags.
        if let Some(unplaced) = unplaced.filter(|_| field.name == "withheld") {
            packer.fields.push((field.clone(), Values::of(unplaced, 0)));
        }
        let Some(attribute) = given.or(default) else { continue };
        if let Some((row, value)) = Values::of(attribute, 0).misfit(field.limits(0)) {
            ensure!(
                field.name != "classification",
                "point {row} has class {value}, but LAS point format {format} holds only the whole numbers 0 to {}",
                field.limits(0).high
            );
            let name = names.claim(&format!("{EXACT_PREFIX}{}", field.name), NAME_BYTES);
            added
                .push((Extra::new(&name, attribute.dtype(), EXACT_NOTE), Values::of(attribute, 0)));
        }
        placed.extend(given.map(|given| (given.name(), 0)));
        packer.fields.push((field, Values::of(attribute, 0)));
    }

    let before: Vec<_> = old.iter().filter_map(|extra| extra.descriptor).collect();
    let mut extras = Vec::new();
    for extra in old {
        let Some((attribute, first)) = still_held(&extra.field, cloud) else { continue };
        if !placed.contains(&(attribute.name(), first)) {
            placed.extend((first..first + extra.field.width).map(|lane| (attribute.name(), lane)));
            names.claim(&extra.field.name, usize::MAX);
            extras.push((extra, Values::of(attribute, first)));
        }
    }
    for attribute in cloud.attributes() {
        let width = attribute.width();
        let room = NAME_BYTES - names::of_lane("", width, width).len();
        let stem = Taken::default().claim(attribute.name(), room);
        for lane in (0..width).filter(|&lane| !placed.contains(&(attribute.name(), lane))) {
            let name = names.claim(&names::of_lane(&stem, lane, width), NAME_BYTES);
            extras.push((Extra::new(&name, attribute.dtype(), ""), Values::of(attribute, lane)));
            check_field_count(extras.len())?;
        }
    }
    extras.append(&mut added);
    if let Some(unplaced) = unplaced {
        let name = names.claim(unplaced.name(), NAME_BYTES);
        extras
            .push((Extra::new(&name, unplaced.dtype(), NO_POSITION_NOTE), Values::of(unplaced, 0)));
    }
    // Bytes that nothing describes can only be found at the end.
    extras.sort_by_key(|(extra, _)| extra.descriptor.is_none());
    let after: Vec<_> = extras.iter().filter_map(|(extra, _)| extra.descriptor).collect();
    if after != before {
        describe(container, &after)?;
    }
    extras.into_iter().for_each(|(extra, values)| packer.append(extra.field, values));
    ensure!(
        packer.len <= usize::from(u16::MAX),
        "a point has {} bytes, too many for LAS",
        packer.len
    );
    container.header.set(POINT_FORMAT, format);
    container.header.set(POINT_LEN, packer.len);
    Ok(packer)
}

fn scalar<'a, 'b>(cloud: &'a Cloud<'b>, name: &str) -> Option<&'a Attribute<'b>> {
    cloud.attribute(name).filter(|attribute| attribute.width() == 1 && !attribute.is_text())
}

/// The attribute that extra bytes of the cloud's own file were read into, and their first lane in
/// it, if they can still store it.
fn still_held<'a, 'b>(field: &Field, cloud: &'a Cloud<'b>) -> Option<(&'a Attribute<'b>, usize)> {
    let whole = cloud.attribute(&field.name).filter(|whole| whole.width() == field.width);
    let (attribute, first) = whole.map(|whole| (whole, 0)).or_else(|| {
        let (name, lane) = names::split_lane(&field.name).filter(|_| field.width == 1)?;
        Some((cloud.attribute(name).filter(|joined| lane < joined.width())?, lane))
    })?;
    let fits = |lane| Values::of(attribute, first + lane).misfit(field.limits(lane)).is_none();
    (0..field.width).all(fits).then_some((attribute, first))
}

/// The header's point format, or the first of its kind and version that adds a field for more of
/// the cloud's attributes, such as its colours.
fn point_format(container: &Container, old: &[Extra], cloud: &Cloud<'_>) -> Result<usize> {
    let (own, minor) = (container.header.point_format(), container.header.get(MINOR_VERSION));
    let own_fields = fields::standard(own)?.0;
    let is_new = |field: &&Field| {
        scalar(cloud, &field.name).is_some() && old.iter().all(|old| old.field.name != field.name)
    };
    let last =
        if own < FIRST_EXTENDED_FORMAT { FIRST_EXTENDED_FORMAT } else { MINOR_VERSIONS.len() };
    let (mut best, mut most) = (own, own_fields.iter().filter(is_new).count());
    for format in (own + 1..last).filter(|&format| MINOR_VERSIONS[format] <= minor) {
        let fields = fields::standard(format)?.0;
        let has = |own: &Field| fields.iter().any(|field| field.name == own.name);
        let filled = fields.iter().filter(is_new).count();
        if filled > most && own_fields.iter().all(has) {
            (best, most) = (format, filled);
        }
    }
    Ok(best)
}

fn describe(container: &mut Container, descriptors: &[Descriptor]) -> Result<()> {
    const MOST: usize = u16::MAX as usize / size_of::<Descriptor>();
    match descriptors.len() {
        0 => container.remove(|record| record.is(DESCRIPTORS)),
        1..=MOST => container.replace(DESCRIPTORS, "Extra bytes", descriptors.concat()),
        count => return Err(malformed!("a point has {count} extra values, but LAS holds {MOST}")),
    }
    Ok(())
}
