//! Sums the outer products of a batch of row pairs in int16, with a scale for each channel of the
//! batch. A batch that this would not suit is left to floats.

use super::source::widen_row;
use super::staging::{RowPair, Staged, Upcoming, span};
use crate::gemm::Panels;
use crate::gemm::int16::quantize::{self, Strip, WIDEST_VECTOR};
use crate::gemm::int16::{self, PairProduct, Work, with_width};
use crate::gemm::tile::{SHORT, TALL, takes_tall};
use crate::memory::{Aligned, LINE};
use crate::simd::{Kernel, Lanes, prefetch};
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
    strips: [Strip; 2],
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
            strips: [Strip::new(BATCH)?, Strip::new(BATCH)?],
            inputs: Aligned::zeros(WORDS, layout.depth.next_multiple_of(SPAN))?,
            gradients: Aligned::zeros(WORDS, layout.padded_width)?,
        })
    }

    /// Fills the operands. The first strips come last, so that they remain to be compared.
    #[inline(always)]
    fn quantize<L: Lanes<f32>>(&mut self, lanes: L, pairs: &[RowPair]) -> Option<()> {
        let Panels { inputs, outputs, ref list, .. } = *self.layout;
        let [left, right] = &mut self.strips;
        for first in (0..inputs).step_by(L::LANES).rev() {
            let from = Columns { values: &self.matrices[0][first..], side: 0, len: inputs - first };
            let out = &mut self.inputs[first / SPAN * SPAN * WORDS + first % SPAN..];
            from.quantize(lanes, pairs, left, out, SPAN)?;
        }
        for panel in list.iter().rev() {
            let width = panel.vectors * L::LANES;
            for column in (0..width).step_by(L::LANES).rev() {
                let first = panel.output + column;
                let values = &self.matrices[1][first..];
                let out = &mut self.gradients[panel.column * WORDS + column..];
                Columns { values, side: 1, len: outputs - first }
                    .quantize(lanes, pairs, right, out, width)?;
            }
        }
        (left.overlap(lanes, right) >= LEAST_OVERLAP).then_some(())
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
        let shape = self.layout.shape;
        let words = quantize::words(pairs.len());
        // Among a few pairs one may dominate, and a channel that is small in it would be too rough.
        pairs.len() == BATCH
            && shape.run(Quantize { stage: self, pairs }).is_some()
            && int16::dispatch(shape, Multiply { stage: self, words, next, sums }).is_some()
    }
}

struct Quantize<'a, 'b, S> {
    stage: &'a mut Int16Stage<'b, S>,
    pairs: &'a [RowPair],
}

impl<S: Element<Wide = f32>> Kernel<f32> for Quantize<'_, '_, S> {
    type Output = Option<()>;

    fn run<L: Lanes<f32>>(self, lanes: L) -> Option<()> {
        lanes.enter(
            #[inline(always)]
            || self.stage.quantize(lanes, self.pairs),
        )
    }
}

struct Multiply<'a, S> {
    stage: &'a Int16Stage<'a, S>,
    words: usize,
    next: &'a [RowPair],
    sums: &'a mut [f32],
}

impl<S: Element<Wide = f32>> Work for Multiply<'_, S> {
    type Output = ();

    fn run<D: PairProduct>(self, product: D) {
        product.enter(
            #[inline(always)]
            || self.stage.multiply(product, self.words, self.next, self.sums),
        );
    }
}

/// A matrix from some column on, which has `len` more, and the side of a pair that it is.
#[derive(Clone, Copy)]
struct Columns<'a, S> {
    values: &'a [S],
    side: usize,
    len: usize,
}

impl<S: Element<Wide = f32>> Columns<'_, S> {
    /// Quantizes one vector of each pair's row. Columns past the matrix's last are zeros.
    #[inline(always)]
    fn quantize<L: Lanes<f32>>(
        self,
        lanes: L,
        pairs: &[RowPair],
        strip: &mut Strip,
        out: &mut [u32],
        pitch: usize,
    ) -> Option<()> {
        let Self { values, side, len } = self;
        let is_inside = |lane: usize| f32::from(lane < len);
        let mask = lanes.get(&std::array::from_fn::<_, WIDEST_VECTOR, _>(is_inside), 0);
        strip.quantize(
            lanes,
            pairs.len(),
            #[inline(always)]
            |pair| {
                let start = pairs[pair][side];
                let mut row = [0.0; WIDEST_VECTOR];
                let Some(whole) = values.get(start..start + L::LANES) else {
                    return lanes.get(&last_values(&values[start..][..len]), 0);
                };
                widen_row(whole, &mut row[..L::LANES]);
                // If the next row is not finite, this only leaves the batch to floats.
                lanes.mul(lanes.get(&row, 0), mask)
            },
            out,
            pitch,
        )
    }
}

#[cold]
fn last_values<S: Element<Wide = f32>>(values: &[S]) -> [f32; WIDEST_VECTOR] {
    std::array::from_fn(|at| values.get(at).map_or(0.0, |value| value.widen()))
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
    let rows = sums.len() / width;
    let sums = sums.as_mut_ptr();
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
