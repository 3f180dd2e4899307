//! Shows a kernel one operand's tile as consecutive, aligned, native elements of the type it wants.

use super::cast::cast;
use super::kernel::{Kernel, with_word};
use super::moves::TileCopy;
use super::view::View;
use crate::DType;
use crate::memory::LINE;
use crate::simd::vectorized;

/// An operand's memory, and what its elements need before a kernel can use them.
#[derive(Clone, Copy)]
pub(super) struct Port {
    pub(super) start: *mut u8,
    stored: DType,
    used: DType,
    swapped: bool,
    /// Whether a kernel must be given a copy even of consecutive elements.
    is_indirect: bool,
}

// SAFETY: a port is only an address. Every access is an unsafe call that keeps threads apart.
unsafe impl Sync for Port {}

impl Port {
    /// For a kernel that reads or writes `used`.
    pub(super) fn new(view: &View<'_>, used: DType) -> Self {
        let start = view.start();
        let stored = view.dtype();
        let swapped = view.has_swapped_bytes();
        let bits = view.strides().iter().fold(start.addr(), |bits, &stride| bits | stride as usize);
        Self {
            start,
            stored,
            used,
            swapped,
            is_indirect: swapped || bits & (stored.size() - 1) != 0,
        }
    }

    /// The same, for an input that is also the output.
    pub(super) fn aliased(self) -> Self {
        Self { is_indirect: true, ..self }
    }

    /// Whether a kernel can use the elements where they are, if they are consecutive.
    pub(super) fn is_direct(&self) -> bool {
        !self.is_indirect && self.stored == self.used
    }

    pub(super) fn stored_size(&self) -> usize {
        self.stored.size()
    }

    pub(super) fn used_size(&self) -> usize {
        self.used.size()
    }

    pub(super) fn widest_size(&self) -> usize {
        self.stored.size().max(self.used.size())
    }
}

/// Uninitialised room for a tile, allocated on first use.
pub(super) struct Buffer {
    storage: Vec<u8>,
    bytes: usize,
}

impl Buffer {
    pub(super) fn new(bytes: usize) -> Self {
        Self { storage: Vec::new(), bytes }
    }

    /// The first byte, which starts a cache line.
    pub(super) fn start(&mut self) -> *mut u8 {
        self.storage.reserve_exact(self.bytes + LINE);
        let start = self.storage.as_mut_ptr();
        start.wrapping_add(start.addr().wrapping_neg() % LINE)
    }
}

/// One thread's buffers for one operand.
///
/// A tile is named by the offset of its corner and the [`TileCopy`] that packs it. Each unsafe method
/// needs the tile's elements to be in the operand, and to be at most as many as the stage holds.
pub(super) struct Stage {
    port: Port,
    capacity: usize,
    /// Elements in the stored type.
    packed: Buffer,
    /// Elements in the used type, if that is another.
    converted: Buffer,
    /// The offset of the full-sized tile that the buffers hold. A broadcast operand comes back to
    /// it.
    held: Option<(isize, *mut u8)>,
    casts: Option<[Kernel; 2]>,
}

impl Stage {
    pub(super) fn new(port: Port, capacity: usize) -> Self {
        let Port { stored, used, .. } = port;
        let [packed, converted] = [stored, used].map(|dtype| Buffer::new(capacity * dtype.size()));
        let casts = (stored != used).then(|| [cast(stored, used), cast(used, stored)]);
        Self { port, capacity, packed, converted, held: None, casts }
    }

    #[inline(always)]
    pub(super) fn tile_copy(
        &self,
        dims: impl Iterator<Item = (usize, isize)>,
        ahead: isize,
    ) -> TileCopy {
        TileCopy::packing(self.port.stored.size(), dims, ahead)
    }

    /// The tile's own address, if it is already packed.
    fn in_place(&self, offset: isize, tile_copy: &TileCopy) -> Option<*mut u8> {
        (!self.port.is_indirect && tile_copy.is_straight())
            .then(|| self.port.start.wrapping_offset(offset))
    }

    /// Where a kernel finds the tile's elements.
    pub(super) unsafe fn load(&mut self, offset: isize, tile_copy: &TileCopy) -> *mut u8 {
        let len = tile_copy.len();
        let in_place = self.in_place(offset, tile_copy);
        match (in_place, self.held) {
            (Some(values), _) if self.casts.is_none() => return values,
            (_, Some((held, values))) if held == offset && len == self.capacity => return values,
            _ => {}
        }
        let mut values = in_place.unwrap_or_else(|| self.packed.start());
        // SAFETY: the caller's promise, and each buffer has room for `len` aligned elements.
        unsafe {
            if in_place.is_none() {
                tile_copy.clone().copy(
                    self.port.stored.size(),
                    self.port.start.offset(offset),
                    values,
                );
                self.swap_bytes(values, len);
            }
            if let Some([convert, _]) = self.casts {
                convert(&[self.converted.start(), values], len);
                values = self.converted.start();
            }
        }
        self.held = (len == self.capacity).then_some((offset, values));
        values
    }

    /// Where a kernel should write the tile's elements, before [`Self::store`].
    pub(super) fn target(&mut self, offset: isize, tile_copy: &TileCopy) -> *mut u8 {
        match self.casts {
            Some(_) => self.converted.start(),
            None => self.in_place(offset, tile_copy).unwrap_or_else(|| self.packed.start()),
        }
    }

    /// Puts `values` in the tile, unless they are there already. They may be overwritten.
    pub(super) unsafe fn store(
        &mut self,
        offset: isize,
        tile_copy: &TileCopy,
        mut values: *mut u8,
    ) {
        let len = tile_copy.len();
        let in_place = self.in_place(offset, tile_copy);
        self.held = None;
        // SAFETY: as in `load`, and `values` is either the tile itself or apart from it.
        unsafe {
            if let Some([_, convert]) = self.casts {
                let packed = in_place.unwrap_or_else(|| self.packed.start());
                convert(&[packed, values], len);
                values = packed;
            }
            if in_place != Some(values) {
                self.swap_bytes(values, len);
                let size = self.port.stored.size();
                tile_copy.clone().reversed().copy(size, values, self.port.start.offset(offset));
            }
        }
    }

    /// # Safety
    /// `values` must point at `len` aligned elements of the stored type, in a buffer.
    unsafe fn swap_bytes(&self, values: *mut u8, len: usize) {
        if self.port.swapped {
            with_word!(self.port.stored, W => {
                // SAFETY: the caller's promise.
                let values = unsafe { std::slice::from_raw_parts_mut(values.cast::<W>(), len) };
                vectorized(#[inline(always)] || for value in values {
                    *value = value.swap_bytes();
                });
            });
        }
    }
}
