//! Chooses the scale and offset that turn positions into LAS's 32-bit integers.

use crate::Cloud;
use crate::error::{Result, malformed};
use crate::numbers::nearest;
use crate::records::Units;

/// From hundredths, the usual scale, to the finest that is tried.
const SCALES: [f64; 11] = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12];

/// The units of each axis: those of the cloud's own file while they reach every point.
pub(super) fn choose(
    cloud: &Cloud<'_>,
    [low, high]: [[f64; 3]; 2],
    own: Option<[Units; 3]>,
) -> Result<[Units; 3]> {
    let of_axis = |axis: usize| {
        let ends = [low[axis], high[axis]];
        let own = own.map(|units| units[axis]).filter(|&units| reaches(units, ends));
        own.or_else(|| fit(cloud.positions(), axis, ends)).ok_or_else(|| {
            let name = crate::names::AXES[axis];
            malformed!("{name} runs from {:?} to {:?}, too far for LAS to hold", ends[0], ends[1])
        })
    };
    Ok([of_axis(0)?, of_axis(1)?, of_axis(2)?])
}

fn reaches(units: Units, ends: [f64; 2]) -> bool {
    let range = f64::from(i32::MIN)..=f64::from(i32::MAX);
    ends.iter().all(|&end| range.contains(&nearest(units.stored(end))))
}

/// The coarsest power of ten that loses no digit, or else the finest that reaches both ends.
fn fit(positions: &[[f64; 3]], axis: usize, ends: [f64; 2]) -> Option<Units> {
    let middle = ends[0] / 2.0 + ends[1] / 2.0;
    let noise = 2.0 * f64::EPSILON * ends[0].abs().max(ends[1].abs());
    let mut finest = None;
    for scale in SCALES {
        let offsets = [0.0, nearest(middle / 1e3) * 1e3, nearest(middle)];
        let mut choices = offsets.into_iter().map(|offset| Units { scale, offset });
        let Some(units) = choices.find(|&units| reaches(units, ends)) else { break };
        finest = Some(units);
        let moves = |value: f64| (units.value(nearest(units.stored(value))) - value).abs() > noise;
        if !positions.iter().any(|position| moves(position[axis])) {
            break;
        }
    }
    finest
}
