//! Attention with a running softmax: queries lie along the lanes, and keys pass by in chunks.

use std::cmp::Reverse;
use std::ops::Range;

use super::heads::{SharedHeads, Sink, Source};
use super::product::{Left, Mode, multiply};
use super::{Attention, CHUNK, check_len};
use crate::exec::{self, Executor, SharedMut};
use crate::memory::Aligned;
use crate::segment::Bounds;
use crate::simd::{Kernel, Lanes, TileShape, power_of_two};
use crate::{Element, Float, Result};

/// The most queries in a task, which shares one copy of its window's keys and values among them.
const TASK_QUERIES: usize = 512;

/// A chunk's weights may add up to this before the peak is raised.
const MOST_WEIGHT: f64 = 4096.0;

/// Overwrites `out`, of shape (queries, heads, the values' channels), and `totals`, of shape
/// (queries, heads), which [`backward`](super::backward) needs. A window with no keys gives zeros.
/// Half types are summed in `f32`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree.
pub fn forward<S: Element<Wide: Float>>(
    attention: Attention<'_, S>,
    out: &mut [S],
    totals: &mut [S::Wide],
    exec: &dyn Executor,
) -> Result<()> {
    attention.check()?;
    let shape @ [rows, heads, _] = attention.output_shape();
    check_len("the output", out.len(), shape)?;
    check_len("the output of totals", totals.len(), [rows, heads, 1])?;
    TileShape::native().run(Forward {
        operands: [&attention.queries, &attention.keys, &attention.values],
        windows: [attention.windows, attention.key_windows],
        heads,
        scale: Float::from_f64(attention.binary_scale()),
        out: &SharedHeads { values: SharedMut::new(out), shape },
        totals: SharedMut::new(totals),
        exec,
    })
}

struct Forward<'a, T> {
    operands: [&'a dyn Source<T>; 3],
    windows: [&'a Bounds; 2],
    heads: usize,
    scale: T,
    out: &'a dyn Sink<T>,
    /// The logarithm to base two of each softmax's denominator.
    totals: SharedMut<'a, T>,
    exec: &'a dyn Executor,
}

/// A head of one window's keys and values, and the rest with a column for each query of a panel.
struct Scratch<T> {
    keys: Aligned<T>,
    values: Aligned<T>,
    queries: Aligned<T>,
    scores: Aligned<T>,
    sums: Aligned<T>,
    /// A score near the greatest so far, which all weights are relative to.
    peaks: Aligned<T>,
    weights: Aligned<T>,
}

impl<T: Float> Kernel<T> for Forward<'_, T> {
    type Output = Result<()>;

    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        let [queries, keys, values] = self.operands;
        let [windows, key_windows] = self.windows;
        let mut runs = windows.runs(TASK_QUERIES)?;
        let longest = key_windows.longest();
        let panel = L::PANEL * L::LANES;
        runs.sort_by_key(|(window, run)| {
            Reverse((run.len() * key_windows.part(*window).len()) >> 16)
        });
        let scratch = || {
            Ok(Scratch {
                keys: Aligned::zeros(longest, keys.width())?,
                values: Aligned::zeros(longest, values.width())?,
                queries: Aligned::zeros(queries.width(), panel)?,
                scores: Aligned::zeros(CHUNK, panel)?,
                sums: Aligned::zeros(values.width(), panel)?,
                peaks: Aligned::zeros(1, panel)?,
                weights: Aligned::zeros(1, panel)?,
            })
        };
        exec::try_for_each_with(self.exec, runs.len() * self.heads, scratch, |scratch, task| {
            let (window, run) = &runs[task / self.heads];
            let head = task % self.heads;
            let start = windows.part(*window).start;
            let seen = key_windows.part(*window);
            keys.read(seen.clone(), head, T::ONE, &mut scratch.keys, keys.width());
            values.read(seen.clone(), head, T::ONE, &mut scratch.values, values.width());
            for first in run.clone().step_by(panel) {
                let rows = start + first..start + run.end.min(first + panel);
                lanes.enter(
                    #[inline(always)]
                    // SAFETY: runs do not overlap.
                    || unsafe { self.attend(lanes, rows, head, seen.len(), scratch) },
                );
            }
            Ok(())
        })
    }
}

