//! Batch normalisation, as two reductions over rows and two maps.
//!
//! The steps are separate so that a caller can combine statistics across processes in between.

use crate::exec::{self, Chunks, Executor};
use crate::simd::vectorized;
use crate::{Float, Result, Rows, RowsMut, memory};

/// Rows are joined until they are this long, so that every width fills whole vectors.
const LEAST_SPAN: usize = 128;
/// Joined rows that are summed in the features' own precision; such sums are added in `f64`.
const SPANS_PER_BLOCK: usize = 64;
const MAX_PARTIALS: usize = 256;

/// A matrix seen as longer rows, *spans*, that each hold a whole number of its rows.
#[derive(Clone, Copy)]
struct Spans {
    width: usize,
    span: usize,
    /// Ranges of values, each a whole number of spans but for the last.
    blocks: Chunks,
}

impl Spans {
    fn of<T>(matrix: Rows<'_, T>) -> Self {
        let width = matrix.width();
        let span = width * LEAST_SPAN.div_ceil(width.max(1)).next_power_of_two();
        Self { width, span, blocks: Chunks::of_size(matrix.data().len(), span * SPANS_PER_BLOCK) }
    }

    /// A value for each channel, repeated over one span.
    fn repeat<T>(self, value: impl Fn(usize) -> T) -> Vec<T> {
        (0..self.width).cycle().take(self.span).map(value).collect()
    }

    /// Adds the sums of one span's columns to those of its channels.
    fn fold<T: Float>(self, span: &[T], channels: &mut [f64]) {
        for row in span.chunks_exact(self.width) {
            channels.iter_mut().zip(row).for_each(|(sum, value)| *sum += value.to_f64());
        }
    }

    /// Runs of blocks that depend on the shape alone, which keeps sums reproducible.
    fn partials(self) -> Chunks {
        let blocks = self.blocks.count();
        Chunks::at_most(blocks, MAX_PARTIALS.min(blocks.div_ceil(4)))
    }
}

/// Adds `term(value, centre)` of each value in `block` to its column of `sums`.
#[inline(always)]
fn add_terms<T: Float>(sums: &mut [T], block: &[T], centres: &[T], term: impl Fn(T, T) -> T) {
    for values in block.chunks(sums.len()) {
        for ((sum, &value), &centre) in sums.iter_mut().zip(values).zip(centres) {
            *sum += term(value, centre);
        }
    }
}

fn per_channel<T>(name: &str, values: &[T], width: usize) -> Result<()> {
    Rows::new(values, 1, values.len())?.expect_shape(name, 1, width)
}

/// Each channel's mean and spread over some rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Moments {
    /// The number of rows.
    pub count: usize,
    /// The means; zero if there are no rows.
    pub mean: Vec<f64>,
    /// The sums of squared deviations from the means.
    pub squares: Vec<f64>,
}

impl Moments {
    /// Measures `input` in one pass over memory, without cancellation however large its mean is.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the result cannot be allocated.
    pub fn of<T: Float>(input: Rows<'_, T>, exec: &dyn Executor) -> Result<Self> {
        let (mut whole, spans) = (Self::empty(input.width())?, Spans::of(input));
        let partials = exec::try_map(exec, spans.partials().count(), |partial| {
            let (mut moments, mut block) = (Self::empty(spans.width)?, Self::empty(spans.width)?);
            let mut sums = memory::zero_rows::<T>(3, spans.span)?;
            for number in spans.partials().range(partial) {
                block.measure(&input.data()[spans.blocks.range(number)], spans, &mut sums);
                moments.absorb(&block);
            }
            Ok(moments)
        })?;
        partials.iter().for_each(|partial| whole.absorb(partial));
        Ok(whole)
    }

    fn empty(width: usize) -> Result<Self> {
        Ok(Self { count: 0, mean: memory::zeros(width)?, squares: memory::zeros(width)? })
    }

