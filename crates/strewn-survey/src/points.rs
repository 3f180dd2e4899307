//! Points as stages see them, and boxes around them.

use std::collections::BTreeMap;

use strewn::exec::{self, Executor};
use strewn::memory;
use strewn_model::features::Column;

use crate::error::Result;

/// The attribute in which stages put each point's class code.
pub const LABEL: &str = "label";
/// The attribute in which a network puts the softmax of each label.
pub const CONFIDENCE: &str = "confidence";
/// The attribute that marks the points which an earlier file holds too.
pub(crate) const REPEATED: &str = "repeated";

// ASPRS codes.
pub(crate) const GROUND: u16 = 2;
/// Low, medium and high.
pub(crate) const VEGETATION: [u16; 3] = [3, 4, 5];
pub(crate) const LOW_NOISE: u16 = 7;
pub(crate) const HIGH_NOISE: u16 = 18;
pub(crate) const NOISE: [u16; 2] = [LOW_NOISE, HIGH_NOISE];

/// One number for each point under each name. NaN stands for no value.
pub type Attributes = BTreeMap<String, Vec<f64>>;
/// The lowest x and y of a box, and the highest.
pub type Area = [[f64; 2]; 2];
/// The same with z.
pub(crate) type Bounds = [[f64; 3]; 2];

/// Finite positions in the pipeline's unit, with attributes.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Points {
    /// Each point's x, y and z.
    pub positions: Vec<[f64; 3]>,
    /// The attributes that stages read from the file, and those that they have added.
    pub attributes: Attributes,
    /// What stages have added only for later stages to read, in half the memory.
    pub features: BTreeMap<String, Vec<f32>>,
}

impl Points {
    /// The attributes and features, as a model's functions take them.
    pub fn columns(&self) -> Vec<Column<'_>> {
        let attributes = self.attributes.iter().map(|(name, values)| Column::new(name, values));
        let features = self.features.iter().map(|(name, values)| Column::new(name, values));
        attributes.chain(features).collect()
    }

    /// Keeps the rows that a mask marks.
    pub(crate) fn retain(&mut self, is_kept: &[bool]) {
        fn retain<T>(values: &mut Vec<T>, is_kept: &[bool]) {
            let mut marks = is_kept.iter();
            values.retain(|_| marks.next() == Some(&true));
        }
        retain(&mut self.positions, is_kept);
        self.attributes.values_mut().for_each(|values| retain(values, is_kept));
        self.features.values_mut().for_each(|values| retain(values, is_kept));
    }
}

/// Collects values whose number the input sets, so that a lack of memory is an error.
pub(crate) fn collect<T>(values: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = Vec::new();
    memory::reserve(&mut collected, values.len())?;
    collected.extend(values);
    Ok(collected)
}

/// Calls `change` on each value with its row, on all threads.
pub(crate) fn update<T: Send>(
    values: &mut [T],
    exec: &dyn Executor,
    change: impl Fn(usize, &mut T) + Sync,
) {
    const CHUNK: usize = 1 << 14;
    exec::for_each_chunk_mut(exec, values, CHUNK, |chunk, values| {
        (chunk * CHUNK..).zip(values).for_each(|(row, value)| change(row, value));
    });
}

/// A column whose rows are computed on all threads.
pub(crate) fn tabulate(
    rows: usize,
    exec: &dyn Executor,
    value_of: impl Fn(usize) -> f64 + Sync,
) -> Result<Vec<f64>> {
    let mut values = memory::zeros(rows)?;
    update(&mut values, exec, |row, value| *value = value_of(row));
    Ok(values)
}

/// A class as a code, if it is one.
#[inline]
pub(crate) fn as_code(class: f64) -> Option<u16> {
    Some(class as u16).filter(|&code| f64::from(code) == class)
}

#[inline]
pub(crate) fn is_among(class: f64, codes: &[u16]) -> bool {
    codes.iter().any(|&code| f64::from(code) == class)
}

/// Whether a box holds a position. Its edges count.
#[inline]
pub(crate) fn contains([low, high]: &Area, [x, y, _]: [f64; 3]) -> bool {
    (low[0] <= x) & (x <= high[0]) & (low[1] <= y) & (y <= high[1])
}

pub(crate) fn grown([low, high]: Area, distance: f64) -> Area {
    [low.map(|value| value - distance), high.map(|value| value + distance)]
}

/// The box around two boxes.
#[inline]
pub(crate) fn enclose(mut a: Bounds, b: Bounds) -> Bounds {
    for axis in 0..3 {
        a[0][axis] = a[0][axis].min(b[0][axis]);
        a[1][axis] = a[1][axis].max(b[1][axis]);
    }
    a
}

/// `f64::floor` is a library call on baseline x86-64.
#[inline]
pub(crate) fn floor(value: f64) -> i64 {
    let whole = value as i64;
    whole.saturating_sub(i64::from(whole as f64 > value))
}

#[inline]
pub(crate) fn is_finite(position: &[f64; 3]) -> bool {
    position[0].is_finite() & position[1].is_finite() & position[2].is_finite()
}
