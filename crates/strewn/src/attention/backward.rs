//! The gradients of attention, from weights that are computed again: keys lie along the lanes, and
//! queries pass by in chunks. A task is one head of one window, so it owns all three gradients.

use std::cmp::Reverse;
use std::ops::Range;

use super::heads::{SharedHeads, Sink, Source};
use super::product::{Left, Mode, multiply};
use super::{Attention, CHUNK, Heads, check_len};
use crate::exec::{self, Executor, SharedMut};
use crate::memory::Aligned;
use crate::segment::Bounds;
use crate::simd::{Kernel, Lanes, TileShape, power_of_two};
use crate::{Element, Float, Result};

/// Contiguous outputs, each in the shape of its operand.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Gradients<'a, S> {
    pub queries: &'a mut [S],
    pub keys: &'a mut [S],
    pub values: &'a mut [S],
}

/// Overwrites `out`, given the `output` and `totals` of [`forward`](super::forward), and the
/// output's `gradient`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree.
pub fn backward<S: Element<Wide: Float>>(
    attention: Attention<'_, S>,
    output: Heads<'_, S>,
    totals: &[S::Wide],
    gradient: Heads<'_, S>,
    out: Gradients<'_, S>,
    exec: &dyn Executor,
) -> Result<()> {
    attention.check()?;
    let shape @ [rows, heads, _] = attention.output_shape();
    output.expect_shape("the outputs", shape)?;
    gradient.expect_shape("the output's gradients", shape)?;
    check_len("the array of totals", totals.len(), [rows, heads, 1])?;
    let Attention { queries, keys, values, .. } = &attention;
    let outputs = [(out.queries, queries), (out.keys, keys), (out.values, values)];
    for (out, operand) in &outputs {
        check_len("a gradient", out.len(), operand.shape)?;
    }
    let sinks = outputs
        .map(|(out, operand)| SharedHeads { values: SharedMut::new(out), shape: operand.shape });
    TileShape::native().run(Backward {
        operands: [queries, keys, values],
        output: &output,
        gradient: &gradient,
        totals,
        windows: [attention.windows, attention.key_windows],
        heads,
        scales: [attention.scale, attention.binary_scale()].map(Float::from_f64),
        out: [&sinks[0], &sinks[1], &sinks[2]],
        exec,
    })
}

struct Backward<'a, T> {
    operands: [&'a dyn Source<T>; 3],
    output: &'a dyn Source<T>,
    gradient: &'a dyn Source<T>,
    totals: &'a [T],
    windows: [&'a Bounds; 2],
    heads: usize,
    /// For natural logarithms, and for those to base two.
    scales: [T; 2],
    out: [&'a dyn Sink<T>; 3],
    exec: &'a dyn Executor,
}

/// A row for each query of a window. Rows of `of_queries` are whole vectors.
struct Window<T> {
    queries: Aligned<T>,
    gradients: Aligned<T>,
    outputs: Aligned<T>,
    /// The total, and the dot product of the output and its gradient.
    shifts: Aligned<[T; 2]>,
    of_queries: Aligned<T>,
}

/// A column for each key of a panel, but for `key_rows`.
struct Panel<T> {
    key_rows: Aligned<T>,
    keys: Aligned<T>,
    values: Aligned<T>,
    weights: Aligned<T>,
    of_scores: Aligned<T>,
    of_keys: Aligned<T>,
    of_values: Aligned<T>,
}

impl<T: Float> Kernel<T> for Backward<'_, T> {
    type Output = Result<()>;

    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        let [windows, key_windows] = self.windows;
        let panel = L::PANEL * L::LANES;
        let [width, _, value_width] = self.operands.map(Source::width);
        let longest = windows.longest();
        let padded = width.next_multiple_of(L::LANES);
        let mut order = exec::fill_with(self.exec, windows.parts(), |window| window)?;
        order.sort_by_key(|&at| {
            Reverse((windows.part(at).len() * key_windows.part(at).len()) >> 16)
        });
        let scratch = || {
            let window = Window {
                queries: Aligned::zeros(longest, width)?,
                gradients: Aligned::zeros(longest, value_width)?,
                outputs: Aligned::zeros(longest, value_width)?,
                shifts: Aligned::zeros(longest, 1)?,
                of_queries: Aligned::zeros(longest, padded)?,
            };
            let panel = Panel {
                key_rows: Aligned::zeros(panel, padded)?,
                keys: Aligned::zeros(width, panel)?,
                values: Aligned::zeros(value_width, panel)?,
                weights: Aligned::zeros(CHUNK, panel)?,
                of_scores: Aligned::zeros(CHUNK, panel)?,
                of_keys: Aligned::zeros(width, panel)?,
                of_values: Aligned::zeros(value_width, panel)?,
            };
            Ok((window, panel))
        };
        exec::try_for_each_with(
            self.exec,
            order.len() * self.heads,
            scratch,
            |(window, room), task| {
                let number = order[task / self.heads];
                let head = task % self.heads;
                let rows = windows.part(number);
                let seen = key_windows.part(number);
                self.begin(rows.clone(), head, window);
                window.of_queries[..rows.len() * padded].fill(T::ZERO);
                for first in seen.clone().step_by(panel) {
                    let keys = first..seen.end.min(first + panel);
                    lanes.enter(
                        #[inline(always)]
                        // SAFETY: only this task has this head of this window.
                        || unsafe { self.add_panel(lanes, keys, head, rows.len(), window, room) },
                    );
                }
                // SAFETY: as above.
                unsafe {
                    self.out[0].write(rows, head, self.scales[0], &window.of_queries, [padded, 1])
                };
                Ok(())
            },
        )
    }
}

