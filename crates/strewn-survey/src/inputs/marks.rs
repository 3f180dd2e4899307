//! Values such as -9999, which stand for no data though their file does not declare that.

use std::ops::RangeInclusive;

/// What people write for no data. Any value beyond [`HUGE`] is a mark too.
const MARKS: [f64; 11] = [
    -999_999.0, -99_999.0, -32_768.0, -32_767.0, -9999.0, -999.0, 9999.0, 32_767.0, 65_535.0,
    99_999.0, 999_999.0,
];
const HUGE: f64 = 1e15;
/// A mark lies at least this far from all true values.
const GAP: f64 = 100.0;

/// The range of a column's true values, if it also holds marks, which are the values outside it.
/// With `is_height`, a few zeros far from all other values are marks too.
pub(super) fn true_range(
    values: impl ExactSizeIterator<Item = f64> + Clone,
    is_height: bool,
) -> Option<RangeInclusive<f64>> {
    // Some writers round -9999 to their scale, and some write -9999.99.
    let is_listed = |value: f64| {
        MARKS.iter().any(|mark| (-0.01..1.0).contains(&((value - mark) * mark.signum())))
    };
    let is_suspect = |value: f64| value.abs() >= HUGE || is_listed(value);
    let finite = values.clone().filter(|value| value.is_finite());
    let [least, most] = range_of(finite.clone());
    let has_zero = is_height && (least == 0.0 || most == 0.0);
    if least > most || !(is_suspect(least) || is_suspect(most) || has_zero) {
        return None;
    }
    let is_zero_rare =
        is_height && finite.clone().filter(|&value| value == 0.0).count() * 10 < values.len();
    let [low, high] =
        range_of(finite.filter(|&value| !is_suspect(value) && (value != 0.0 || !is_zero_rare)));
    // A high value may be a sensor's limit, so it has to stand further apart.
    let range = low - GAP..=high + GAP.max(4.0 * (high - low));
    (!range.contains(&least) || !range.contains(&most)).then_some(range)
}

fn range_of(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| {
        [if value < low { value } else { low }, if value > high { value } else { high }]
    })
}
