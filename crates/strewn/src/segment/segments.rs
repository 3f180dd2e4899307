//! The plan of a gather-reduce.

use std::borrow::Cow;
use std::ops::Range;

use super::indices::check_pointers;
use super::{Keys, check_indices, counting_sort, group};
use crate::error::{Result, ensure};
use crate::exec::{self, Executor, SharedMut};
use crate::memory;
use crate::rows::check_row_count;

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
    /// Groups rows by their keys. Within a group, rows ascend.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the plan cannot be allocated.
    pub fn from_keys(keys: &Keys, exec: &dyn Executor) -> Result<Self> {
        let flat = &keys.flat(exec)?[..];
        let key = |row: usize| flat[row] as usize;
        // SAFETY: the keys are read from a slice.
        let (offsets, rows) =
            unsafe { group(exec, flat.len(), keys.groups(), key, |row| row as u32) }?;
        Ok(Self { sources: Some(rows.into()), ..Self::contiguous(offsets, flat.len()) })
    }

    /// One entry for each edge `e`, which reads row `sources[e]` into group `targets[e]`. Its label
    /// is `labels[e]`, or else `e`. Within a group, edges keep their order.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if the lists differ in length.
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
        let from = &sources.flat(exec)?[..];
        let to = &targets.flat(exec)?[..];
        let given = labels.map(|labels| labels.flat(exec)).transpose()?;
        let mut rows = memory::zeros(edges)?;
        let mut marks = memory::zeros(edges)?;
        let row_slots = SharedMut::new(&mut rows);
        let mark_slots = SharedMut::new(&mut marks);
        let given = given.as_deref();
        // SAFETY: the keys are read from a slice, so each position is given out once.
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
    /// Borrows a plan that was stored as the arrays of [`Segments::into_parts`], and checks it
    /// again.
    ///
    /// # Errors
    /// If the arrays do not describe a plan over that many source rows and labels.
    /// [`Error::Overflow`](crate::Error::Overflow) if a count passes [`MAX_ROWS`](crate::MAX_ROWS).
    pub fn from_parts(
        [offsets, sources, labels]: [&'a [u32]; 3],
        source_rows: usize,
        label_count: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let entries = sources.len();
        let marks = labels.len();
        ensure!(entries == marks, Shape, "the plan has {entries} sources, but {marks} labels");
        check_row_count("source rows", source_rows)?;
        // Otherwise a label could be the one that stands for no argument.
        check_row_count("labels", label_count)?;
        check_pointers(offsets, entries, exec)?;
        check_indices("sources", sources, source_rows, exec)?;
        check_indices("labels", labels, label_count, exec)?;
        let sources = Some(sources.into());
        let labels = Some(labels.into());
        Ok(Self { offsets: offsets.into(), sources, labels, source_rows, label_count })
    }

    /// The groups' offsets, and the entries' source rows and labels.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if an array that was implicit cannot be
    /// allocated.
    pub fn into_parts(self, exec: &dyn Executor) -> Result<[Vec<u32>; 3]> {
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

    /// The number that every label is below, and so the number of rows of weights.
    pub fn label_count(&self) -> usize {
        self.label_count
    }

    /// The positions of all groups' entries.
    pub(super) fn all_entries(&self) -> Range<usize> {
        self.offsets[0] as usize..self.offsets[self.groups()] as usize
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