impl<T: Float> Backward<'_, T> {
    fn begin(&self, rows: Range<usize>, head: usize, window: &mut Window<T>) {
        let [width, _, value_width] = self.operands.map(Source::width);
        self.operands[0].read(rows.clone(), head, self.scales[1], &mut window.queries, width);
        self.gradient.read(rows.clone(), head, T::ONE, &mut window.gradients, value_width);
        self.output.read(rows.clone(), head, T::ONE, &mut window.outputs, value_width);
        for (at, row) in rows.enumerate() {
            let channels = at * value_width..(at + 1) * value_width;
            let terms = window.outputs[channels.clone()].iter().zip(&window.gradients[channels]);
            let product = terms.fold(T::ZERO, |sum, (&output, &gradient)| sum + output * gradient);
            window.shifts[at] = [self.totals[row * self.heads + head], product];
        }
    }

    /// Writes the gradients of some keys and their values, and adds their share to the queries'.
    ///
    /// # Safety
    /// No other task may have this head of these keys.
    #[inline(always)]
    unsafe fn add_panel<L: Lanes<T>>(
        &self,
        lanes: L,
        rows: Range<usize>,
        head: usize,
        queries: usize,
        window: &mut Window<T>,
        panel: &mut Panel<T>,
    ) {
        let Panel { key_rows, keys, values, weights, of_scores, of_keys, of_values } = panel;
        let [width, _, value_width] = self.operands.map(Source::width);
        let pitch = rows.len().next_multiple_of(L::LANES);
        let padded = width.next_multiple_of(L::LANES);
        self.operands[1].read(rows.clone(), head, T::ONE, key_rows, padded);
        self.operands[1].read_turned(rows.clone(), head, T::ONE, keys, pitch);
        self.operands[2].read_turned(rows.clone(), head, T::ONE, values, pitch);
        of_keys.fill(T::ZERO);
        of_values.fill(T::ZERO);
        for first in (0..queries).step_by(CHUNK) {
            let count = CHUNK.min(queries - first);
            let chunk = Left::new(&window.queries[first * width..], count, width, width);
            let gradients = Left::new(
                &window.gradients[first * value_width..],
                count,
                value_width,
                value_width,
            );
            multiply(lanes, chunk, keys, pitch, Mode::Overwrite, weights);
            multiply(lanes, gradients, values, pitch, Mode::Overwrite, of_scores);
            let lines = weights.chunks_exact_mut(pitch).zip(of_scores.chunks_exact_mut(pitch));
            for ((weights, slopes), &[total, product]) in
                lines.zip(&window.shifts[first..][..count])
            {
                for at in (0..pitch).step_by(L::LANES) {
                    let score = lanes.sub(lanes.get(weights, at), lanes.splat(total));
                    let weight = power_of_two(lanes, score, T::from_f64);
                    let slope =
                        lanes.mul(weight, lanes.sub(lanes.get(slopes, at), lanes.splat(product)));
                    lanes.set(weights, at, weight);
                    lanes.set(slopes, at, slope);
                }
            }
            multiply(lanes, gradients.transposed(), weights, pitch, Mode::Add, of_values);
            multiply(lanes, chunk.transposed(), of_scores, pitch, Mode::Add, of_keys);
            let slopes = Left::new(of_scores, count, rows.len(), pitch);
            multiply(
                lanes,
                slopes,
                key_rows,
                padded,
                Mode::Add,
                &mut window.of_queries[first * padded..],
            );
        }
        // SAFETY: the caller's promise.
        unsafe {
            // The queries already have the scale, for logarithms to base two.
            self.out[1].write(
                rows.clone(),
                head,
                T::from_f64(std::f64::consts::LN_2),
                of_keys,
                [1, pitch],
            );
            self.out[2].write(rows, head, T::ONE, of_values, [1, pitch]);
        }
    }
}
