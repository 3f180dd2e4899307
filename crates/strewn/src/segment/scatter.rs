//! Reductions by key, in any order.

use std::marker::PhantomData;
use std::ops::Range;

use super::reducer::{NO_ARGUMENT, Partial, Reducer, Writer, with_reducer};
use super::terms::{Entry, Plain, Term};
use super::{Keys, Output, Reduction, Segments, gather_reduce};
use crate::exec::{self, Chunks, Executor};
use crate::simd::vectorized;
use crate::{Accumulator, Element, Result, Rows, memory};

/// Up to this many bytes in a row, grouping the rows costs more than reducing them.
const NARROW_BYTES: usize = 32;
/// Up to this many values, the whole call is too short to share between threads.
const TINY_VALUES: usize = 1 << 16;
/// An output of up to this many bytes stays in a core's own cache.
const CACHED_BYTES: usize = 1 << 18;
/// The values that make a private copy of the output worth merging.
const CHUNK_VALUES: usize = 1 << 17;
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
    Route::choose::<T>(keys, source.width(), exec)?.reduce(source, reduction, output, exec)
}

/// How keyed rows reach their groups. The choice depends on the data alone, so the bits do too.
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
        let row_bytes = width.saturating_mul(size_of::<T::Wide>());
        // A private copy must be much smaller than the rows that it takes.
        let least_rows = (2 * keys.groups).max(CHUNK_VALUES / width.max(8)).max(16);
        let most_partials = MAX_PARTIALS.div_ceil(keys.batches().max(1));
        let partials = 1 << (keys.len / least_rows).clamp(1, most_partials).ilog2();
        let direct = Self::Direct(keys, Chunks::at_most(keys.len, partials));
        if (keys.rows() + keys.groups()).saturating_mul(width) <= TINY_VALUES {
            return Ok(direct);
        }
        // Finding the runs of sorted keys pays unless they are both short and narrow.
        let is_narrow = row_bytes <= NARROW_BYTES;
        if (!is_narrow || keys.len >= 32 * keys.groups) && keys.is_sorted(exec) {
            return Segments::from_sorted(keys, exec).map(Self::Grouped);
        }
        let is_cached = keys.groups.saturating_mul(row_bytes) <= CACHED_BYTES;
        let is_shared = keys.len.saturating_mul(width) <= 2 * CHUNK_VALUES || partials > 1;
        if is_narrow || (is_cached && is_shared) {
            return Ok(direct);
        }
        Segments::from_keys(keys, exec).map(Self::Grouped)
    }

    pub(super) fn reduce<T: Element>(
        &self,
        source: Rows<'_, T>,
        reduction: Reduction,
        output: Output<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        with_reducer!(reduction, R => self.run::<T, R>(Plain(source), reduction, output, exec))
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
        term.source().expect_shape("the source", keys.rows(), width)?;
        let writer = Writer::new(output, reduction, [keys.groups(), width, keys.rows()])?;
        if width == 0 || keys.groups() == 0 {
            return Ok(());
        }
        // A group takes its rows in order whoever owns it, so the spans may follow the thread count.
        let idle = exec.threads() / (keys.batches() * chunks.count().max(1));
        let spans = Chunks::at_most(keys.groups, idle.min(keys.len / (2 * Chunks::GRAIN)));
        let direct = Direct::<T, R, _> { term, keys, spans, writer, reducer: PhantomData };
        if chunks.count() > 1 { direct.run_chunks(chunks, exec) } else { direct.run_batches(exec) }
    }
}

struct Direct<'a, T, R, F> {
    term: F,
    keys: &'a Keys,
    /// When there are too few chunks to go round, each task keeps only one span of the groups.
    spans: Chunks,
    writer: Writer<'a, T>,
    reducer: PhantomData<fn() -> R>,
}

/// The results of some rows, for a run of groups.
struct Tally<A> {
    partial: Partial<A>,
    /// The rows in each group; empty if the reduction has no use for it.
    counts: Vec<u32>,
}

impl<A: Accumulator> Tally<A> {
    /// Takes in as many of `later`'s groups as it has itself, starting from `first`.
    fn absorb<R: Reducer>(&mut self, later: &Self, first: usize, width: usize) {
        vectorized(
            #[inline(always)]
            || self.partial.absorb::<R>(&later.partial, first * width),
        );
        let counts = self.counts.iter_mut().zip(later.counts.get(first..).unwrap_or_default());
        counts.for_each(|(total, count)| *total += count);
    }
}

/// Some rows, and their keys counted from `first_group`.
#[derive(Clone, Copy)]
struct Picked<'a> {
    keys: &'a [u32],
    /// How far each row is past `first_row`, unless they are consecutive.
    places: Option<&'a [u16]>,
    first_row: usize,
    first_group: usize,
}

