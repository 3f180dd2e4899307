//! Batch normalisation, as two reductions over rows and two maps.
//!
//! The steps are separate so that a caller can combine statistics across processes in between. Features
//! may be of a half type: they are widened in registers, and sums are `f32`.

mod gradients;

pub use gradients::{Gate, gradient_sums, input_gradient};

use crate::exec::{self, Chunks, Executor};
use crate::simd::vectorized;
use crate::{Accumulator, Element, Float, Result, Rows, RowsMut, memory};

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
fn add_terms<T: Float, S: Element<Wide = T>>(
    sums: &mut [T],
    block: &[S],
    centres: &[T],
    term: impl Fn(T, T) -> T,
) {
    for values in block.chunks(sums.len()) {
        for ((sum, &value), &centre) in sums.iter_mut().zip(values).zip(centres) {
            *sum += term(value.widen(), centre);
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
    pub fn of<S: Element<Wide: Float>>(input: Rows<'_, S>, exec: &dyn Executor) -> Result<Self> {
        let mut whole = Self::empty(input.width())?;
        let spans = Spans::of(input);
        let partials = exec::try_map(exec, spans.partials().count(), |partial| {
            let mut moments = Self::empty(spans.width)?;
            let mut block = Self::empty(spans.width)?;
            let mut sums = memory::zero_rows::<S::Wide>(3, spans.span)?;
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
    fn measure<T: Float, S: Element<Wide = T>>(
        &mut self,
        block: &[S],
        spans: Spans,
        scratch: &mut [T],
    ) {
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
                centres
                    .iter_mut()
                    .zip(first.iter().cycle())
                    .for_each(|(centre, value)| *centre = value.widen());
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
pub fn column_sums<S: Element<Wide: Float>>(
    input: Rows<'_, S>,
    exec: &dyn Executor,
) -> Result<Vec<f64>> {
    let spans = Spans::of(input);
    let unused = spans.repeat(|_| S::Wide::ZERO);
    sum_blocks::<S::Wide, 1>(spans, exec, |block, sums| {
        vectorized(
            #[inline(always)]
            || add_terms(sums, &input.data()[block], &unused, |value, _| value),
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
fn write_spans<T: Element>(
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

/// Applies `affine` to each row of `input`, adds the `residual`, and applies the ReLU. This takes
/// one pass over memory, and gives the bits of three.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or channels.
pub fn normalize<S: Element<Wide: Float>>(
    input: Rows<'_, S>,
    affine: Affine<'_, S::Wide>,
    residual: Option<Rows<'_, S>>,
    relu: bool,
    out: RowsMut<'_, S>,
    exec: &dyn Executor,
) -> Result<()> {
    out.as_rows().expect_shape("the output", input.rows(), input.width())?;
    residual
        .map_or(Ok(()), |rows| rows.expect_shape("the residual", input.rows(), input.width()))?;
    let spans = Spans::of(input);
    let [mean, scale, shift] = affine.repeated(spans)?;
    let floor = if relu { S::Wide::ZERO } else { S::Wide::BOTTOM };
    write_spans(
        spans,
        out,
        exec,
        #[inline(always)]
        |first, out| {
            let len = out.len();
            let input = &input.data()[first..][..len];
            let mean = &mean[..len];
            let scale = &scale[..len];
            let shift = &shift[..len];
            let normal = |at: usize| (input[at].widen() - mean[at]) * scale[at] + shift[at];
            let stored = |value| S::narrow(if value < floor { floor } else { value });
            match residual.map(|rows| &rows.data()[first..][..len]) {
                Some(added) => {
                    for at in 0..len {
                        out[at] = stored(S::narrow(normal(at)).widen() + added[at].widen());
                    }
                }
                None => {
                    for (at, out) in out[..len].iter_mut().enumerate() {
                        *out = stored(normal(at));
                    }
                }
            }
        },
    );
    Ok(())
}
