//! Values that wait on disk, each under a key.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use bytemuck::Pod;

use crate::error::Result;
use crate::points::collect;
use crate::tiles::{Extent, Scratch};

const BYTES_IN_MEMORY: usize = 2 << 20;

/// A square's place along x and y, or any other two numbers.
pub(super) type Key = [i64; 2];

pub(super) struct Buckets<T> {
    scratch: Scratch,
    extents: BTreeMap<Key, Vec<Extent>>,
    values: PhantomData<T>,
}

impl<T: Pod> Buckets<T> {
    pub(super) fn new() -> Self {
        Self {
            scratch: Scratch::new(BYTES_IN_MEMORY),
            extents: BTreeMap::new(),
            values: PhantomData,
        }
    }

    pub(super) fn add(&mut self, values: &[T], key_of: impl Fn(&T) -> Key) -> Result<()> {
        let mut groups = BTreeMap::<Key, Vec<T>>::new();
        for run in values.chunk_by(|a, b| key_of(a) == key_of(b)) {
            groups.entry(key_of(&run[0])).or_default().extend_from_slice(run);
        }
        for (key, group) in groups {
            let extent = self.scratch.append(bytemuck::cast_slice(&group))?;
            self.extents.entry(key).or_default().push(extent);
        }
        Ok(())
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.extents.keys().copied()
    }

    /// The keys that are in use, from `low` to `high` in both their numbers.
    pub(super) fn keys_between(&self, low: Key, high: Key) -> impl Iterator<Item = Key> {
        let keys = self.extents.range(low..=high.max(low)).map(|entry| *entry.0);
        keys.filter(move |key| (low[1]..=high[1]).contains(&key[1]))
    }

    fn extents(&self, key: Key) -> &[Extent] {
        self.extents.get(&key).map_or(&[], Vec::as_slice)
    }

    pub(super) fn count(&self, key: Key) -> usize {
        self.extents(key).iter().map(|extent| extent.len).sum::<usize>() / size_of::<T>()
    }

    pub(super) fn read(&self, key: Key) -> Result<Vec<T>> {
        let bytes = self.scratch.read(self.extents(key))?;
        collect(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned))
    }
}
