//! Whether a `.bin` file is a sweep. Many data sets use that extension for rows of other widths.

use std::collections::HashMap;

use crate::Format;
use crate::error::{Result, ensure, malformed};
use crate::source::Source;

const COLUMNS: [&str; 5] = ["x", "y", "z", "intensity", "ring"];

pub(super) fn columns(format: Format) -> &'static [&'static str] {
    &COLUMNS[..if format == Format::Kitti { 4 } else { 5 }]
}

/// The sample is this many runs of this many values, spread over the file.
const RUNS: usize = 8;
const RUN_VALUES: usize = 1024;
const MAX_WIDTH: usize = 16;
/// Fewer rows than this may be in order by chance.
const MIN_ROWS: usize = 8;
/// The widths that a file is about as likely to have, if nothing tells its columns apart.
const RIVALS: [usize; 5] = [3, 4, 5, 6, 7];

/// Values, each with its index in the file.
struct Sample(Vec<(usize, f32)>);

impl Sample {
    fn of(source: &Source) -> Result<Self> {
        let count = source.len() / 4;
        let mut values = Vec::new();
        for start in (0..count).step_by(count.div_ceil(RUNS).max(RUN_VALUES)) {
            let bytes = source.read(4 * start..4 * count.min(start + RUN_VALUES))?;
            values.extend(
                (start..).zip(bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word))),
            );
        }
        Ok(Self(values))
    }

    /// The values of some columns, were the rows this wide. NaN says nothing of a column.
    fn columns(&self, width: usize, columns: std::ops::Range<usize>) -> impl Iterator<Item = f32> {
        let inside = self.0.iter().filter(move |(index, _)| columns.contains(&(index % width)));
        inside.map(|pair| pair.1).filter(|value| !value.is_nan())
    }

    /// The width whose columns differ clearly in their values' signs, sizes and wholeness. The order
    /// of the rows plays no part.
    fn width(&self, usual: usize) -> Option<usize> {
        let mut known = HashMap::new();
        let mut sort = |value: f32| {
            let next = known.len();
            *known.entry((value.to_bits() >> 23, value.fract() == 0.0)).or_insert(next)
        };
        let sorts: Vec<_> = self.0.iter().map(|&(index, value)| (index, sort(value))).collect();
        // The bits that it takes to name each value's sort, learning each column's odds on the way.
        let bits = |width: usize| -> f32 {
            let mut seen = vec![0.5f32; width * known.len()];
            let mut totals = vec![0.5 * known.len() as f32; width];
            let cost = |&(index, sort): &(usize, usize)| {
                let seen = &mut seen[sort * width + index % width];
                let total = &mut totals[index % width];
                let odds = *total / *seen;
                (*seen, *total) = (*seen + 1.0, *total + 1.0);
                odds.log2()
            };
            sorts.iter().map(cost).sum()
        };
        let costs: Vec<_> = (1..=MAX_WIDTH).map(|width| (width, bits(width))).collect();
        let &(best, least) = costs.iter().min_by(|one, other| one.1.total_cmp(&other.1))?;
        // A multiple of the true width does about as well.
        let margin = 12.0 + 0.1 * sorts.len() as f32;
        let narrowest =
            costs.iter().find(|&&(width, cost)| best % width == 0 && cost <= least + margin)?;
        let is_clear = narrowest.0 == usual || costs[usual - 1].1 > narrowest.1 + margin;
        Some(narrowest.0).filter(|&width| width >= 3 && is_clear)
    }

    /// Whether the first of four columns could be a time or a number, and the last is unlike an
    /// intensity.
    fn starts_late(&self) -> bool {
        let column = |index: usize| self.columns(4, index..index + 1);
        let is_whole = |index| column(index).all(|value| value.fract() == 0.0);
        let is_rising = column(0).is_sorted() && column(0).next() != column(0).last();
        column(0).count() >= MIN_ROWS
            && (is_rising || (is_whole(0) && !is_whole(1)))
            && !(is_whole(3) || column(3).all(|value| (0.0..=1.0).contains(&value)))
    }

    /// Whether the last column could be an intensity or a ring, and the positions could not.
    fn ends_apart(&self, width: usize) -> bool {
        let sorts: [fn(f32) -> bool; 3] = [
            |value| value == 0.0,
            |value| (0.0..=1.0).contains(&value),
            |value| value >= 0.0 && value.fract() == 0.0,
        ];
        sorts.iter().any(|&is_of_sort| {
            self.columns(width, width - 1..width).all(is_of_sort)
                && !self.columns(width, 0..3).all(is_of_sort)
        })
    }
}

/// The format that the values bear out, given the one that the file's name suggests.
pub(super) fn confirm(source: &Source, named: Format) -> Result<Format> {
    let sample = Sample::of(source)?;
    let usual = columns(named).len();
    let wild = sample.0.iter().filter(|(_, value)| value.is_finite() && value.abs() > 1e12).count();
    ensure!(
        wild * 20 <= sample.0.len(),
        "its values are not those of a float32 sweep: it is corrupt, or needs the `format` option"
    );
    let divides = |width: usize| source.len().is_multiple_of(4 * width);
    let has_rings =
        sample.columns(5, 4..5).all(|ring| ring.fract() == 0.0 && (0.0..256.0).contains(&ring));
    match sample.width(usual) {
        Some(4) if sample.starts_late() => Err(malformed!(
            "its first column could be x, or the points' numbers or times: set the `columns` or `format` option"
        )),
        Some(width) if width == usual => Ok(named),
        Some(5) if has_rings => Ok(Format::Nuscenes),
        Some(width) if divides(width) => Err(malformed!(
            "its rows seem to have {width} values, not the {usual} of the {named} format: set the `columns` or `format` option"
        )),
        _ if divides(usual) && sample.ends_apart(usual) => Ok(named),
        _ if divides(5)
            && has_rings
            && (sample.ends_apart(5) || ![3, 4].into_iter().any(divides)) =>
        {
            Ok(Format::Nuscenes)
        }
        _ => {
            let rival = RIVALS.into_iter().find(|&width| width != usual && divides(width));
            let is_constant =
                sample.0.iter().all(|(_, value)| value.to_bits() == sample.0[0].1.to_bits());
            match rival.filter(|_| divides(usual) && !is_constant) {
                Some(width) => Err(malformed!(
                    "nothing tells whether its rows have {usual} values or {width}: set the `columns` or `format` option"
                )),
                None => Ok(named),
            }
        }
    }
}
