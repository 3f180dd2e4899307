//! How an operation reads and writes through its context, and the loops that several share.

use strewn::coords::{CoordinateMap, Insertion};
use strewn::exec::{self, Executor};
use strewn::segment::{self, Segments};
use strewn::simd::vectorized;
use strewn::strided::{View, ViewMut};
use strewn::{Result, Rows, RowsMut};

use super::step::{Context, Link};
use super::value::FeaturesMut;
use crate::format::Reduction;
use crate::plans::{Plan, destination};
use crate::sites::Sites;

/// The values that one task writes.
pub(super) const TASK_VALUES: usize = 1 << 14;

impl<'a> Context<'a> {
    pub(super) fn plan(&self) -> &'a Plan {
        self.plan.expect("the schedule gives a plan to each step that needs one")
    }

    pub(super) fn input(&self, number: usize) -> Rows<'a, f32> {
        self.inputs[number].floats()
    }

    pub(super) fn any_out(&mut self) -> FeaturesMut<'a> {
        self.out.take().expect("a step that makes features writes them once")
    }

    pub(super) fn out(&mut self) -> RowsMut<'a, f32> {
        let FeaturesMut::Float(rows) = self.any_out() else {
            unreachable!("the step makes floats")
        };
        rows
    }

    pub(super) fn int8_out(&mut self) -> RowsMut<'a, i8> {
        let FeaturesMut::Int8(rows) = self.any_out() else { unreachable!("the step makes int8") };
        rows
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.rows, self.step.channels()]
    }

    pub(super) fn view(&self, input: usize) -> Result<View<'a>> {
        View::new(self.input(input).data(), &[self.rows, self.input(input).width()])
    }

    pub(super) fn view_mut(&mut self) -> Result<ViewMut<'a>> {
        ViewMut::new(self.out().into_data(), &self.shape())
    }

    pub(super) fn make(&mut self, map: CoordinateMap) -> Result<()> {
        self.made = Some((Sites::Cells(map), None));
        Ok(())
    }

    pub(super) fn make_coarser(&mut self, cells: Insertion) -> Result<()> {
        self.made = Some((Sites::Cells(cells.map), Some(Link::Coarser(cells.inverse))));
        Ok(())
    }

    /// Makes the input's sites where `keep` is not zero.
    pub(super) fn make_fewer(&mut self, keep: &[u8]) -> Result<()> {
        let (sites, kept) = self.sources[0].pruned(keep, self.exec)?;
        self.made = Some((sites, Some(Link::Fewer(kept))));
        Ok(())
    }

    /// Sums the input along `edges`, each of whose labels has `width` weights.
    pub(super) fn weighted_sum(
        &mut self,
        weights: &[f32],
        width: usize,
        edges: &Segments<'_>,
    ) -> Result<()> {
        let weights = Rows::new(weights, weights.len() / width, width)?;
        let (sum, out) = destination(Reduction::Sum, 0.0, self.out());
        segment::reduce_weighted(self.input(0), weights, edges, sum, out, self.exec)
    }

    /// Calls `write(from, to)` on each row of the first input and of the output.
    pub(super) fn map_rows(&mut self, write: impl Fn(&[f32], &mut [f32]) + Sync) -> Result<()> {
        let input = self.input(0);
        each_row(
            self.out(),
            self.exec,
            #[inline(always)]
            |row, out| write(input.row(row), out),
        )
    }
}

/// Calls `write(number, row)` on each row of `out`.
pub(super) fn each_row<T: Send>(
    out: RowsMut<'_, T>,
    exec: &dyn Executor,
    write: impl Fn(usize, &mut [T]) + Sync,
) -> Result<()> {
    let width = out.as_rows().width();
    let rows = TASK_VALUES.div_ceil(width);
    exec::for_each_chunk_mut(exec, out.into_data(), rows * width, |chunk, part| {
        vectorized(
            #[inline(always)]
            || {
                for (row, out) in (chunk * rows..).zip(part.chunks_exact_mut(width)) {
                    write(row, out);
                }
            },
        );
    });
    Ok(())
}

/// Eight running sums, so that the loop vectorises and its order is the same everywhere.
#[inline(always)]
pub(super) fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let mut sums = [0.0; 8];
    let (blocks, rest) = values.as_chunks::<8>();
    for block in blocks {
        sums.iter_mut().zip(block).for_each(|(sum, &value)| *sum += term(value));
    }
    rest.iter().map(|&value| term(value)).chain(sums).sum()
}
