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
/// Any height is a mark if a few points share it, and it lies this far from all others. So is the
/// height of one point that is ten times as far.
const WIDE_GAP: f64 = 1000.0;

/// The range of a column's true values, if it also holds marks, which are the values outside it.
pub(super) fn true_range(
    values: impl ExactSizeIterator<Item = f64> + Clone,
    is_height: bool,
) -> Option<RangeInclusive<f64>> {
    let finite = values.clone().filter(|value| value.is_finite());
    let [least, most] = range_of(finite.clone());
    let is_alone =
        |end: f64| !finite.clone().any(|value| value != end && (value - end).abs() < GAP);
    let has_gap = is_height && most - least > GAP && (is_alone(least) || is_alone(most));
    if least > most || !(is_listed(least) || is_listed(most) || has_gap) {
        return None;
    }
    let unlisted = finite.filter(|&value| !is_listed(value));
    let is_apart = |&end: &f64| {
        let count = unlisted.clone().filter(|&value| value == end).count();
        let [low, high] = range_of(unlisted.clone().filter(|&value| value != end));
        let gap = (low - end).max(end - high);
        let enough = match count {
            _ if end == 0.0 => GAP,
            1 => 10.0 * WIDE_GAP,
            _ => WIDE_GAP,
        };
        count * 10 < values.len() && gap > enough
    };
    let ends = range_of(unlisted.clone()).map(|end| Some(end).filter(|_| has_gap).filter(is_apart));
    let [low, high] = range_of(unlisted.filter(|&value| !ends.contains(&Some(value))));
    // A high value may be a sensor's limit, so it has to stand further apart.
    let range = low - GAP..=high + GAP.max(4.0 * (high - low));
    (!range.contains(&least) || !range.contains(&most)).then_some(range)
}

fn is_listed(value: f64) -> bool {
    // Some writers round -9999 to their scale, and some write -9999.99.
    let is_near = |mark: &f64| (-0.01..1.0).contains(&((value - mark) * mark.signum()));
    value.abs() >= HUGE || (value.abs() > 998.0 && MARKS.iter().any(is_near))
}

fn range_of(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| {
        [if value < low { value } else { low }, if value > high { value } else { high }]
    })
}
