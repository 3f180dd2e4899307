//! Reductions by key, in any order.

use std::marker::PhantomData;
use std::ops::Range;

use super::reducer::{NO_ARGUMENT, Partial, Reducer, Writer, with_reducer};
use super::terms::{Entry, Plain, Term};
use super::{Keys, Output, Reduction, Segments, gather_reduce};
use crate::exec::{self, Chunks, Executor};
use crate::simd::vectorized;
use crate::{Element, Result, Rows, memory};

/// Up to this many bytes in a row, grouping the rows costs more than reducing them.
const NARROW_BYTES: usize = 32;
/// Up to this many values, the whole call is too short to share between threads.
const TINY_VALUES: usize = 1 << 16;
const MAX_PARTIALS: usize = 64;

/// Reduces the rows of `source` that share a key into that row of `output`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if the operands disagree in rows or width.
pub fn scatter<T: Element>(
    source: Rows<'_, T>,
    keys: &Keys,
    reduction: Reduction,
    output: Output<'_, T>,
    exec: &dyn Executor,
) -> Result<()> {
    let route = Route::choose::<T>(keys, source.width(), exec)?;
    with_reducer!(reduction, R => route.run::<T, R>(Plain(source), reduction, output, exec))
}

/// How keyed rows reach their groups. The choice depends on sizes alone, so the bits do too.
pub(super) enum Route<'a> {
    /// Each chunk of a batch's rows is added, in order, to a private copy of its output.
    Direct(&'a Keys, Chunks),
    /// The rows are grouped, and each group gathers its own.
    Grouped(Segments<'a>),
}

impl<'a> Route<'a> {
    pub(super) fn choose<T: Element>(
        keys: &'a Keys,
        width: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        // A private copy must be much smaller than the rows that it takes.
        let affordable = (keys.len / (2 * keys.groups).max(Chunks::GRAIN)).max(1);
        let partials = 1 << affordable.min(MAX_PARTIALS.div_ceil(keys.batches().max(1))).ilog2();
        let is_tiny = (keys.rows() + keys.groups()).saturating_mul(width) <= TINY_VALUES;
        let is_narrow = width * size_of::<T::Wide>() <= NARROW_BYTES;
        if is_tiny || (is_narrow && keys.batches() * partials > 1) {
            return Ok(Self::Direct(keys, Chunks::at_most(keys.len, partials)));
        }
        Segments::from_keys(keys, exec).map(Self::Grouped)
    }

    pub(super) fn run<T: Element, R: Reducer>(
        &self,
        term: impl Term<T>,
        reduction: Reduction,
        output: Output<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let (keys, chunks) = match self {
            Self::Direct(keys, chunks) => (*keys, *chunks),
            Self::Grouped(segments) => {
                return gather_reduce::run::<T, R>(term, segments, reduction, output, exec);
            }
        };
        let width = term.source().width();
        crate::rows::check_row_count("rows", keys.rows())?;
        term.source().expect_shape("the source", keys.rows(), width)?;
        let writer = Writer::new(output, reduction, [keys.groups(), width, keys.rows()])?;
        let direct = Direct::<T, R, _> { term, keys, writer, reducer: PhantomData };
        if chunks.count() > 1 { direct.run_chunks(chunks, exec) } else { direct.run_batches(exec) }
    }
}

struct Direct<'a, T, R, F> {
    term: F,
    keys: &'a Keys,
    writer: Writer<'a, T>,
    reducer: PhantomData<fn() -> R>,
}

/// The results of some rows, for a run of groups.
struct Tally<A> {
    partial: Partial<A>,
    /// The rows in each group; empty if the reduction has no use for it.
    counts: Vec<u32>,
}

