//! Chooses the point format and the extra bytes that hold a cloud's attributes.

use std::collections::HashSet;

use strewn::DType;

use super::container::Container;
use super::fields::{
    self, DESCRIPTORS, Descriptor, EXACT_NOTE, Extra, MINOR_VERSIONS, NAME_BYTES, NO_POSITION_NOTE,
};
use super::grid;
use super::header::{FIRST_EXTENDED_FORMAT, MINOR_VERSION, POINT_FORMAT, POINT_LEN};
use crate::attribute::Attribute;
use crate::cloud::{Cloud, is_finite};
use crate::colours::Colours;
use crate::error::{Result, ensure, excerpt, malformed};
use crate::names::{self, EXACT_PREFIX, Taken};
use crate::notes::Notes;
use crate::numbers;
use crate::options::WriteOptions;
use crate::records::{Field, Units, Values, check_field_count};
use crate::report::Report;

/// What laspy calls parts of a record. It cannot open a file whose extra bytes have such a name.
const LASPY_NAMES: [&str; 6] =
    ["X", "Y", "Z", "bit_fields", "raw_classification", "classification_flags"];

const DEGREES_PER_STEP: f64 = 0.006;
/// The last point format that COPC allows.
const LAST_COPC_FORMAT: usize = 8;

/// A field, and the first lane of the attribute that fills it.
pub(super) struct Slot {
    pub(super) field: Field,
    pub(super) attribute: usize,
    pub(super) lane: usize,
    /// Whether extra bytes have the exact values, so that this field may have the nearest.
    pub(super) is_copied: bool,
}

pub(super) struct Arrangement {
    pub(super) slots: Vec<Slot>,
    /// The extra byte that marks a point with no position.
    pub(super) unplaced: Option<usize>,
    pub(super) len: usize,
}

/// An attribute's place in its cloud, and one of its lanes.
type Column = (usize, usize);

/// Changes the container to describe the records of `cloud`. If more parts follow, room is left for
/// what they may need, judging by the types and by their source.
pub(super) fn arrange(
    container: &mut Container,
    cloud: &Cloud<'_>,
    is_whole: bool,
    options: &WriteOptions,
    report: &mut Report,
) -> Result<Arrangement> {
    let mut flaws = Report::default();
    let old = fields::extras(container, &mut flaws)?;
    let expects = |note: &str, name: &str| {
        !is_whole && old.iter().any(|old| old.field.name.starts_with(name) && old.note() == note)
    };
    let was_legacy = container.header.point_format() < FIRST_EXTENDED_FORMAT;
    let format = point_format(container, &old, cloud, options)?;
    let (standard, mut len) = fields::standard(format)?;
    let mut names = Taken::default();
    let mut placed = HashSet::<Column>::new();
    let mut slots = Vec::new();
    let mut added = Vec::new();
    let narrow = if options.raw_values { None } else { narrow_colours(cloud)? };
    for mut field in standard {
        names.claim(&field.name, NAME_BYTES);
        let mut index = scalar(cloud, &field.name);
        if index.is_none() && was_legacy && field.name == "scan_angle" {
            index = scalar(cloud, "scan_angle_rank");
            field.units = vec![Units { scale: DEGREES_PER_STEP, offset: 0.0 }];
        }
        let Some(index) = index else { continue };
        let attribute = &cloud.attributes()[index];
        let exact = format!("{EXACT_PREFIX}{}", field.name);
        let widened = narrow
            .as_ref()
            .filter(|colours| colours.channels.iter().any(|channel| channel.name() == field.name));
        field
            .units
            .extend(widened.map(|colours| Units { scale: colours.full / 65535.0, offset: 0.0 }));
        let is_rank = attribute.name() != field.name && attribute.dtype() == DType::I8;
        let is_copied = field.name != "classification"
            && (widened.is_some()
                || expects(EXACT_NOTE, &exact)
                || !(is_rank || holds(&field, attribute, 0, is_whole)));
        if is_copied {
            let name = names.claim(&exact, NAME_BYTES);
            added.push((Extra::new(&name, attribute.dtype(), EXACT_NOTE), Some((index, 0))));
        }
        placed.insert((index, 0));
        slots.push(Slot { field, attribute: index, lane: 0, is_copied });
    }
    let has_unplaced = expects(NO_POSITION_NOTE, "") || !cloud.positions().iter().all(is_finite);

    let before: Vec<_> = old.iter().filter_map(|extra| extra.descriptor).collect();
    let mut extras = Vec::new();
    for extra in old {
        let Some((index, first)) = read_into(&extra.field, cloud) else { continue };
        if !placed.contains(&(index, first))
            && holds(&extra.field, &cloud.attributes()[index], first, is_whole)
        {
            placed.extend((first..first + extra.field.width).map(|lane| (index, lane)));
            names.claim(&extra.field.name, usize::MAX);
            extras.push((extra, Some((index, first))));
        }
    }
    extras.extend(new_extras(cloud, &placed, &mut names, report)?);
    extras.append(&mut added);
    if has_unplaced {
        let name = names.claim("no_position", NAME_BYTES);
        extras.push((Extra::new(&name, DType::U8, NO_POSITION_NOTE), None));
    }
    // Bytes that nothing describes can only be found at the end.
    extras.sort_by_key(|(extra, _)| extra.descriptor.is_none());
    let after: Vec<_> = extras.iter().filter_map(|(extra, _)| extra.descriptor).collect();
    if after != before {
        describe(container, &after)?;
        if !flaws.remarks.is_empty() {
            report.omit("the descriptions of extra bytes that could not be read");
        }
    }

    let mut unplaced = None;
    for (extra, column) in extras {
        let field = Field { start: len, ..extra.field };
        len = field.end();
        match column {
            Some((attribute, lane)) => {
                slots.push(Slot { field, attribute, lane, is_copied: false })
            }
            None => unplaced = Some(field.start),
        }
    }
    ensure!(len <= usize::from(u16::MAX), "a point has {len} bytes, too many for LAS");
    container.header.set(POINT_FORMAT, format);
    container.header.set(POINT_LEN, len);
    Ok(Arrangement { slots, unplaced, len })
}

