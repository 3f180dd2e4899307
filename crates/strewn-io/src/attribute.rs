//! A column of a cloud.

use std::fmt;
use std::ops::Range;

use strewn::{DType, Element, Error, Result, memory};

use crate::numbers::{self, Lane};

/// One or several numbers for each point, in the type that the file gave them.
///
/// A column of strings is their UTF-8 bytes, padded with zeros to one width.
#[derive(Clone)]
pub struct Attribute<'a> {
    pub(crate) name: String,
    dtype: DType,
    rows: usize,
    width: usize,
    is_text: bool,
    storage: Storage<'a>,
}

#[derive(Clone)]
enum Storage<'a> {
    /// Whole words, so that the values are aligned whatever their type.
    Owned(Vec<u64>),
    Borrowed(&'a [u8]),
}

fn count_rows(name: &str, values: usize, width: usize) -> Result<usize> {
    values.checked_div(width).filter(|rows| rows * width == values).ok_or_else(|| {
        Error::Shape(format!("the {values} values of '{name}' do not make rows of {width}"))
    })
}

impl<'a> Attribute<'a> {
    /// `width` zeros for each of `rows` points.
    ///
    /// # Errors
    /// [`Error::Shape`] if the width is zero, [`Error::OutOfMemory`] if they cannot be allocated.
    pub fn zeros(name: &str, dtype: DType, rows: usize, width: usize) -> Result<Self> {
        count_rows(name, 0, width)?;
        let bytes = rows.saturating_mul(width).saturating_mul(dtype.size());
        let storage = Storage::Owned(memory::zeros(bytes.div_ceil(8))?);
        Ok(Self { name: name.to_owned(), dtype, rows, width, is_text: false, storage })
    }

    /// A copy of `values`, of which each point has `width`.
    ///
    /// # Errors
    /// [`Error::Shape`] if they do not make whole rows.
    pub fn from_values<T: Element>(name: &str, width: usize, values: &[T]) -> Result<Self> {
        let mut copy = Self::zeros(name, T::DTYPE, count_rows(name, values.len(), width)?, width)?;
        copy.bytes_mut().copy_from_slice(bytemuck::cast_slice(values));
        Ok(copy)
    }

    /// The values of type `dtype` that are nearest to `values`, of which each point has `width`.
    ///
    /// # Errors
    /// [`Error::Shape`] if they do not make whole rows.
    pub fn from_f64(name: &str, dtype: DType, width: usize, values: &[f64]) -> Result<Self> {
        let mut copy = Self::zeros(name, dtype, count_rows(name, values.len(), width)?, width)?;
        numbers::store(values, Lane::packed(dtype), copy.bytes_mut());
        Ok(copy)
    }

    /// Borrows the bytes of values of type `dtype`, of which each point has `width`.
    ///
    /// # Errors
    /// [`Error::Shape`] if they do not make whole rows, [`Error::Argument`] if they are not aligned.
    pub fn from_bytes(name: &str, dtype: DType, width: usize, bytes: &'a [u8]) -> Result<Self> {
        let rows = count_rows(name, bytes.len(), width.saturating_mul(dtype.size()))?;
        if rows == 0 {
            return Self::zeros(name, dtype, 0, width);
        }
        if !bytes.as_ptr().addr().is_multiple_of(dtype.size()) {
            return Err(Error::Argument(format!("the values of '{name}' are not aligned")));
        }
        let storage = Storage::Borrowed(bytes);
        Ok(Self { name: name.to_owned(), dtype, rows, width, is_text: false, storage })
    }

    /// The same bytes, with each point's taken as a string.
    #[must_use]
    pub fn into_text(self) -> Self {
        Self { is_text: true, width: self.row_bytes(), dtype: DType::U8, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of points.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of values for each point.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether it holds strings, which it makes no sense to compute with.
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// Its values, point after point, if they are of type `T`.
    pub fn values<T: Element>(&self) -> Option<&[T]> {
        (T::DTYPE == self.dtype).then(|| bytemuck::cast_slice(self.bytes()))
    }

    /// Its values, point after point, as the nearest `f64`.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if they cannot be allocated.
    pub fn to_f64(&self) -> Result<Vec<f64>> {
        let mut values = memory::zero_rows(self.rows, self.width)?;
        numbers::load(self.bytes(), Lane::packed(self.dtype), &mut values);
        Ok(values)
    }

    /// The values of these points, in this order.
    ///
    /// # Errors
    /// [`Error::Index`] if there is no such point.
    pub fn select(&self, rows: &[usize]) -> Result<Attribute<'static>> {
        let mut chosen = Attribute::zeros(&self.name, self.dtype, rows.len(), self.width)?;
        let slots = chosen.bytes_mut().chunks_exact_mut(self.row_bytes());
        for (position, (slot, &row)) in slots.zip(rows).enumerate() {
            if row >= self.rows {
                let (value, len) = (row as i64, self.rows);
                return Err(Error::Index { name: "rows", position, value, len });
            }
            slot.copy_from_slice(self.bytes_of(row..row + 1));
        }
        Ok(Attribute { is_text: self.is_text, ..chosen })
    }

    /// Its values' bytes, in the machine's order.
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Owned(words) => &bytemuck::cast_slice(words)[..self.rows * self.row_bytes()],
            Storage::Borrowed(bytes) => bytes,
        }
    }

    /// Its values' bytes, padded with zeros to whole words, which keeps them aligned for any type.
    /// Owned values are not copied.
    pub fn into_words(mut self) -> Vec<u64> {
        std::mem::take(self.words())
    }

    fn words(&mut self) -> &mut Vec<u64> {
        if let Storage::Borrowed(bytes) = self.storage {
            self.storage = Storage::Owned(bytemuck::pod_collect_to_vec(bytes));
        }
        match &mut self.storage {
            Storage::Owned(words) => words,
            Storage::Borrowed(_) => unreachable!("borrowed values were just copied"),
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        let len = self.rows * self.row_bytes();
        &mut bytemuck::cast_slice_mut(self.words())[..len]
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.width.saturating_mul(self.dtype.size())
    }

    pub(crate) fn bytes_of(&self, rows: Range<usize>) -> &[u8] {
        &self.bytes()[rows.start * self.row_bytes()..rows.end * self.row_bytes()]
    }
}

/// Values are compared by their bits, so a NaN equals itself.
impl PartialEq for Attribute<'_> {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.dtype, self.width, self.is_text, self.bytes())
            == (&other.name, other.dtype, other.width, other.is_text, other.bytes())
    }
}

impl fmt::Debug for Attribute<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}[{}, {}]", self.name, self.dtype, self.rows, self.width)
    }
}
