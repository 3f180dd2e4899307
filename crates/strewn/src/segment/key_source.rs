//! Where a reduction reads its keys: from [`Keys`], or from an index that is checked on the way.

use std::borrow::Cow;
use std::fmt::Debug;
use std::ops::Range;

use super::indices::narrow_indices;
use super::{Keys, Segments};
use crate::exec::Executor;
use crate::{Index, Result};

/// How many batches there are, and the rows and groups in each.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sizes {
    pub(super) batches: usize,
    pub(super) len: usize,
    pub(super) groups: usize,
}

impl Sizes {
    pub(super) fn all_rows(self) -> usize {
        self.batches * self.len
    }

    pub(super) fn all_groups(self) -> usize {
        self.batches * self.groups
    }
}

/// Keys, or an index that becomes keys as it is read.
pub(super) trait KeySource: Debug + Send + Sync {
    fn sizes(&self) -> Sizes;
    /// The keys of some of a batch's rows, which may be put in `buffer`.
    fn read<'a>(
        &'a self,
        batch: usize,
        rows: Range<usize>,
        buffer: &'a mut [u32],
    ) -> Result<&'a [u32]>;
    fn checked(&self, exec: &dyn Executor) -> Result<Cow<'_, Keys>>;
    /// The groups as runs, if each batch's keys ascend.
    fn runs(&self, exec: &dyn Executor) -> Result<Option<Segments<'static>>>;
}

impl KeySource for Keys {
    fn sizes(&self) -> Sizes {
        Sizes { batches: self.batches(), len: self.len, groups: self.groups }
    }

    fn read<'a>(&'a self, batch: usize, rows: Range<usize>, _: &'a mut [u32]) -> Result<&'a [u32]> {
        Ok(&self.of_batch(batch)[rows])
    }

    fn checked(&self, _: &dyn Executor) -> Result<Cow<'_, Keys>> {
        Ok(Cow::Borrowed(self))
    }

    fn runs(&self, exec: &dyn Executor) -> Result<Option<Segments<'static>>> {
        Segments::if_sorted(&self.lists, self.len, &self.list_of_batch, self.groups, exec)
    }
}

/// One batch whose index has not been checked. For narrow rows, a copy of the index would cost as
/// much as the reduction.
#[derive(Debug)]
pub(super) struct Unchecked<'a, I> {
    pub(super) index: &'a [I],
    pub(super) groups: usize,
}

impl<I: Index> KeySource for Unchecked<'_, I> {
    fn sizes(&self) -> Sizes {
        Sizes { batches: 1, len: self.index.len(), groups: self.groups }
    }

    fn read<'a>(
        &'a self,
        _: usize,
        rows: Range<usize>,
        buffer: &'a mut [u32],
    ) -> Result<&'a [u32]> {
        let keys = &mut buffer[..rows.len()];
        narrow_indices("index", self.index, rows, self.groups, keys).map(|()| &*keys)
    }

    fn checked(&self, exec: &dyn Executor) -> Result<Cow<'_, Keys>> {
        Keys::new(self.index, self.groups, exec).map(Cow::Owned)
    }

    fn runs(&self, exec: &dyn Executor) -> Result<Option<Segments<'static>>> {
        Segments::if_sorted(self.index, self.index.len(), &[0], self.groups, exec)
    }
}
