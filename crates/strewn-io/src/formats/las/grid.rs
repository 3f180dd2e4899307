//! Chooses the scale and offset that turn positions into LAS's 32-bit integers.

use super::header::Header;
use crate::cloud::{Cloud, is_finite};
use crate::error::{Result, malformed};
use crate::names::AXES;
use crate::numbers::nearest;
use crate::records::Units;
use crate::report::Report;

/// From hundredths, the usual scale, to the finest that is tried.
const SCALES: [f64; 11] = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12];
/// Rounding to a coarser scale than this is reported.
const COARSEST_ROUNDING: f64 = 1e-3;

/// The units of each axis, and the lowest corner of the bounds. The units are those of the cloud's
/// own file while they reach every point and do not flatten them.
pub(super) fn choose(
    cloud: &Cloud<'_>,
    own: Option<&Header>,
    report: &mut Report,
) -> Result<([Units; 3], [f64; 3])> {
    let origin = own.map_or([0.0; 3], |own| own.units().map(|units| units.offset));
    let [low, high] = cloud.bounds().unwrap_or([origin; 2]);
    let mut of_axis = |axis: usize| {
        let name = AXES[axis];
        let ends = [low[axis], high[axis]];
        let values = || along(cloud, axis);
        let suits = |own: &&Header| {
            let units = own.units()[axis];
            let before = own.bounds().map(|[low, high]| high[axis] - low[axis]);
            let before = before.filter(|&span| span > 0.0).unwrap_or(units.scale.abs() * 1e4);
            // Points that were moved into a larger unit, such as degrees, would merge.
            let has_shrunk = (ends[1] - ends[0]) * 10.0 < before;
            reaches(units, ends) && !(has_shrunk && rounds(units, values()))
        };
        if let Some(own) = own.filter(suits) {
            return Ok(own.units()[axis]);
        }
        let units = fit(cloud, axis, ends).ok_or_else(|| {
            malformed!("{name} runs from {:?} to {:?}, too far for LAS to hold", ends[0], ends[1])
        })?;
        if units.scale > COARSEST_ROUNDING && rounds(units, values()) {
            report.omit(format_args!(
                "the digits of {name} below {}, as it runs so far",
                units.scale
            ));
        }
        Result::Ok(units)
    };
    Ok(([of_axis(0)?, of_axis(1)?, of_axis(2)?], low))
}

fn along(cloud: &Cloud<'_>, axis: usize) -> impl Iterator<Item = f64> {
    cloud.positions().iter().filter(|position| is_finite(position)).map(move |at| at[axis])
}

/// Whether these units reach every finite position.
pub(super) fn reach(cloud: &Cloud<'_>, units: [Units; 3]) -> bool {
    let Some([low, high]) = cloud.bounds() else { return true };
    (0..3).all(|axis| reaches(units[axis], [low[axis], high[axis]]))
}

/// Whether these units hold every finite position as it is.
pub(super) fn is_on(cloud: &Cloud<'_>, units: [Units; 3]) -> bool {
    reach(cloud, units) && !(0..3).any(|axis| rounds(units[axis], along(cloud, axis)))
}

fn reaches(units: Units, ends: [f64; 2]) -> bool {
    let range = f64::from(i32::MIN)..=f64::from(i32::MAX);
    ends.iter().all(|&end| range.contains(&nearest(units.stored(end))))
}

/// Whether storing moves any value by more than the noise of the arithmetic.
pub(super) fn rounds(units: Units, mut values: impl Iterator<Item = f64>) -> bool {
    values.any(|value| {
        let noise = 2.0 * f64::EPSILON * value.abs().max(units.offset.abs());
        (units.value(nearest(units.stored(value))) - value).abs() > noise
    })
}

/// The coarsest power of ten that loses no digit, or else the finest that reaches both ends.
fn fit(cloud: &Cloud<'_>, axis: usize, ends: [f64; 2]) -> Option<Units> {
    let middle = ends[0] / 2.0 + ends[1] / 2.0;
    let noise = 2.0 * f64::EPSILON * ends[0].abs().max(ends[1].abs());
    let mut finest = None;
    for scale in SCALES {
        let offsets = [0.0, nearest(middle / 1e3) * 1e3, nearest(middle)];
        let mut choices = offsets.into_iter().map(|offset| Units { scale, offset });
        let Some(units) = choices.find(|&units| reaches(units, ends)) else { break };
        finest = Some(units);
        let moves = |value: f64| (units.value(nearest(units.stored(value))) - value).abs() > noise;
        if !cloud.positions().iter().any(|position| moves(position[axis])) {
            break;
        }
    }
    finest
}