impl<T: Element, R: Reducer, F: Term<T>> Direct<'_, T, R, F> {
    fn tally(&self, groups: usize) -> Result<Tally<T::Wide>> {
        let counted = if self.writer.needs_counts::<R>() { groups } else { 0 };
        let partial = Partial::new::<R>(groups, self.writer.width)?;
        Ok(Tally { partial, counts: memory::zeros(counted)? })
    }

    /// Each task takes a span of whole batches.
    fn run_batches(&self, exec: &dyn Executor) -> Result<()> {
        let (len, groups, spans) = (self.keys.len, self.keys.groups, self.spans.count());
        let runs = Chunks::by_cost(self.keys.batches(), (len + groups) * self.writer.width);
        let scratch = || Ok((self.tally(self.spans.size())?, false));
        exec::try_for_each_with(exec, runs.count() * spans, scratch, |(tally, is_used), task| {
            let span = self.spans.range(task % spans);
            for batch in runs.range(task / spans) {
                if std::mem::replace(is_used, true) {
                    tally.partial.clear::<R>();
                    tally.counts.fill(0);
                }
                self.add(batch, 0..len, span.clone(), tally);
                // SAFETY: a span of a batch's groups belongs to one task.
                unsafe { self.write(batch * groups + span.start, span.len(), tally) };
            }
            Ok(())
        })
    }

    /// Each task takes a span of a chunk of a batch, and then each a block of groups to merge.
    fn run_chunks(&self, chunks: Chunks, exec: &dyn Executor) -> Result<()> {
        let (width, copies, spans) = (self.writer.width, chunks.count(), self.spans.count());
        let parts = self.keys.batches() * spans;
        let locate = |part: usize| (part / spans, self.spans.range(part % spans));
        let tallies = exec::try_map(exec, parts * copies, |task| {
            let (batch, span) = locate(task / copies);
            let mut tally = self.tally(span.len())?;
            self.add(batch, chunks.range(task % copies), span, &mut tally);
            Ok(tally)
        })?;
        let blocks = Chunks::by_cost(self.spans.size(), copies * width / 4);
        let merge = |task: usize| {
            let (part, block) = (task / blocks.count(), blocks.range(task % blocks.count()));
            let (batch, span) = locate(part);
            let len = block.end.min(span.len()).saturating_sub(block.start);
            let mut merged = self.tally(len)?;
            if len > 0 {
                for tally in &tallies[part * copies..][..copies] {
                    merged.absorb::<R>(tally, block.start, width);
                }
                let first = batch * self.keys.groups + span.start + block.start;
                // SAFETY: a block of groups belongs to one task.
                unsafe { self.write(first, len, &merged) };
            }
            Ok(())
        };
        exec::try_map(exec, parts * blocks.count(), merge).map(drop)
    }

    /// Takes in those of a batch's `rows` whose key is in `span`.
    fn add(
        &self,
        batch: usize,
        rows: Range<usize>,
        span: Range<usize>,
        tally: &mut Tally<T::Wide>,
    ) {
        const TILE: usize = 1024;
        let keys = &self.keys.of_batch(batch)[rows.clone()];
        let first_row = batch * self.keys.len + rows.start;
        let first_group = batch * self.keys.groups + span.start;
        if span.len() == self.keys.groups {
            return self.add_picked(Picked { keys, places: None, first_row, first_group }, tally);
        }
        let (mut kept, mut places) = ([0; TILE], [0; TILE]);
        for (first_row, keys) in (first_row..).step_by(TILE).zip(keys.chunks(TILE)) {
            let mut count = 0;
            for (place, key) in (0..).zip(keys) {
                // Writing before the test spares a branch that random keys would mispredict.
                let key = key.wrapping_sub(span.start as u32);
                (kept[count % TILE], places[count % TILE]) = (key, place);
                count += usize::from((key as usize) < span.len());
            }
            let (keys, places) = (&kept[..count], Some(&places[..count]));
            self.add_picked(Picked { keys, places, first_row, first_group }, tally);
        }
    }

    fn add_picked(&self, rows: Picked<'_>, tally: &mut Tally<T::Wide>) {
        if !tally.counts.is_empty() {
            let counts = &mut tally.counts[..];
            rows.keys.iter().for_each(|&key| counts[key as usize] += 1);
        }
        let partial = &mut tally.partial;
        macro_rules! with_width {
            ($width:expr) => {
                vectorized(
                    #[inline(always)]
                    || self.add_rows::<$width>(rows, partial),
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
            self.add_rows::<1>(rows, partial);
        } else if const { T::IS_FLOAT } {
            with_width!(0);
        } else {
            self.add_rows::<0>(rows, partial);
        }
    }

    /// `WIDTH` is the rows' width, or zero if it is not known at compile time.
    #[inline(always)]
    fn add_rows<const WIDTH: usize>(&self, rows: Picked<'_>, partial: &mut Partial<T::Wide>) {
        let (term, width) = (self.term, if WIDTH > 0 { WIDTH } else { self.writer.width });
        let (values, arguments) = (&mut partial.values[..], &mut partial.arguments[..]);
        for (at, &key) in rows.keys.iter().enumerate() {
            let source = rows.first_row + rows.places.map_or(at, |places| places[at].into());
            let (group, first) = (rows.first_group + key as usize, key as usize * width);
            let entry = Entry { group, source, label: source as u32 };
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

    /// Finishes `len` groups from `first`.
    ///
    /// # Safety
    /// No other task may write these groups.
    unsafe fn write(&self, first: usize, len: usize, tally: &Tally<T::Wide>) {
        let width = self.writer.width;
        vectorized(
            #[inline(always)]
            || {
                // Without counts all groups are finished alike, so they go as one long row.
                let step = if tally.counts.is_empty() { len.max(1) } else { 1 };
                for at in (0..len).step_by(step) {
                    let count = tally.counts.get(at).map_or(0, |&count| count as usize);
                    let (from, to) = (at * width, (first + at) * width);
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