/// Makes the container's records longer by extra bytes for these attributes.
pub(super) fn add_extras(
    container: &mut Container,
    cloud: &Cloud<'_>,
    added: &[&str],
    report: &mut Report,
) -> Result<Vec<Slot>> {
    let old = fields::extras(container, &mut Report::default())?;
    let standard = fields::standard_of(&container.header)?.0;
    let mut names = Taken::default();
    for field in standard.iter().chain(old.iter().map(|extra| &extra.field)) {
        names.claim(&field.name, usize::MAX);
    }
    let others = cloud.attributes().iter().enumerate().filter(|one| !added.contains(&one.1.name()));
    let placed = others.flat_map(|(index, one)| (0..one.width()).map(move |lane| (index, lane)));
    let mut descriptors: Vec<_> = old.iter().filter_map(|extra| extra.descriptor).collect();
    let mut slots = Vec::new();
    for (extra, column) in new_extras(cloud, &placed.collect(), &mut names, report)? {
        let Some((attribute, lane)) = column else { continue };
        let field = Field { start: container.header.get(POINT_LEN), ..extra.field };
        container.header.set(POINT_LEN, field.end());
        descriptors.extend(extra.descriptor);
        slots.push(Slot { field, attribute, lane, is_copied: false });
    }
    if !slots.is_empty() {
        describe(container, &descriptors)?;
    }
    Ok(slots)
}

/// A program's colours of bytes or floats, which other readers would show as black.
fn narrow_colours<'a>(cloud: &'a Cloud<'_>) -> Result<Option<Colours<'a>>> {
    let is_narrow = |red: &Attribute<'_>| red.dtype() == DType::U8 || red.dtype().is_float();
    if cloud.scalar("red").is_some_and(is_narrow) {
        Colours::of(cloud, "", "nir")
    } else {
        Ok(None)
    }
}