impl<T: Float> Forward<'_, T> {
    /// # Safety
    /// No other task may have this head of these rows.
    #[inline(always)]
    unsafe fn attend<L: Lanes<T>>(
        &self,
        lanes: L,
        rows: Range<usize>,
        head: usize,
        seen: usize,
        scratch: &mut Scratch<T>,
    ) {
        let Scratch { keys, values, queries, scores, sums, peaks, weights } = scratch;
        let [width, _, value_width] = self.operands.map(Source::width);
        let pitch = rows.len().next_multiple_of(L::LANES);
        let sums = &mut sums[..value_width * pitch];
        self.operands[0].read_turned(rows.clone(), head, self.scale, queries, pitch);
        sums.fill(T::ZERO);
        peaks.fill(T::LOWEST);
        weights.fill(if seen == 0 { T::ONE } else { T::ZERO });
        for first in (0..seen).step_by(CHUNK) {
            let count = CHUNK.min(seen - first);
            let scores = &mut scores[..count * pitch];
            let chunk = Left::new(&keys[first * width..], count, width, width);
            multiply(lanes, chunk, queries, pitch, Mode::Overwrite, scores);
            // Most chunks score little above the earlier ones, and need no new peak.
            if first == 0 || !try_weigh(lanes, scores, pitch, peaks, weights) {
                if first > 0 {
                    multiply(lanes, chunk, queries, pitch, Mode::Overwrite, scores);
                }
                raise_peaks(lanes, scores, pitch, peaks, weights, sums);
            }
            let chunk = Left::new(&values[first * value_width..], count, value_width, value_width);
            multiply(lanes, chunk.transposed(), scores, pitch, Mode::Add, sums);
        }
        for (row, (&peak, weight)) in rows.clone().zip(peaks.iter().zip(weights.iter_mut())) {
            let total = T::from_f64(peak.to_f64() + weight.to_f64().log2());
            // SAFETY: the caller's promise.
            unsafe { self.totals.set(row * self.heads + head, total) };
            *weight = T::ONE / *weight;
        }
        for line in sums.chunks_exact_mut(pitch) {
            line.iter_mut().zip(weights.iter()).for_each(|(sum, &share)| *sum *= share);
        }
        // SAFETY: the caller's promise.
        unsafe { self.out.write(rows, head, T::ONE, sums, [1, pitch]) };
    }
}

/// Turns scores into weights relative to the peaks as they are, and adds them up. If some are too
/// large, it returns false and leaves the totals alone, but the scores are lost.
#[inline(always)]
fn try_weigh<T: Float, L: Lanes<T>>(
    lanes: L,
    scores: &mut [T],
    pitch: usize,
    peaks: &[T],
    totals: &mut [T],
) -> bool {
    let ceiling = lanes.splat(T::from_f64(64.0));
    let most = lanes.splat(T::from_f64(MOST_WEIGHT));
    let mut sums = [lanes.splat(T::ZERO); 4];
    for (at, total) in (0..pitch).step_by(L::LANES).zip(&mut sums) {
        let peak = lanes.get(peaks, at);
        let mut sum = lanes.splat(T::ZERO);
        for line in scores.chunks_exact_mut(pitch) {
            let excess = lanes.at_most(lanes.sub(lanes.get(line, at), peak), ceiling);
            let weight = power_of_two(lanes, excess, T::from_f64);
            lanes.set(line, at, weight);
            sum = lanes.add(sum, weight);
        }
        if lanes.not_above(sum, most).count_ones() as usize != L::LANES {
            return false;
        }
        *total = sum;
    }
    for (at, sum) in (0..pitch).step_by(L::LANES).zip(sums) {
        let total = lanes.add(lanes.get(totals, at), sum);
        lanes.set(totals, at, total);
    }
    true
}

/// Turns scores into weights relative to new peaks, and brings what was summed before to those.
#[inline(always)]
fn raise_peaks<T: Float, L: Lanes<T>>(
    lanes: L,
    scores: &mut [T],
    pitch: usize,
    peaks: &mut [T],
    totals: &mut [T],
    sums: &mut [T],
) {
    for at in (0..pitch).step_by(L::LANES) {
        let before = lanes.get(peaks, at);
        let (peak, weight) = weigh(lanes, scores, pitch, at, before);
        let fade = power_of_two(lanes, lanes.sub(before, peak), T::from_f64);
        let total = lanes.mul_add(lanes.get(totals, at), fade, weight);
        lanes.set(peaks, at, peak);
        lanes.set(totals, at, total);
        for line in sums.chunks_exact_mut(pitch) {
            let faded = lanes.mul(lanes.get(line, at), fade);
            lanes.set(line, at, faded);
        }
    }
}

/// Turns one vector of each row of scores into weights. Returns the new peak, and their sum.
#[inline(always)]
fn weigh<T: Float, L: Lanes<T>>(
    lanes: L,
    scores: &mut [T],
    pitch: usize,
    at: usize,
    peak: L::Vector,
) -> (L::Vector, L::Vector) {
    // Two maxima in turn, since each waits for the one before.
    let mut peak = peak;
    let mut other = peak;
    for line in scores.chunks_exact(pitch) {
        (peak, other) = (other, lanes.at_least(peak, lanes.get(line, at)));
    }
    let peak = lanes.at_least(peak, other);
    let mut sum = lanes.splat(T::ZERO);
    for line in scores.chunks_exact_mut(pitch) {
        let weight = power_of_two(lanes, lanes.sub(lanes.get(line, at), peak), T::from_f64);
        lanes.set(line, at, weight);
        sum = lanes.add(sum, weight);
    }
    (peak, sum)
}
