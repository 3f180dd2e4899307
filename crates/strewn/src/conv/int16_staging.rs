//! Sums the outer products of a batch of row pairs in int16, with a scale for each channel of the
//! batch. A batch that this would not suit is left to floats.

use super::source::widen_row;
use super::staging::{RowPair, Staged, Upcoming, span};
use crate::gemm::Panels;
use crate::gemm::int16::quantize::{self, ColumnNorms, STRIP, Strip};
use crate::gemm::int16::{self, PairProduct, Work, with_width};
use crate::gemm::tile::{SHORT, TALL, takes_tall};
use crate::memory::{Aligned, LINE};
use crate::simd::{prefetch, vectorized};
use crate::{Element, Result};

/// The most pairs in a batch. Each batch's sums are scaled, so it is longer than one of floats.
pub(super) const BATCH: usize = 128;
/// The words of a whole batch's operand.
const WORDS: usize = BATCH / 2 + 1;
const SPAN: usize = span::<u32>();
/// With less, the large inputs meet only small gradients, which rounding would lose.
const LEAST_OVERLAP: f32 = 0.01;

/// A faster way to sum some batches.
pub(super) trait Shortcut<T> {
    /// Adds the outer products of the pairs to a whole packed matrix, or else returns false.
    /// Meanwhile it fetches the rows of the `next` pairs.
    fn try_add(&mut self, pairs: &[RowPair], next: &[RowPair], sums: &mut [T]) -> bool;
}

pub(super) struct Int16Stage<'a, S> {
    /// The values of the input and of the output gradient.
    matrices: [&'a [S]; 2],
    layout: &'a Panels,
    /// For each matrix, one strip of a batch's rows.
    strips: [Aligned<f32>; 2],
    /// The inputs' operands span by span, and the gradients' panel by panel.
    inputs: Aligned<u32>,
    gradients: Aligned<u32>,
}

impl<'a, S: Element<Wide = f32>> Int16Stage<'a, S> {
    /// `layout` must have one group, and be cut for int16.
    pub(super) fn new(matrices: [&'a [S]; 2], layout: &'a Panels) -> Result<Self> {
        Ok(Self {
            matrices,
            layout,
            strips: [Aligned::zeros(BATCH, STRIP)?, Aligned::zeros(BATCH, STRIP)?],
            inputs: Aligned::zeros(WORDS, layout.depth.next_multiple_of(SPAN))?,
            gradients: Aligned::zeros(WORDS, layout.padded_width)?,
        })
    }

    /// Fills the operands. The first strips come last, so that they remain to be compared.
    #[inline(always)]
    fn quantize(&mut self, pairs: &[RowPair]) -> Option<()> {
        let Panels { inputs, outputs, ref list, packing, .. } = *self.layout;
        let [left, right] = self
            .strips
            .each_mut()
            .map(|strip| &mut strip.as_chunks_mut().0[..pairs.len().next_multiple_of(2)]);
        let mut gains = [[0.0; STRIP]; 2];
        for first in (0..inputs).step_by(STRIP).rev() {
            gains[0] = copy_strip(&self.matrices[0][first..], pairs, 0, inputs - first, left)?;
            let out = &mut self.inputs[first / SPAN * SPAN * WORDS + first % SPAN..];
            quantize::columns::<STRIP>(left, &gains[0], out, SPAN);
        }
        for panel in list.iter().rev() {
            let width = panel.vectors * packing.lanes;
            for column in (0..width).step_by(STRIP).rev() {
                let first = panel.output + column;
                gains[1] =
                    copy_strip(&self.matrices[1][first..], pairs, 1, outputs - first, right)?;
                let out = &mut self.gradients[panel.column * WORDS + column..];
                if width < STRIP {
                    quantize::columns::<{ STRIP / 2 }>(right, &gains[1], out, width);
                } else {
                    quantize::columns::<STRIP>(right, &gains[1], out, width);
                }
            }
        }
        (quantize::overlap([left, right], gains.each_ref()) >= LEAST_OVERLAP).then_some(())
    }

    #[inline(always)]
    fn multiply<D: PairProduct>(
        &self,
        product: D,
        words: usize,
        next: &[RowPair],
        sums: &mut [f32],
    ) {
        let Panels { depth, ref list, packing, .. } = *self.layout;
        assert!(packing.lanes == D::LANES && packing.widest == D::WIDEST && words <= WORDS);
        let tiles = sums.len().div_ceil(TALL * D::WIDEST * D::LANES);
        let upcoming = &mut Upcoming::new(self.matrices, next, list, depth, tiles);
        for first in (0..depth).step_by(SPAN) {
            for panel in list {
                let width = panel.vectors * D::LANES;
                let sums = &mut sums[panel.column * depth + first * width..];
                let sums = &mut sums[..SPAN.min(depth - first) * width];
                let staged = Staged {
                    inputs: self.inputs[first * WORDS..][..SPAN * WORDS].as_ptr(),
                    gradients: self.gradients[panel.column * WORDS..][..width * WORDS].as_ptr(),
                    depth: words,
                };
                // SAFETY: the slices above hold a span and a panel of a whole batch.
                with_width!(panel.vectors, D, VECTORS => unsafe {
                    add_to_panel::<D, VECTORS>(product, staged, sums, upcoming);
                });
            }
        }
    }
}

impl<S: Element<Wide = f32>> Shortcut<f32> for Int16Stage<'_, S> {
    fn try_add(&mut self, pairs: &[RowPair], next: &[RowPair], sums: &mut [f32]) -> bool {
        struct Add<'a, 'b, S> {
            stage: &'a mut Int16Stage<'b, S>,
            pairs: &'a [RowPair],
            next: &'a [RowPair],
            sums: &'a mut [f32],
        }
        impl<S: Element<Wide = f32>> Work for Add<'_, '_, S> {
            type Output = Option<()>;
            fn run<D: PairProduct>(self, product: D) -> Option<()> {
                let Self { stage, pairs, next, sums } = self;
                vectorized(
                    #[inline(always)]
                    || stage.quantize(pairs),
                )?;
                product.enter(
                    #[inline(always)]
                    || stage.multiply(product, quantize::words(pairs.len()), next, sums),
                );
                Some(())
            }
        }
        int16::dispatch(self.layout.shape, Add { stage: self, pairs, next, sums })
            .flatten()
            .is_some()
    }
}