/// Extra bytes for each lane that has no place yet, with names that a descriptor can hold.
fn new_extras(
    cloud: &Cloud<'_>,
    placed: &HashSet<Column>,
    names: &mut Taken,
    report: &mut Report,
) -> Result<Vec<(Extra, Option<Column>)>> {
    let stem_of = |attribute: &Attribute<'_>, taken: &mut Taken| {
        let room = NAME_BYTES - names::of_lane("", attribute.width(), attribute.width()).len();
        let name = attribute.name().trim().replace(char::is_control, "_");
        let cut = Taken::default().claim(&name, room);
        taken.claim(cut.trim_end(), room)
    };
    let mut stems = Taken::default();
    let mut extras = Vec::new();
    let declared = Notes::kept_in(&cloud.metadata).no_data;
    LASPY_NAMES.iter().for_each(|name| drop(stems.claim(name, NAME_BYTES)));
    // A name that fits is never displaced by one that had to be changed.
    let mut attributes: Vec<_> = cloud.attributes().iter().enumerate().collect();
    attributes.sort_by_cached_key(|(_, one)| stem_of(one, &mut Taken::default()) != one.name());
    for (index, attribute) in attributes {
        let stem = stem_of(attribute, &mut stems);
        let width = attribute.width();
        for lane in (0..width).filter(|&lane| !placed.contains(&(index, lane))) {
            let name = names.claim(&names::of_lane(&stem, lane, width), NAME_BYTES);
            if lane == 0 && name != names::of_lane(attribute.name(), 0, width) {
                let [from, to] = [attribute.name(), &name].map(excerpt);
                report.remark(format_args!("LAS cannot have the name {from}, which becomes {to}"));
            }
            let own = names::of_lane(attribute.name(), lane, width);
            let no_data = declared.iter().find(|entry| entry.0 == own).map(|entry| entry.1);
            let extra = Extra::new(&name, attribute.dtype(), "").with_no_data(no_data);
            extras.push((extra, Some((index, lane))));
            check_field_count(extras.len())?;
        }
    }
    extras.sort_by_key(|extra| extra.1);
    Ok(extras)
}

fn index_of(cloud: &Cloud<'_>, name: &str, has: impl Fn(&Attribute<'_>) -> bool) -> Option<usize> {
    cloud.attributes().iter().position(|attribute| attribute.name() == name && has(attribute))
}

fn scalar(cloud: &Cloud<'_>, name: &str) -> Option<usize> {
    index_of(cloud, name, |attribute| attribute.width() == 1 && !attribute.is_text())
}

/// The column that extra bytes of the cloud's own file were read into.
fn read_into(field: &Field, cloud: &Cloud<'_>) -> Option<Column> {
    let whole = index_of(cloud, &field.name, |whole| whole.width() == field.width);
    whole.map(|whole| (whole, 0)).or_else(|| {
        let (name, lane) = names::split_lane(&field.name).filter(|_| field.width == 1)?;
        Some((index_of(cloud, name, |joined| lane < joined.width())?, lane))
    })
}

/// Whether a field can store an attribute's lanes from `first` on.
fn holds(field: &Field, attribute: &Attribute<'_>, first: usize, is_whole: bool) -> bool {
    /// Values are rounded to their scale only if they span this many steps of it.
    const FEWEST_STEPS: f64 = 100.0;
    let is_integer = !field.dtype.is_float();
    if !is_whole && is_integer && field.units.is_empty() && attribute.dtype().is_float() {
        return false;
    }
    (0..field.width).all(|lane| {
        let values = Values::of(attribute, first + lane);
        let flattens = |units: &Units| {
            let mut all = vec![0.0; attribute.rows()];
            numbers::load(values.bytes, values.first, &mut all);
            let (low, high) = all.iter().fold((f64::MAX, f64::MIN), |(low, high), &value| {
                (low.min(value), high.max(value))
            });
            high - low < FEWEST_STEPS * units.scale.abs() && grid::rounds(*units, all.into_iter())
        };
        values.misfit(field.limits(lane)).is_none()
            && !(is_integer && field.units.get(lane).is_some_and(flattens))
    })
}

/// The point format that is asked for. Else the header's, or the first of its kind and version that
/// adds a field for more of the cloud's attributes, such as its colours.
fn point_format(
    container: &Container,
    old: &[Extra],
    cloud: &Cloud<'_>,
    options: &WriteOptions,
) -> Result<usize> {
    if let Some(format) = options.point_format {
        return Ok(format.into());
    }
    let mut own = container.header.point_format();
    let minor = container.header.get(MINOR_VERSION);
    let mut last =
        if own < FIRST_EXTENDED_FORMAT { FIRST_EXTENDED_FORMAT } else { MINOR_VERSIONS.len() };
    if options.is_copc {
        last = LAST_COPC_FORMAT + 1;
        own =
            if (FIRST_EXTENDED_FORMAT..last).contains(&own) { own } else { FIRST_EXTENDED_FORMAT };
    }
    let own_fields = fields::standard(own)?.0;
    let is_new = |field: &&Field| {
        scalar(cloud, &field.name).is_some() && old.iter().all(|old| old.field.name != field.name)
    };
    let mut best = own;
    let mut most = own_fields.iter().filter(is_new).count();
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
