//! Colours and scan angles, whose numbers mean different things in different formats.

use strewn::DType;

use crate::attribute::Attribute;
use crate::cloud::Cloud;
use crate::colours::{Colours, RESTORED};
use crate::error::{Result, ensure};
use crate::formats::is_same_family;
use crate::names::{COLOURS, EXACT_PREFIX};
use crate::options::Format;
use crate::origin::Origin;
use crate::report::Report;

const ANGLE: &str = "scan_angle";
const RANK: &str = "scan_angle_rank";
/// LAS counts a scan angle in steps of this many thousandths of a degree.
const STEP: f64 = 6.0;

/// What has to be converted for one file.
#[derive(Clone, Copy)]
pub(crate) struct Conversion {
    /// The type that the format gives a colour's channels.
    colours: Option<DType>,
    angles: Option<Angles>,
}

#[derive(Clone, Copy)]
enum Angles {
    ToDegrees,
    /// From the attribute with this name.
    ToSteps(&'static str),
}

fn is_las(format: Format) -> bool {
    matches!(format, Format::Las | Format::Laz)
}

impl Conversion {
    /// None if the numbers can stay, as do those that go back to their own kind of file.
    pub(crate) fn of(cloud: &Cloud<'_>, target: Format) -> Option<Self> {
        let source = Origin::of_cloud(cloud).map(|origin| origin.format);
        let foreign = source.filter(|&source| !is_same_family(source, target));
        let is_rescaled = |types: [DType; 3], usual: DType| match source {
            // Bytes have one range, but 16-bit fields often hold 8-bit values.
            _ if types == [DType::U8; 3] && usual == DType::U8 => false,
            _ if foreign.is_some() || cloud.metadata.contains_key(RESTORED) => true,
            Some(_) => false,
            // A program's colours must come back as they are. The writer of LAS sees to its own.
            None => usual == DType::U8 && (types[0].is_float() || types[0] == DType::U16),
        };
        let types = colour_types(cloud);
        let colours =
            colour_type(target).filter(|&usual| types.is_some_and(|own| is_rescaled(own, usual)));
        let angles = foreign.and_then(|source| angles(cloud, source, target));
        (colours.is_some() || angles.is_some()).then_some(Self { colours, angles })
    }

    /// Takes the whole cloud, since one part of it may be too dark to show its colours' range.
    pub(crate) fn apply<'a>(self, cloud: &'a Cloud<'_>, report: &mut Report) -> Result<Cloud<'a>> {
        let mut converted = cloud.derive(cloud.positions());
        for held in cloud.attributes() {
            let borrow =
                || Attribute::from_bytes(held.name(), held.dtype(), held.width(), held.bytes());
            converted.attributes.push(if held.is_text() { held.clone() } else { borrow()? });
        }
        let colours =
            self.colours.map(|dtype| rescale_colours(cloud, dtype, report)).transpose()?;
        let angles = self.angles.map(|angles| rescale_angles(cloud, angles, report)).transpose()?;
        for attribute in colours.into_iter().flatten().chain(angles.flatten()) {
            converted.set_attribute(attribute)?;
        }
        Ok(converted)
    }
}

fn colour_types(cloud: &Cloud<'_>) -> Option<[DType; 3]> {
    let [red, green, blue] = COLOURS.map(|name| cloud.scalar(name).map(Attribute::dtype));
    Some([red?, green?, blue?])
}

fn colour_type(format: Format) -> Option<DType> {
    let is_bytes = matches!(format, Format::Ply | Format::Pcd | Format::Pts);
    is_las(format).then_some(DType::U16).or(is_bytes.then_some(DType::U8))
}

fn angles(cloud: &Cloud<'_>, source: Format, target: Format) -> Option<Angles> {
    match cloud.scalar(ANGLE).map(Attribute::dtype) {
        Some(DType::I16) => is_las(source).then_some(Angles::ToDegrees),
        _ if !is_las(target) => None,
        Some(_) => Some(Angles::ToSteps(ANGLE)),
        None => cloud
            .scalar(RANK)
            .filter(|_| cloud.attribute(ANGLE).is_none())
            .map(|_| Angles::ToSteps(RANK)),
    }
}

/// The channels in the format's type, and their exact values too where bytes do not give them back.
fn rescale_colours(
    cloud: &Cloud<'_>,
    dtype: DType,
    report: &mut Report,
) -> Result<Vec<Attribute<'static>>> {
    // LAS has no alpha, and the others no infrared.
    let fourth = if dtype == DType::U8 { "alpha" } else { "nir" };
    let Some(colours) = Colours::of(cloud, "", fourth)? else {
        report.remark("its colours are outside 0 to 65535, so they were not rescaled");
        return Ok(vec![]);
    };
    if dtype == DType::U16 {
        return colours.to_words();
    }
    let (mut channels, is_exact) = colours.to_bytes()?;
    if !is_exact || Origin::of_cloud(cloud).is_none() {
        for channel in colours.channels {
            let name = format!("{EXACT_PREFIX}{}", channel.name());
            ensure!(
                cloud.attribute(&name).is_none(),
                "the attribute '{name}' is in the way of the exact colours: set the `raw_values` option"
            );
            let mut exact = Attribute::zeros(&name, channel.dtype(), channel.rows(), 1)?;
            exact.bytes_mut().copy_from_slice(channel.bytes());
            channels.push(exact);
        }
    }
    Ok(channels)
}

fn rescale_angles(
    cloud: &Cloud<'_>,
    angles: Angles,
    report: &mut Report,
) -> Result<Option<Attribute<'static>>> {
    let name = if let Angles::ToSteps(name) = angles { name } else { ANGLE };
    let mut values = cloud.scalar(name).map_or(Ok(vec![]), Attribute::to_f64)?;
    if let Angles::ToDegrees = angles {
        values.iter_mut().for_each(|value| *value = *value * STEP / 1000.0);
        return Ok(Some(Attribute::from_values(ANGLE, 1, &values)?));
    }
    if !values.iter().all(|degrees| degrees.abs() <= 180.0) {
        report.remark(format_args!("'{name}' is not within 180 degrees, so it was not rescaled"));
        return Ok(None);
    }
    values.iter_mut().for_each(|value| *value = *value * 1000.0 / STEP);
    Ok(Some(Attribute::from_f64(ANGLE, DType::I16, 1, &values)?))
}
