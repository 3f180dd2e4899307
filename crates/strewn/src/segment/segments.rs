//! The plan of a gather-reduce.

use std::borrow::Cow;
use std::ops::Range;

use super::{Keys, check_indices, counting_sort, group};
use crate::error::{Error, Result, ensure};
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::rows::check_row_count;
use crate::{Index, memory};

/// For each group, a run of *entries*. An entry reads one source row and carries a *label*, which
/// picks its weight and is what a minimum or maximum reports as its argument.
#[derive(Debug, Clone)]
pub struct Segments<'a> {
    /// Where each group's entries start, and where the last one's end. Never decreasing.
    pub(super) offsets: Cow<'a, [u32]>,
    /// Each entry's source row, if that is not its own position.
    pub(super) sources: Option<Cow<'a, [u32]>>,
    /// Each entry's label, if that is not its source row.
    pub(super) labels: Option<Cow<'a, [u32]>>,
    pub(super) source_rows: usize,
    /// Every label is below this.
    pub(super) label_count: usize,
}

impl Segments<'static> {
    /// Group `i` is the rows `pointers[i]..pointers[i + 1]` of `rows` rows.
    ///
    /// # Errors
    /// If there is no pointer, or one is out of range or below the one before.
    pub fn from_pointers<I: Index>(
        pointers: &[I],
        rows: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        check_pointers(pointers, rows, exec)?;
        let offsets = exec::fill_with(exec, pointers.len(), |at| pointers[at].into() as u32)?;
        Ok(Self::contiguous(offsets, rows))
    }

    /// The runs of keys that are already in order.
    ///
    /// # Errors
    /// [`Error::Argument`] at the first key that is below the one before.
    pub fn from_sorted(keys: &Keys, exec: &dyn Executor) -> Result<Self> {
        for (number, list) in keys.lists.chunks(keys.len.max(1)).enumerate() {
            check_ascending("index", list, number * keys.len, exec)?;
        }
        check_row_count("rows", keys.rows())?;
        let flat = keys.flat(exec)?;
        let mut offsets = memory::zeros(keys.groups() + 1)?;
        let (slots, chunks) = (SharedMut::new(&mut offsets), Chunks::by_cost(flat.len() + 1, 1));
        exec::for_each(exec, chunks.count(), &|chunk| {
            // A row starts every group after the key before it, up to its own.
            let past = |row: usize| flat.get(row).map_or(keys.groups(), |&key| key as usize) + 1;
            let rows = chunks.range(chunk);
            let mut next = rows.start.checked_sub(1).map_or(0, past);
            for row in rows {
                // SAFETY: the keys ascend, so no two rows start the same group.
                (next..past(row)).for_each(|group| unsafe { slots.set(group, row as u32) });
                next = past(row);
            }
        });
        Ok(Self::contiguous(offsets, keys.rows()))
    }

    /// Groups rows by their keys. Within a group, rows ascend.
    ///
    /// # Errors
    /// If there are more than [`MAX_ROWS`](crate::MAX_ROWS) rows or groups over all batches.
    pub fn from_keys(keys: &Keys, exec: &dyn Executor) -> Result<Self> {
        let flat = &keys.flat(exec)?[..];
        let (offsets, rows) =
            group(exec, flat.len(), keys.groups(), |row| flat[row] as usize, |row| row as u32)?;
        Ok(Self { sources: Some(rows.into()), ..Self::contiguous(offsets, flat.len()) })
    }

    /// One entry for each edge `e`, which reads row `sources[e]` into group `targets[e]`. Its label
    /// is `labels[e]`, or else `e`. Within a group, edges keep their order.
    ///
    /// # Errors
    /// [`Error::Shape`] if the lists differ in length.
    pub fn from_edges(
        sources: &Keys,
        targets: &Keys,
        labels: Option<&Keys>,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let edges = targets.rows();
        for other in [Some(sources), labels].into_iter().flatten() {
            let len = other.rows();
            ensure!(len == edges, Shape, "the edges have {edges} targets, but {len} other ends");
        }
        let (from, to) = (&sources.flat(exec)?[..], &targets.flat(exec)?[..]);
        let given = labels.map(|labels| labels.flat(exec)).transpose()?;
        let (mut rows, mut marks) = (memory::zeros(edges)?, memory::zeros(edges)?);
        let (row_slots, mark_slots) = (SharedMut::new(&mut rows), SharedMut::new(&mut marks));
        let given = given.as_deref();
        // SAFETY: each position is given out once.
        let place = move |edge: usize, position| unsafe {
            row_slots.set(position, from[edge]);
            mark_slots.set(position, given.map_or(edge as u32, |given| given[edge]));
        };
        let offsets = counting_sort(exec, edges, targets.groups(), |e| to[e] as usize, place)?;
        Ok(Self {
            offsets: offsets.into(),
            sources: Some(rows.into()),
            labels: Some(marks.into()),
            source_rows: sources.groups(),
            label_count: labels.map_or(edges, Keys::groups),
        })
    }

    pub(super) fn contiguous(offsets: Vec<u32>, rows: usize) -> Self {
        let offsets = offsets.into();
        Self { offsets, sources: None, labels: None, source_rows: rows, label_count: rows }
    }
}