    /// Two passes over a block that stays in cache.
    fn measure<T: Float>(&mut self, block: &[T], spans: Spans, scratch: &mut [T]) {
        self.count = block.len() / spans.width;
        self.mean.fill(0.0);
        self.squares.fill(0.0);
        scratch.fill(T::ZERO);
        let (sums, rest) = scratch.split_at_mut(spans.span);
        let (squares, centres) = rest.split_at_mut(spans.span);
        vectorized(
            #[inline(always)]
            || {
                // Summing differences from the first row keeps the mean of a constant exact.
                let first = &block[..spans.width];
                centres.chunks_exact_mut(spans.width).for_each(|row| row.copy_from_slice(first));
                add_terms(sums, block, centres, |value, centre| value - centre);
                spans.fold(sums, &mut self.mean);
                for (mean, first) in self.mean.iter_mut().zip(first) {
                    *mean = *mean / self.count as f64 + first.to_f64();
                }
                for row in centres.chunks_exact_mut(spans.width) {
                    row.iter_mut().zip(&self.mean).for_each(|(to, &mean)| *to = T::from_f64(mean));
                }
                add_terms(squares, block, centres, |value, mean| (value - mean) * (value - mean));
                spans.fold(squares, &mut self.squares);
            },
        );
    }

    /// Becomes the moments of these rows and `other`'s together.
    pub fn absorb(&mut self, other: &Self) {
        let share = other.count as f64 / (self.count + other.count).max(1) as f64;
        let ours = self.mean.iter_mut().zip(&mut self.squares);
        for ((mean, squares), (other_mean, other_squares)) in
            ours.zip(other.mean.iter().zip(&other.squares))
        {
            let gap = other_mean - *mean;
            *mean += gap * share;
            *squares += other_squares + gap * gap * share * self.count as f64;
        }
        self.count += other.count;
    }
}

/// Adds up, by channel, the `N` spans of sums that `add_block(values, sums)` makes of each block.
fn sum_blocks<T: Float, const N: usize>(
    spans: Spans,
    exec: &dyn Executor,
    add_block: impl Fn(std::ops::Range<usize>, &mut [T]) + Sync,
) -> Result<Vec<f64>> {
    let partials = exec::try_map(exec, spans.partials().count(), |partial| {
        let mut totals = memory::zero_rows::<f64>(N, spans.width)?;
        let mut sums = memory::zero_rows::<T>(N, spans.span)?;
        for block in spans.partials().range(partial) {
            sums.fill(T::ZERO);
            add_block(spans.blocks.range(block), &mut sums);
            let parts = sums.chunks_exact(spans.span).zip(totals.chunks_exact_mut(spans.width));
            parts.for_each(|(sums, totals)| spans.fold(sums, totals));
        }
        Ok(totals)
    })?;
    let mut totals = memory::zero_rows::<f64>(N, spans.width)?;
    for partial in partials {
        totals.iter_mut().zip(partial).for_each(|(total, part)| *total += part);
    }
    Ok(totals)
}

/// The sum of each channel over all rows: the gradient of a bias.
///
/// # Errors
/// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the result cannot be allocated.
pub fn column_sums<T: Float>(input: Rows<'_, T>, exec: &dyn Executor) -> Result<Vec<f64>> {
    sum_blocks::<T, 1>(Spans::of(input), exec, |block, sums| {
        let block = &input.data()[block];
        vectorized(
            #[inline(always)]
            || add_terms(sums, block, block, |value, _| value),
        );
    })
}

/// The map `(x - mean) * scale + shift` on each channel.
#[derive(Debug, Clone, Copy)]
pub struct Affine<'a, T> {
    /// Subtracted first, so that a large mean costs no precision.
    pub mean: &'a [T],
    /// For batch norm, the weight over the standard deviation.
    pub scale: &'a [T],
    /// For batch norm, the bias.
    pub shift: &'a [T],
}

impl<T: Float> Affine<'_, T> {
    fn repeated(&self, spans: Spans) -> Result<[Vec<T>; 3]> {
        per_channel("the mean", self.mean, spans.width)?;
        per_channel("the scale", self.scale, spans.width)?;
        per_channel("the shift", self.shift, spans.width)?;
        Ok([self.mean, self.scale, self.shift].map(|values| spans.repeat(|at| values[at])))
    }
}

