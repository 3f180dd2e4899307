//! Orders a cloud as a k-d tree whose nodes are aligned runs of 16, 256, 4096 and so on.

use std::cmp::Ordering;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::blocks::{Blocks, WIDTH};
use crate::exec::{self, Executor, SharedMut};
use crate::{Float, Result, Rows};

/// A run of fewer points is ordered by one task.
pub(super) const LEAST_SHARED: usize = 1 << 13;

#[derive(Clone, Copy)]
#[repr(C)]
struct Point<T, const AXES: usize> {
    at: [T; AXES],
    /// The row number, stored in a float's bits so that a point has no padding.
    row: T,
}

// SAFETY: it is an array of `T`.
unsafe impl<T: Pod, const AXES: usize> Zeroable for Point<T, AXES> {}
// SAFETY: as above.
unsafe impl<T: Pod, const AXES: usize> Pod for Point<T, AXES> {}

impl<T: Float, const AXES: usize> Point<T, AXES> {
    #[inline(always)]
    fn new(values: &[T], row: usize) -> Self {
        let mut point = Self::zeroed();
        point.at.iter_mut().zip(values).for_each(|(to, from)| *to = *from);
        if !is_finite(&point.at) {
            point.at = [T::TOP; AXES];
        }
        bytemuck::bytes_of_mut(&mut point.row)[..4].copy_from_slice(&(row as i32).to_ne_bytes());
        point
    }

    #[inline(always)]
    fn row(&self) -> i32 {
        bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&self.row)[..4])
    }
}

#[inline(always)]
fn is_finite<T: Float>(values: &[T]) -> bool {
    values.iter().fold(true, |all, &value| all & (T::BOTTOM < value) & (value < T::TOP))
}

/// The leaves of some rows of up to `AXES` axes.
pub(super) fn leaves<T: Float, const AXES: usize>(
    points: Rows<'_, T>,
    rows: Range<usize>,
    exec: &dyn Executor,
) -> Result<Blocks<T>> {
    let point = |at| Point::<T, AXES>::new(points.row(rows.start + at), rows.start + at);
    let mut all = exec::fill_with(exec, rows.len(), point)?;
    let mut runs: Vec<_> = std::iter::once(0..all.len()).collect();
    while !runs.is_empty() {
        let shared = SharedMut::new(&mut all);
        let halves = exec::map(exec, runs.len(), |number| {
            let Range { start, end } = runs[number];
            // SAFETY: runs do not overlap.
            let run = unsafe { shared.part(start, end - start) };
            if run.len() < LEAST_SHARED {
                order(run);
                return None;
            }
            let middle = start + split(run);
            Some([start..middle, middle..end])
        });
        runs = halves.into_iter().flatten().flatten().collect();
    }
    Blocks::new(all.len(), points.width(), AXES, exec, |block, lines, rows| {
        for (place, point) in all[block * WIDTH..].iter().take(WIDTH).enumerate() {
            lines.iter_mut().zip(point.at).for_each(|(line, value)| line[place] = value);
            rows[place] = point.row();
        }
    })
}

/// Leaves in order of row, for so many axes that boxes would rule out little.
pub(super) fn leaves_as_given<T: Float>(
    points: Rows<'_, T>,
    rows: Range<usize>,
    exec: &dyn Executor,
) -> Result<Blocks<T>> {
    Blocks::new(rows.len(), points.width(), points.width(), exec, |block, lines, numbers| {
        for (place, row) in (rows.start + block * WIDTH..rows.end).take(WIDTH).enumerate() {
            if is_finite(points.row(row)) {
                lines
                    .iter_mut()
                    .zip(points.row(row))
                    .for_each(|(line, &value)| line[place] = value);
            }
            numbers[place] = row as i32;
        }
    })
}

fn order<T: Float, const AXES: usize>(run: &mut [Point<T, AXES>]) {
    if run.len() > WIDTH {
        let middle = split(run);
        let (low, high) = run.split_at_mut(middle);
        order(low);
        order(high);
    }
}

/// Cuts the widest axis between two children near the middle, and returns where.
fn split<T: Float, const AXES: usize>(run: &mut [Point<T, AXES>]) -> usize {
    let child = WIDTH.pow((run.len() - 1).ilog(WIDTH));
    let middle = run.len().div_ceil(child) / 2 * child;
    let mut low = [T::TOP; AXES];
    let mut high = [T::BOTTOM; AXES];
    // A sample tells the widest axis well enough, and any axis gives the same results.
    for point in run.iter().step_by((run.len() / 64) | 1).filter(|point| point.at[0] < T::TOP) {
        for (axis, &value) in point.at.iter().enumerate() {
            low[axis] = if value < low[axis] { value } else { low[axis] };
            high[axis] = if value > high[axis] { value } else { high[axis] };
        }
    }
    let wider = |best: usize, axis: usize| {
        if high[axis] - low[axis] > high[best] - low[best] { axis } else { best }
    };
    let axis = (1..AXES).fold(0, wider);
    if low[axis] < high[axis] {
        // No point has a NaN, and any order of ties gives the same results.
        run.select_nth_unstable_by(middle, |a, b| {
            a.at[axis].partial_cmp(&b.at[axis]).unwrap_or(Ordering::Equal)
        });
        return middle;
    }
    // Copies of a point are ordered by row, so that a search for the lowest rows passes over most.
    let precedes = |a: &Point<T, AXES>, b: &Point<T, AXES>| {
        (a.at[axis] < b.at[axis]) | ((a.at[axis] == b.at[axis]) & (a.row() < b.row()))
    };
    run.select_nth_unstable_by(middle, |a, b| match (precedes(a, b), a.row() == b.row()) {
        (true, _) => Ordering::Less,
        (false, true) => Ordering::Equal,
        (false, false) => Ordering::Greater,
    });
    middle
}