/// Copies up to `len` values from one side of each pair, with zeros after them, and gives the
/// columns' gains.
#[inline(always)]
fn copy_strip<S: Element<Wide = f32>>(
    from: &[S],
    pairs: &[RowPair],
    side: usize,
    len: usize,
    strip: &mut [Strip],
) -> Option<Strip> {
    let mut norms = ColumnNorms::default();
    strip[pairs.len()..].fill([0.0; STRIP]);
    if len < STRIP {
        for (to, pair) in strip.iter_mut().zip(pairs) {
            *to = [0.0; STRIP];
            widen_row(&from[pair[side]..][..len], &mut to[..len]);
        }
        strip.iter().for_each(|row| norms.add(row));
        return norms.gains();
    }
    for (to, pair) in strip.iter_mut().zip(pairs) {
        let mut row = [0.0; STRIP];
        widen_row(&from[pair[side]..][..STRIP], &mut row);
        norms.add(&row);
        *to = row;
    }
    norms.gains()
}

/// Adds to the rows of a packed panel in `sums`, one for each channel.
///
/// # Safety
/// At each step, the inputs must hold a span and the gradients `VECTORS` vectors, and `sums` must
/// have no more rows than a span has channels.
#[inline(always)]
unsafe fn add_to_panel<D: PairProduct, const VECTORS: usize>(
    product: D,
    staged: Staged<u32>,
    sums: &mut [f32],
    upcoming: &mut Upcoming<'_, impl Sized>,
) {
    let width = VECTORS * D::LANES;
    let (rows, sums) = (sums.len() / width, sums.as_mut_ptr());
    let mut done = 0;
    while done < rows {
        upcoming.fetch_some();
        let staged = Staged { inputs: staged.inputs.wrapping_add(done), ..staged };
        let first = sums.wrapping_add(done * width);
        // These sums are read only after the tile's products.
        (0..TALL * width)
            .step_by(LINE / size_of::<f32>())
            .for_each(|at| prefetch(first.wrapping_add(at)));
        let to = |row: usize| first.wrapping_add(row * width);
        macro_rules! tile {
            ($rows:expr) => {{
                // SAFETY: no tile is taller than the rows left.
                unsafe {
                    int16::accumulate::<D, $rows, VECTORS>(product, staged, |row| to(row), to)
                };
                $rows
            }};
        }
        done += match rows - done {
            left @ TALL.. if takes_tall(left) => tile!(TALL),
            SHORT.. => tile!(SHORT),
            _ => tile!(1),
        };
    }
}