/// Calls `write(first value, span of out)` on every span, in parallel and vectorised.
#[inline(always)]
fn write_spans<T: Float>(
    spans: Spans,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
    write: impl Fn(usize, &mut [T]) + Sync,
) {
    let size = 4 * spans.blocks.size();
    exec::for_each_chunk_mut(exec, out.into_data(), size, |chunk, out| {
        vectorized(
            #[inline(always)]
            || {
                for (number, out) in out.chunks_mut(spans.span).enumerate() {
                    write(chunk * size + number * spans.span, out);
                }
            },
        );
    });
}

/// Writes `affine` of each row of `input` to `out`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or channels.
pub fn normalize<T: Float>(
    input: Rows<'_, T>,
    affine: Affine<'_, T>,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    out.as_rows().expect_shape("the output", input.rows(), input.width())?;
    let spans = Spans::of(input);
    let [mean, scale, shift] = affine.repeated(spans)?;
    write_spans(
        spans,
        out,
        exec,
        #[inline(always)]
        |first, out| {
            let len = out.len();
            let input = &input.data()[first..][..len];
            let (mean, scale, shift) = (&mean[..len], &scale[..len], &shift[..len]);
            for at in 0..len {
                out[at] = (input[at] - mean[at]) * scale[at] + shift[at];
            }
        },
    );
    Ok(())
}

/// For each channel the sum of `gradient`, and then for each the sum of
/// `gradient * (input - mean)`. All of batch norm's gradients follow from these.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or channels.
pub fn gradient_sums<T: Float>(
    input: Rows<'_, T>,
    gradient: Rows<'_, T>,
    mean: &[T],
    exec: &dyn Executor,
) -> Result<Vec<f64>> {
    gradient.expect_shape("the gradient", input.rows(), input.width())?;
    per_channel("the mean", mean, input.width())?;
    let spans = Spans::of(input);
    let mean = spans.repeat(|at| mean[at]);
    sum_blocks::<T, 2>(spans, exec, |block, sums| {
        let (sums, products) = sums.split_at_mut(spans.span);
        let inputs = input.data()[block.clone()].chunks(spans.span);
        vectorized(
            #[inline(always)]
            || {
                for (input, gradient) in inputs.zip(gradient.data()[block].chunks(spans.span)) {
                    let len = input.len();
                    let (sums, products) = (&mut sums[..len], &mut products[..len]);
                    let (gradient, mean) = (&gradient[..len], &mean[..len]);
                    for at in 0..len {
                        sums[at] += gradient[at];
                        products[at] += gradient[at] * (input[at] - mean[at]);
                    }
                }
            },
        );
    })
}

/// Writes `gradient * gain + affine(input)` to `out`, the form of batch norm's input gradient.
///
/// With `n` rows, inverse deviation `r`, and the sums `s` and `p` of [`gradient_sums`]: the gain is
/// `weight * r`, the scale `-gain * r * r * p / n`, and the shift `-gain * s / n`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or channels.
pub fn input_gradient<T: Float>(
    input: Rows<'_, T>,
    gradient: Rows<'_, T>,
    gain: &[T],
    affine: Affine<'_, T>,
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    gradient.expect_shape("the gradient", input.rows(), input.width())?;
    out.as_rows().expect_shape("the output", input.rows(), input.width())?;
    per_channel("the gain", gain, input.width())?;
    let spans = Spans::of(input);
    let ([mean, scale, shift], gain) = (affine.repeated(spans)?, spans.repeat(|at| gain[at]));
    write_spans(
        spans,
        out,
        exec,
        #[inline(always)]
        |first, out| {
            let len = out.len();
            let (input, gradient) =
                (&input.data()[first..][..len], &gradient.data()[first..][..len]);
            let (mean, scale, shift) = (&mean[..len], &scale[..len], &shift[..len]);
            for (at, &gain) in gain[..len].iter().enumerate() {
                out[at] = gradient[at] * gain + ((input[at] - mean[at]) * scale[at] + shift[at]);
            }
        },
    );
    Ok(())
}
