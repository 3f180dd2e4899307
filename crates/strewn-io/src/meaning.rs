//! Colours and scan angles, whose numbers mean different things in different formats.

use strewn::DType;

use crate::attribute::Attribute;
use crate::cloud::Cloud;
use crate::error::Result;
use crate::formats::is_same_family;
use crate::names::COLOURS;
use crate::numbers::{Limits, nearest};
use crate::options::Format;
use crate::origin::Origin;
use crate::report::Report;

const ANGLE: &str = "scan_angle";
const RANK: &str = "scan_angle_rank";
/// LAS counts a scan angle in steps of this many thousandths of a degree.
const STEP: f64 = 6.0;
const ADVICE: &str = "which the `raw_values` option keeps";

/// What has to be translated for one file.
#[derive(Clone, Copy)]
pub(crate) struct Translation {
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

fn number<'a>(cloud: &'a Cloud<'_>, name: &str) -> Option<&'a Attribute<'a>> {
    cloud.attribute(name).filter(|held| held.width() == 1 && !held.is_text())
}

impl Translation {
    /// None if the numbers can stay: those that a program made do, and those that go back to
    /// their own kind of file.
    pub(crate) fn of(cloud: &Cloud<'_>, target: Format, report: &mut Report) -> Option<Self> {
        let source = Origin::of_cloud(cloud).map(|origin| origin.format);
        let Some(source) = source.filter(|&source| !is_same_family(source, target)) else {
            // LAS is always read with 16-bit colours, so others are a program's.
            if source.is_none() || is_las(target) {
                check_own_colours(cloud, target, report);
            }
            return None;
        };
        let colours = colour_types(cloud).zip(colour_type(target));
        // Bytes have one range, but 16-bit fields often hold 8-bit values.
        let colours =
            colours.filter(|&types| types != ([DType::U8; 3], DType::U8)).map(|types| types.1);
        let angles = angles(cloud, source, target);
        (colours.is_some() || angles.is_some()).then_some(Self { colours, angles })
    }

    /// Takes the whole cloud, since one part of it may be too dark to show its colours' range.
    pub(crate) fn apply<'a>(self, cloud: &'a Cloud<'_>, report: &mut Report) -> Result<Cloud<'a>> {
        let mut translated = cloud.derive(cloud.positions());
        for held in cloud.attributes() {
            let borrow =
                || Attribute::from_bytes(held.name(), held.dtype(), held.width(), held.bytes());
            translated.attributes.push(if held.is_text() { held.clone() } else { borrow()? });
        }
        let colours =
            self.colours.map(|dtype| rescale_colours(cloud, dtype, report)).transpose()?;
        let angles = self.angles.map(|angles| rescale_angles(cloud, angles, report)).transpose()?;
        for attribute in colours.into_iter().flatten().chain(angles.flatten()) {
            translated.set_attribute(attribute)?;
        }
        Ok(translated)
    }
}

fn colour_types(cloud: &Cloud<'_>) -> Option<[DType; 3]> {
    let [red, green, blue] = COLOURS.map(|name| number(cloud, name).map(Attribute::dtype));
    Some([red?, green?, blue?])
}

fn colour_type(format: Format) -> Option<DType> {
    let is_bytes = matches!(format, Format::Ply | Format::Pcd | Format::Pts);
    is_las(format).then_some(DType::U16).or(is_bytes.then_some(DType::U8))
}

fn check_own_colours(cloud: &Cloud<'_>, target: Format, report: &mut Report) {
    if let Some(([own, ..], usual)) = colour_types(cloud).zip(colour_type(target))
        && own != usual
        && (own.is_float() || matches!(own, DType::U8 | DType::U16))
    {
        let full = Limits::of(usual).high;
        report.remark(format_args!(
            "colours of {own} are written as they are, but readers of {target} expect 0 to {full}"
        ));
    }
}

fn angles(cloud: &Cloud<'_>, source: Format, target: Format) -> Option<Angles> {
    match number(cloud, ANGLE).map(Attribute::dtype) {
        Some(DType::I16) => is_las(source).then_some(Angles::ToDegrees),
        _ if !is_las(target) => None,
        Some(_) => Some(Angles::ToSteps(ANGLE)),
        None => number(cloud, RANK)
            .filter(|_| cloud.attribute(ANGLE).is_none())
            .map(|_| Angles::ToSteps(RANK)),
    }
}

/// The lowest and the highest value that is not NaN, with zero.
fn range(attribute: &Attribute<'_>) -> Result<[f64; 2]> {
    let widen = |[low, high]: [f64; 2], value: f64| [low.min(value), high.max(value)];
    Ok(attribute.to_f64()?.into_iter().fold([0.0; 2], widen))
}

fn rescale_colours(
    cloud: &Cloud<'_>,
    dtype: DType,
    report: &mut Report,
) -> Result<Vec<Attribute<'static>>> {
    let mut channels: Vec<_> = COLOURS.iter().filter_map(|name| number(cloud, name)).collect();
    let ranges = channels.iter().map(|channel| range(channel)).collect::<Result<Vec<_>>>()?;
    let fits = |[low, high]: [f64; 2], full: f64| low == 0.0 && high <= full;
    let is_float = channels.iter().all(|channel| channel.dtype().is_float());
    let mut scales = [1.0, 255.0, 65535.0].into_iter().skip(usize::from(!is_float));
    let Some(full) = scales.find(|&full| ranges.iter().all(|&range| fits(range, full))) else {
        report.remark("its colours are outside 0 to 65535, so they were not rescaled");
        return Ok(vec![]);
    };
    // LAS has no alpha, and the others no infrared.
    let fourth = number(cloud, if dtype == DType::U8 { "alpha" } else { "nir" });
    if let Some(fourth) = fourth.filter(|fourth| fourth.dtype() == channels[0].dtype())
        && fits(range(fourth)?, full)
    {
        channels.push(fourth);
    }
    let rescale = |channel: &Attribute<'_>| {
        let (mut values, mut is_exact) = (channel.to_f64()?, true);
        for value in &mut values {
            let old = *value;
            if dtype == DType::U16 {
                *value *= 65535.0 / full;
                is_exact &= !old.is_nan();
            } else if full > 255.0 {
                // Writers widen a byte by 256 or by 257, and this undoes both.
                *value = f64::from(old as u16 >> 8);
                is_exact &= old == *value * 256.0 || old == *value * 257.0;
            } else {
                *value *= 255.0 / full;
                is_exact &= (*value - nearest(*value)).abs() < 1e-3;
            }
        }
        if !is_exact {
            report.omit(format_args!(
                "the colours' detail beyond {} bits, {ADVICE}",
                8 * dtype.size()
            ));
        }
        Ok(Attribute::from_f64(channel.name(), dtype, 1, &values)?)
    };
    channels.into_iter().map(rescale).collect()
}

fn rescale_angles(
    cloud: &Cloud<'_>,
    angles: Angles,
    report: &mut Report,
) -> Result<Option<Attribute<'static>>> {
    let name = if let Angles::ToSteps(name) = angles { name } else { ANGLE };
    let mut values = number(cloud, name).map_or(Ok(vec![]), Attribute::to_f64)?;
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