impl<'a> Segments<'a> {
    /// Borrows a plan that was stored as the arrays of [`Segments::parts`], and checks it again.
    ///
    /// # Errors
    /// If the arrays do not describe a plan over that many source rows and labels.
    pub fn from_parts(
        [offsets, sources, labels]: [&'a [u32]; 3],
        source_rows: usize,
        label_count: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let (entries, marks) = (sources.len(), labels.len());
        ensure!(entries == marks, Shape, "the plan has {entries} sources, but {marks} labels");
        check_pointers(offsets, entries, exec)?;
        check_indices("sources", sources, source_rows, exec)?;
        check_indices("labels", labels, label_count, exec)?;
        let (sources, labels) = (Some(sources.into()), Some(labels.into()));
        Ok(Self { offsets: offsets.into(), sources, labels, source_rows, label_count })
    }

    /// The groups' offsets, and the entries' source rows and labels.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if an array that was implicit cannot be allocated.
    pub fn parts(self, exec: &dyn Executor) -> Result<[Vec<u32>; 3]> {
        let sources = match self.sources {
            Some(sources) => sources.into_owned(),
            None => exec::fill_with(exec, self.source_rows, |row| row as u32)?,
        };
        let labels =
            self.labels.map_or_else(|| memory::copied(&sources), |l| Ok(l.into_owned()))?;
        Ok([self.offsets.into_owned(), sources, labels])
    }

    /// The number of groups.
    pub fn groups(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of source rows.
    pub fn source_rows(&self) -> usize {
        self.source_rows
    }

    /// The positions of a group's entries.
    ///
    /// # Panics
    /// If there is no such group.
    #[inline(always)]
    pub fn entries(&self, group: usize) -> Range<usize> {
        self.offsets[group] as usize..self.offsets[group + 1] as usize
    }
}

pub(super) fn check_pointers<I: Index>(
    pointers: &[I],
    rows: usize,
    exec: &dyn Executor,
) -> Result<()> {
    ensure!(!pointers.is_empty(), Shape, "indptr is empty, but needs at least one entry");
    check_row_count("rows", rows)?;
    check_indices("indptr", pointers, rows + 1, exec)?;
    check_ascending("indptr", pointers, 0, exec)
}

/// `first` is the position of `values[0]` in the array that the caller gave.
pub(super) fn check_ascending<I: Index>(
    name: &str,
    values: &[I],
    first: usize,
    exec: &dyn Executor,
) -> Result<()> {
    let chunks = Chunks::of_size(values.len().saturating_sub(1), 4 * Chunks::GRAIN);
    let check = |chunk| {
        let range = chunks.range(chunk);
        let part = &values[range.start..=range.end];
        let falls = part.iter().zip(&part[1..]).fold(false, |any, (a, b)| any | (a > b));
        let fall = falls.then(|| part.windows(2).position(|pair| pair[0] > pair[1])).flatten();
        fall.map_or(Ok(()), |at| {
            let (before, value): (i64, i64) = (part[at].into(), part[at + 1].into());
            let position = first + range.start + at + 1;
            Err(Error::Argument(format!(
                "{name}[{position}] is {value}, below the {before} before it, but {name} must be sorted"
            )))
        })
    };
    exec::try_map(exec, chunks.count(), check).map(drop)
}
