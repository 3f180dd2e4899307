//! Transposes a square of elements in 128-bit registers, which every processor has.

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase, SimdElement, u8x16, u16x8, u32x4, u64x2};

use super::lanes::baseline;

/// An unsigned integer that stands for any element of its size.
pub(crate) trait Word: Pod + SimdElement {
    /// How many fill a register.
    const SIDE: usize = 16 / size_of::<Self>();
    type Register<S: Simd>: SimdBase<S, Element = Self>;

    /// Alternates the elements of two registers.
    fn zip<S: Simd>(simd: S, a: Self::Register<S>, b: Self::Register<S>) -> [Self::Register<S>; 2];
}

macro_rules! words {
    ($($type:ty: $register:ident, $low:ident, $high:ident;)+) => {$(
        impl Word for $type {
            type Register<S: Simd> = $register<S>;

            #[inline(always)]
            fn zip<S: Simd>(simd: S, a: $register<S>, b: $register<S>) -> [$register<S>; 2] {
                [simd.$low(a, b), simd.$high(a, b)]
            }
        }
    )+};
}

words! {
    u8: u8x16, zip_low_u8x16, zip_high_u8x16;
    u16: u16x8, zip_low_u16x8, zip_high_u16x8;
    u32: u32x4, zip_low_u32x4, zip_high_u32x4;
    u64: u64x2, zip_low_u64x2, zip_high_u64x2;
}

/// Writes the columns of a square of `T::SIDE` rows as rows. Strides are in bytes.
///
/// # Safety
/// Each source row must be 16 readable bytes, and each target row 16 writable ones.
#[inline(always)]
pub(crate) unsafe fn transpose_square<T: Word>(
    from: *const u8,
    from_stride: isize,
    to: *mut u8,
    to_stride: isize,
) {
    // SAFETY: the caller's promise.
    unsafe { transpose::<T, _>(baseline(), from, from_stride, to, to_stride) }
}

#[inline(always)]
unsafe fn transpose<T: Word, S: Simd>(
    simd: S,
    from: *const u8,
    from_stride: isize,
    to: *mut u8,
    to_stride: isize,
) {
    let load = |row: usize| {
        // SAFETY: a register's array is 16 bytes, which the caller promised of each row.
        T::Register::<S>::load_array(simd, unsafe {
            from.offset(row as isize * from_stride)
                .cast::<<T::Register<S> as SimdBase<S>>::Array>()
                .read_unaligned()
        })
    };
    let mut rows = [load(0); 16];
    (1..T::SIDE).for_each(|row| rows[row] = load(row));
    // Each round is a perfect shuffle, which moves one bit of the row number into the column's.
    for _ in 0..T::SIDE.ilog2() {
        let before = rows;
        for at in 0..T::SIDE / 2 {
            [rows[2 * at], rows[2 * at + 1]] = T::zip(simd, before[at], before[at + T::SIDE / 2]);
        }
    }
    for (at, row) in rows[..T::SIDE].iter().enumerate() {
        // SAFETY: as for the loads.
        unsafe {
            std::ptr::write_unaligned(to.offset(at as isize * to_stride).cast(), row.to_array())
        };
    }
}
