//! A temporary copy of an input.

use super::elementwise::copy;
use super::layout::Layout;
use super::view::{View, ViewMut};
use crate::error::Result;
use crate::exec::Executor;
use crate::memory;

/// An input's values at one moment, for when an output would overwrite them too early.
pub(super) struct Snapshot {
    storage: Vec<u64>,
    layout: Layout,
}

impl Snapshot {
    /// Copies `view`, with its bytes swapped or not. What it repeats is stored once.
    pub(super) fn new(view: &View<'_>, swapped: bool, exec: &dyn Executor) -> Result<Self> {
        let distinct = view.without_repeats()?;
        let packed = Layout::for_result(view.dtype(), &[&distinct])?.with_swapped_bytes(swapped);
        let mut storage = memory::zeros::<u64>(packed.span().len().div_ceil(size_of::<u64>()))?;
        // SAFETY: the storage has room for the layout, and nothing else uses it.
        let mut target =
            unsafe { ViewMut::from_raw_parts(storage.as_mut_ptr().cast(), packed.clone()) }?;
        copy(&distinct, &mut target, exec)?;
        Ok(Self { storage, layout: packed.broadcast(view.shape())? })
    }

    pub(super) fn view(&self) -> View<'_> {
        // SAFETY: the layout repeats the elements that `new` stored.
        unsafe { View::from_raw_parts(self.storage.as_ptr().cast(), self.layout.clone()) }
    }

    pub(super) fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        // SAFETY: as in `view`, and `self` is held exclusively.
        unsafe { ViewMut::from_raw_parts(self.storage.as_mut_ptr().cast(), self.layout.clone()) }
    }
}
