//! Copies between layouts whose consecutive axes differ.

use std::array;

use bytemuck::Pod;

use super::copy_axis::{CopyAxis, Plane};
use crate::memory::LINE;
use crate::simd::{Word, prefetch, transpose_square, vectorized};

/// The loop for a `row` that is consecutive in the target and a `column` that is in the source.
pub(super) fn transposer<T: Word>(row: CopyAxis, column: CopyAxis) -> Option<Plane> {
    if row.len.min(column.len) >= T::SIDE {
        return Some(squares::<T>);
    }
    let size = size_of::<T>();
    macro_rules! narrow {
        ($($width:literal)+) => {$(
            // Wider records have squares, so no loop is compiled for them.
            if const { $width < T::SIDE } && row.len * column.len >= 16 * $width {
                if column.len == $width && row.from == ($width * size) as isize {
                    return Some(unzip::<T, $width>);
                } else if row.len == $width && column.to == ($width * size) as isize {
                    return Some(zip::<T, $width>);
                }
            }
        )+};
    }
    narrow!(2 3 4 5 6 7 8);
    None
}

/// Fetches rows of memory a few cache lines at a time.
struct Lookahead {
    row: *const u8,
    line: *const u8,
    rows: usize,
    bytes: usize,
    stride: isize,
}

impl Lookahead {
    /// For the rows that are `ahead` bytes past these, unless that is zero.
    #[inline(always)]
    fn new(start: *const u8, ahead: isize, rows: usize, bytes: usize, stride: isize) -> Self {
        let (rows, bytes) =
            if stride == bytes as isize { (1, rows * bytes) } else { (rows, bytes) };
        let row = start.wrapping_offset(ahead);
        Self { row, line: row, rows: if ahead == 0 { 0 } else { rows }, bytes, stride }
    }

    #[inline(always)]
    fn fetch(&mut self, lines: usize) {
        for _ in 0..lines {
            if self.rows == 0 {
                return;
            }
            prefetch(self.line);
            self.line = self.line.map_addr(|address| (address | (LINE - 1)).wrapping_add(1));
            if self.line >= self.row.wrapping_add(self.bytes) {
                self.row = self.row.wrapping_offset(self.stride);
                (self.line, self.rows) = (self.row, self.rows - 1);
            }
        }
    }
}

/// Transposes squares in registers. The last along each axis overlaps the one before it.
unsafe fn squares<T: Word>(from: *const u8, to: *mut u8, [row, column, ahead]: [CopyAxis; 3]) {
    let side = T::SIDE;
    let size = size_of::<T>();
    let mut source = Lookahead::new(from, ahead.from, row.len, column.len * size, row.from);
    let mut target = Lookahead::new(to, ahead.to, column.len, row.len * size, column.to);
    // Four squares in turn fill whole cache lines of the target.
    for band in (0..row.len).step_by(4 * side) {
        for left in (0..column.len).step_by(side) {
            // Rows seldom start on a line, so they touch more lines than they fill.
            source.fetch(side + side / 2);
            target.fetch(side + side / 2);
            let (from, to) = column.at(left.min(column.len - side) as isize, from, to);
            let square = |top: usize| {
                let (from, to) = row.at(top as isize, from, to);
                // SAFETY: a whole square starts at this corner.
                unsafe { transpose_square::<T>(from, row.from, to, column.to) };
            };
            if band + 4 * side <= row.len {
                (0..4).for_each(|number| square(band + number * side));
            } else {
                (band..row.len).step_by(side).for_each(|top| square(top.min(row.len - side)));
            }
        }
    }
}

/// From consecutive records of `N` elements to `N` rows.
unsafe fn unzip<T: Pod, const N: usize>(
    from: *const u8,
    to: *mut u8,
    [row, column, _]: [CopyAxis; 3],
) {
    vectorized(
        #[inline(always)]
        move || {
            let rows: [*mut T; N] =
                array::from_fn(|field| column.at(field as isize, from, to).1.cast());
            for at in 0..row.len {
                for (field, row) in rows.into_iter().enumerate() {
                    // SAFETY: these are one element on each side.
                    unsafe {
                        row.add(at)
                            .write_unaligned(from.cast::<T>().add(at * N + field).read_unaligned())
                    };
                }
            }
        },
    );
}

/// From `N` rows to consecutive records of `N` elements.
unsafe fn zip<T: Pod, const N: usize>(
    from: *const u8,
    to: *mut u8,
    [row, column, _]: [CopyAxis; 3],
) {
    vectorized(
        #[inline(always)]
        move || {
            let rows: [*const T; N] =
                array::from_fn(|field| row.at(field as isize, from, to).0.cast());
            for at in 0..column.len {
                for (field, row) in rows.into_iter().enumerate() {
                    // SAFETY: these are one element on each side.
                    unsafe {
                        to.cast::<T>()
                            .add(at * N + field)
                            .write_unaligned(row.add(at).read_unaligned())
                    };
                }
            }
        },
    );
}
