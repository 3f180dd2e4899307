//! Keyed rows added in order to private copies of the output, which spares grouping them.

use std::ops::Range;

use super::key_source::{KeySource, Sizes};
use super::output::{Needs, Sink};
use super::reducer::{NO_ARGUMENT, Partial, Reducer};
use super::terms::{Entry, Term};
use crate::exec::{self, Chunks, Executor};
use crate::simd::{prefetch, vectorized};
use crate::{Accumulator, Element, Result, memory};

/// An output of up to this many bytes stays in a core's own cache.
pub(super) const CACHED_BYTES: usize = 1 << 18;
/// Keys are read this many at a time.
const TILE: usize = 256;
/// How many rows ahead a group's results are prefetched.
const LOOKAHEAD: usize = 16;

/// Some rows, and their keys counted from `first_group`.
#[derive(Clone, Copy)]
pub(super) struct Picked<'a> {
    keys: &'a [u32],
    /// How far each row is past `first_row`, unless they are consecutive.
    places: Option<&'a [u16]>,
    first_row: usize,
    first_group: usize,
}

/// [`add`] for one term and reducer.
pub(super) type AddRows<'a, A> = &'a (dyn Fn(Picked<'_>, &mut Partial<A>) + Sync);

/// Gives each of the `chunks` of each batch its own copy, and merges the copies in order. Nothing
/// of a batch is written until all its keys have been read.
#[inline(never)]
pub(super) fn reduce_privatized<A: Accumulator>(
    keys: &dyn KeySource,
    chunks: Chunks,
    add: AddRows<'_, A>,
    sink: &mut dyn Sink<A>,
    exec: &dyn Executor,
) -> Result<()> {
    let sizes = keys.sizes();
    let needs = sink.needs();
    // A group takes its rows in order whoever owns it, so the spans may follow the thread count.
    let idle = exec.threads() / (sizes.batches * chunks.count()).max(1);
    let spans = Chunks::at_most(sizes.groups, idle.min(sizes.len / (2 * Chunks::GRAIN)));
    let job = Job { keys, sizes, spans, add, sink, needs };
    if chunks.count() > 1 { job.run_chunks(chunks, exec) } else { job.run_batches(exec) }
}

struct Job<'a, A> {
    keys: &'a dyn KeySource,
    sizes: Sizes,
    /// When there are too few chunks to go round, each task keeps only one span of the groups.
    spans: Chunks,
    add: AddRows<'a, A>,
    sink: &'a dyn Sink<A>,
    needs: Needs,
}

/// The results of some rows, for a run of groups.
struct PrivateCopy<A> {
    partial: Partial<A>,
    /// The rows in each group; empty if the reduction has no use for it.
    counts: Vec<u32>,
}

impl<A: Accumulator> Job<'_, A> {
    fn new_copy(&self, groups: usize) -> Result<PrivateCopy<A>> {
        let partial = Partial::new(self.needs.rule, groups, self.needs.width)?;
        Ok(PrivateCopy {
            partial,
            counts: memory::zeros(if self.needs.counts { groups } else { 0 })?,
        })
    }

    /// Each task takes a span of whole batches.
    fn run_batches(self, exec: &dyn Executor) -> Result<()> {
        let Sizes { batches, len, groups } = self.sizes;
        let spans = self.spans.count();
        let runs = Chunks::by_cost(batches, (len + groups) * self.needs.width);
        let scratch = || Ok((self.new_copy(self.spans.size())?, false));
        exec::try_for_each_with(exec, runs.count() * spans, scratch, |(own_copy, is_used), task| {
            let span = self.spans.range(task % spans);
            for batch in runs.range(task / spans) {
                if std::mem::replace(is_used, true) {
                    own_copy.partial.clear();
                    own_copy.counts.fill(0);
                }
                self.add(batch, 0..len, span.clone(), own_copy)?;
                let own = batch * groups + span.start..batch * groups + span.end;
                // SAFETY: a span of a batch's groups belongs to one task.
                unsafe { self.sink.write(own, &own_copy.counts, &mut own_copy.partial) };
            }
            Ok(())
        })
    }

    /// Each task takes a span of a chunk of a batch, and then each a block of groups to merge.
    fn run_chunks(self, chunks: Chunks, exec: &dyn Executor) -> Result<()> {
        let width = self.needs.width;
        let copies = chunks.count();
        let spans = self.spans.count();
        let parts = self.sizes.batches * spans;
        let locate = |part: usize| (part / spans, self.spans.range(part % spans));
        let own_copies = exec::try_map(exec, parts * copies, |task| {
            let (batch, span) = locate(task / copies);
            let mut own_copy = self.new_copy(span.len())?;
            self.add(batch, chunks.range(task % copies), span, &mut own_copy).map(|()| own_copy)
        })?;
        let blocks = Chunks::by_cost(self.spans.size(), (copies * width).div_ceil(4));
        let merge = |task: usize| {
            let part = task / blocks.count();
            let block = blocks.range(task % blocks.count());
            let (batch, span) = locate(part);
            if block.start >= span.len() {
                return Ok(());
            }
            let len = block.end.min(span.len()) - block.start;
            let mut merged = self.new_copy(len)?;
            for own_copy in &own_copies[part * copies..][..copies] {
                merged.partial.absorb(&own_copy.partial, block.start * width);
                let counts = own_copy.counts.get(block.start..).unwrap_or_default();
                merged.counts.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            }
            let first = batch * self.sizes.groups + span.start + block.start;
            // SAFETY: a block of groups belongs to one task.
            unsafe { self.sink.write(first..first + len, &merged.counts, &mut merged.partial) };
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
        own_copy: &mut PrivateCopy<A>,
    ) -> Result<()> {
        let first_group = batch * self.sizes.groups + span.start;
        let mut read = [0; TILE];
        let mut kept = None;
        for start in rows.clone().step_by(TILE) {
            let mut keys = self.keys.read(batch, start..rows.end.min(start + TILE), &mut read)?;
            let mut places = None;
            if span.len() < self.sizes.groups {
                let (own, at) = kept.get_or_insert(([0; TILE], [0; TILE]));
                let count = keep_span(keys, span.start as u32, span.len() as u32, own, at);
                (keys, places) = (&own[..count], Some(&at[..count]));
            }
            if self.needs.counts {
                let counts = &mut own_copy.counts[..];
                keys.iter().for_each(|&key| counts[key as usize] += 1);
            }
            let first_row = batch * self.sizes.len + start;
            (self.add)(Picked { keys, places, first_row, first_group }, &mut own_copy.partial);
        }
        Ok(())
    }
}

/// Lists the keys of a span, counted from its `first`, and their places. Returns how many.
fn keep_span(
    keys: &[u32],
    first: u32,
    len: u32,
    kept: &mut [u32; TILE],
    places: &mut [u16; TILE],
) -> usize {
    let mut count = 0;
    for (place, key) in keys.iter().enumerate() {
        // Writing before the test spares a branch that random keys would mispredict.
        let key = key.wrapping_sub(first);
        (kept[count % TILE], places[count % TILE]) = (key, place as u16);
        count += usize::from(key < len);
    }
    count
}

/// Adds each row's term to its key's row of `partial`.
#[inline(never)]
pub(super) fn add<T: Element, R: Reducer, F: Term<T>>(
    term: F,
    rows: Picked<'_>,
    partial: &mut Partial<T::Wide>,
) {
    let values = &mut partial.values[..];
    let arguments = &mut partial.arguments[..];
    macro_rules! with {
        ($width:expr) => {
            vectorized(
                #[inline(always)]
                move || add_rows::<T, R, F, $width>(term, rows, values, arguments),
            )
        };
    }
    let width = term.source().width();
    if const { T::IS_FLOAT && size_of::<T>() == 4 } {
        match width {
            1 => with!(1),
            2 => with!(2),
            3 => with!(3),
            4 => with!(4),
            8 => with!(8),
            16 => with!(16),
            _ => with!(0),
        }
    } else if width == 1 {
        add_rows::<T, R, F, 1>(term, rows, values, arguments);
    } else if const { T::IS_FLOAT } {
        with!(0);
    } else {
        add_rows::<T, R, F, 0>(term, rows, values, arguments);
    }
}

/// `WIDTH` is the rows' width, or zero if it is not known at compile time.
#[inline(always)]
fn add_rows<T: Element, R: Reducer, F: Term<T>, const WIDTH: usize>(
    term: F,
    rows: Picked<'_>,
    values: &mut [T::Wide],
    arguments: &mut [u32],
) {
    let width = term.source().width();
    // This makes the width a constant in the term too.
    assert!(WIDTH == 0 || width == WIDTH);
    let is_far = size_of_val(values) > 2 * CACHED_BYTES;
    for (at, &key) in rows.keys.iter().enumerate() {
        if is_far && let Some(&coming) = rows.keys.get(at + LOOKAHEAD) {
            prefetch(values.as_ptr().wrapping_add(coming as usize * width));
            if WIDTH != 1 {
                prefetch(values.as_ptr().wrapping_add(coming as usize * width + width - 1));
            }
            if R::SELECTS {
                prefetch(arguments.as_ptr().wrapping_add(coming as usize * width));
            }
        }
        let source = rows.first_row + rows.places.map_or(at, |places| places[at].into());
        let group = rows.first_group + key as usize;
        let first = key as usize * width;
        let entry = Entry { group, source, label: source as u32 };
        if WIDTH > 0 {
            update::<T, R, WIDTH>(term, entry, 0, values, arguments, first);
            continue;
        }
        let mut column = 0;
        while const { T::IS_FLOAT } && column + 16 <= width {
            update::<T, R, 16>(term, entry, column, values, arguments, first + column);
            column += 16;
        }
        while column + 8 <= width {
            update::<T, R, 8>(term, entry, column, values, arguments, first + column);
            column += 8;
        }
        if column + 4 <= width {
            update::<T, R, 4>(term, entry, column, values, arguments, first + column);
            column += 4;
        }
        for column in column..width.min(column + 3) {
            update::<T, R, 1>(term, entry, column, values, arguments, first + column);
        }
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
