//! Row-major matrices borrowed from the caller.

use crate::error::{Result, ensure};

/// The most rows or entries that a plan may have: plans number them in 32 bits.
pub const MAX_ROWS: usize = i32::MAX as usize;

pub(crate) fn check_row_count(what: &str, count: usize) -> Result<()> {
    ensure!(count <= MAX_ROWS, Overflow, "{count} {what} are more than the limit of {MAX_ROWS}");
    Ok(())
}

fn check_len(len: usize, rows: usize, width: usize) -> Result<()> {
    ensure!(
        rows.checked_mul(width) == Some(len),
        Shape,
        "{len} values are not {rows} rows of width {width}"
    );
    Ok(())
}

/// A contiguous row-major matrix.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a, T> {
    data: &'a [T],
    rows: usize,
    width: usize,
}

impl<'a, T> Rows<'a, T> {
    /// Views `data` as `rows` rows of `width` values.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if `data` has another length.
    pub fn new(data: &'a [T], rows: usize, width: usize) -> Result<Self> {
        check_len(data.len(), rows, width)?;
        Ok(Self { data, rows, width })
    }

    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of values in a row.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// All values, row after row.
    #[inline(always)]
    pub fn data(&self) -> &'a [T] {
        self.data
    }

    /// One row.
    ///
    /// # Panics
    /// If there is no such row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [T] {
        &self.data[row * self.width..][..self.width]
    }

    pub(crate) fn expect_shape(&self, name: &str, rows: usize, width: usize) -> Result<()> {
        ensure!(self.rows == rows, Shape, "{name} has {} rows, but needs {rows}", self.rows);
        ensure!(
            self.width == width,
            Shape,
            "{name} has {} channels, but needs {width}",
            self.width
        );
        Ok(())
    }
}

/// A contiguous row-major matrix that a kernel writes.
#[derive(Debug)]
pub struct RowsMut<'a, T> {
    data: &'a mut [T],
    rows: usize,
    width: usize,
}

impl<'a, T> RowsMut<'a, T> {
    /// Views `data` as `rows` rows of `width` values.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if `data` has another length.
    pub fn new(data: &'a mut [T], rows: usize, width: usize) -> Result<Self> {
        check_len(data.len(), rows, width)?;
        Ok(Self { data, rows, width })
    }

    /// The same matrix, for reading.
    pub fn as_rows(&self) -> Rows<'_, T> {
        Rows { data: self.data, rows: self.rows, width: self.width }
    }

    /// All values, row after row.
    pub fn into_data(self) -> &'a mut [T] {
        self.data
    }
}