impl<T: Element, R: Reducer, F: Term<T>> Direct<'_, T, R, F> {
    fn tally(&self, groups: usize) -> Result<Tally<T::Wide>> {
        let counted = if self.writer.needs_counts::<R>() { groups } else { 0 };
        let partial = Partial::new::<R>(groups, self.writer.width)?;
        Ok(Tally { partial, counts: memory::zeros(counted)? })
    }

    /// Each task takes whole batches.
    fn run_batches(&self, exec: &dyn Executor) -> Result<()> {
        let Keys { len, groups, .. } = *self.keys;
        let tasks = Chunks::by_cost(self.keys.batches(), (len + groups) * self.writer.width);
        let scratch = || Ok((self.tally(groups)?, false));
        exec::try_for_each_with(exec, tasks.count(), scratch, |(tally, is_used), task| {
            for batch in tasks.range(task) {
                if std::mem::replace(is_used, true) {
                    tally.partial.clear::<R>();
                    tally.counts.fill(0);
                }
                self.add(batch, 0..len, tally);
                // SAFETY: a batch's groups belong to one task.
                unsafe { self.write(batch * groups..(batch + 1) * groups, tally) };
            }
            Ok(())
        })
    }

    /// Each task takes a chunk of a batch, and then each a block of groups to merge.
    fn run_chunks(&self, chunks: Chunks, exec: &dyn Executor) -> Result<()> {
        let (groups, width, per_batch) = (self.keys.groups, self.writer.width, chunks.count());
        let tallies = exec::try_map(exec, self.keys.batches() * per_batch, |task| {
            let mut tally = self.tally(groups)?;
            self.add(task / per_batch, chunks.range(task % per_batch), &mut tally);
            Ok(tally)
        })?;
        let blocks = Chunks::by_cost(groups, per_batch * width / 4);
        let merge = |task: usize| {
            let (batch, block) = (task / blocks.count(), blocks.range(task % blocks.count()));
            let mut merged = self.tally(block.len())?;
            for tally in &tallies[batch * per_batch..][..per_batch] {
                merged.partial.absorb::<R>(&tally.partial, block.start * width);
                let counts = merged.counts.iter_mut().zip(tally.counts.iter().skip(block.start));
                counts.for_each(|(total, count)| *total += count);
            }
            // SAFETY: a block of groups belongs to one task.
            unsafe {
                self.write(batch * groups + block.start..batch * groups + block.end, &merged)
            };
            Ok(())
        };
        exec::try_map(exec, self.keys.batches() * blocks.count(), merge).map(drop)
    }

    fn add(&self, batch: usize, rows: Range<usize>, tally: &mut Tally<T::Wide>) {
        let keys = &self.keys.of_batch(batch)[rows.clone()];
        if !tally.counts.is_empty() {
            keys.iter().for_each(|&key| tally.counts[key as usize] += 1);
        }
        let first = (batch * self.keys.len + rows.start, batch * self.keys.groups);
        let partial = &mut tally.partial;
        macro_rules! with_width {
            ($width:expr) => {
                vectorized(
                    #[inline(always)]
                    || self.add_rows::<$width>(keys, first, partial),
                )
            };
        }
        if const { T::IS_FLOAT && size_of::<T>() == 4 } {
            match self.writer.width {
                1 => with_width!(1),
                2 => with_width!(2),
                3 => with_width!(3),
                4 => with_width!(4),
                8 => with_width!(8),
                _ => with_width!(0),
            }
        } else if self.writer.width == 1 {
            self.add_rows::<1>(keys, first, partial);
        } else {
            self.add_rows::<0>(keys, first, partial);
        }
    }

    /// `WIDTH` is the rows' width, or zero if it is not known at compile time.
    #[inline(always)]
    fn add_rows<const WIDTH: usize>(
        &self,
        keys: &[u32],
        (first_row, first_group): (usize, usize),
        partial: &mut Partial<T::Wide>,
    ) {
        let (term, width) = (self.term, if WIDTH > 0 { WIDTH } else { self.writer.width });
        let (values, arguments) = (&mut partial.values[..], &mut partial.arguments[..]);
        for (source, &key) in (first_row..).zip(keys) {
            let entry = Entry { group: first_group + key as usize, source, label: source as u32 };
            let first = key as usize * width;
            if WIDTH > 0 {
                update::<T, R, WIDTH>(term, entry, 0, values, arguments, first);
                continue;
            }
            let whole = width - width % 8;
            for column in (0..whole).step_by(8) {
                update::<T, R, 8>(term, entry, column, values, arguments, first + column);
            }
            for column in whole..width {
                update::<T, R, 1>(term, entry, column, values, arguments, first + column);
            }
        }
    }

    /// # Safety
    /// No other task may write these groups.
    unsafe fn write(&self, groups: Range<usize>, tally: &Tally<T::Wide>) {
        let width = self.writer.width;
        vectorized(
            #[inline(always)]
            || {
                // Without counts all groups are finished alike, so they go as one long row.
                let step = if tally.counts.is_empty() { groups.len().max(1) } else { 1 };
                for (at, group) in groups.clone().enumerate().step_by(step) {
                    let count = tally.counts.get(at).map_or(0, |&count| count as usize);
                    let (from, to) = (at * width, group * width);
                    // SAFETY: the caller's promise.
                    unsafe {
                        self.writer.write::<R>(to, count, &tally.partial, from, step * width)
                    };
                }
            },
        );
    }
}

/// Adds `N` columns of an entry's term to the results from `first`.
#[inline(always)]
fn update<T: Element, R: Reducer, const N: usize>(
    term: impl Term<T>,
    entry: Entry,
    column: usize,
    values: &mut [T::Wide],
    arguments: &mut [u32],
    first: usize,
) {
    let terms = term.values::<N>(entry, column);
    let mut held: [T::Wide; N] = values[first..first + N].try_into().expect("the range is N long");
    let mut labels = [NO_ARGUMENT; N];
    if R::SELECTS {
        labels.copy_from_slice(&arguments[first..first + N]);
    }
    for lane in 0..N {
        R::update(&mut held[lane], &mut labels[lane], terms[lane], entry.label);
    }
    values[first..first + N].copy_from_slice(&held);
    if R::SELECTS {
        arguments[first..first + N].copy_from_slice(&labels);
    }
}
