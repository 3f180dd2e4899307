//! A column of a cloud.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use strewn::{DType, Element, Error, Result, memory};

use crate::numbers::{self, Lane};

/// One or several numbers for each point, in the type that the file gave them.
///
/// A column of strings is their bytes, which are UTF-8 unless their file's were not.
/// [`string`](Self::string) gives each. [`bytes`](Self::bytes) gives them all, padded with zeros to
/// one width, which takes as much memory as if all were as long as the longest.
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
    /// Strings end to end, which are padded only when that is asked for.
    Strings {
        bytes: Vec<u8>,
        ends: Vec<usize>,
        padded: OnceLock<Vec<u64>>,
    },
}

fn count_rows(name: &str, values: usize, width: usize) -> Result<usize> {
    values.checked_div(width).filter(|rows| rows * width == values).ok_or_else(|| {
        Error::Shape(format!("the {values} values of '{name}' do not make rows of {width}"))
    })
}

fn without_padding(string: &[u8]) -> &[u8] {
    &string[..string.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// Doubles a vector that is too short for `more`.
fn make_room<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    let is_full = values.capacity() - values.len() < more;
    if is_full { memory::reserve(values, more.max(values.len())) } else { Ok(()) }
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

    /// A copy of one string for each point.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if they cannot be allocated.
    pub fn from_strings(name: &str, strings: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Self> {
        let mut bytes = Vec::new();
        let mut ends = Vec::new();
        let mut width = 1;
        for string in strings {
            let string = without_padding(string.as_ref());
            make_room(&mut bytes, string.len())?;
            make_room(&mut ends, 1)?;
            bytes.extend_from_slice(string);
            ends.push(bytes.len());
            width = width.max(string.len());
        }
        let name = name.to_owned();
        let rows = ends.len();
        let storage = Storage::Strings { bytes, ends, padded: OnceLock::new() };
        Ok(Self { name, dtype: DType::U8, rows, width, is_text: true, storage })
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

    /// A point's string, if it holds strings and there is such a point.
    #[inline]
    pub fn string(&self, row: usize) -> Option<&[u8]> {
        (self.is_text && row < self.rows).then(|| match &self.storage {
            Storage::Strings { bytes, ends, .. } => {
                &bytes[row.checked_sub(1).map_or(0, |last| ends[last])..ends[row]]
            }
            _ => without_padding(self.bytes_of(row..row + 1)),
        })
    }

    /// Each point's string, or none if it holds numbers.
    pub fn strings(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.rows).map_while(|row| self.string(row))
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
        if let Some(position) = rows.iter().position(|&row| row >= self.rows) {
            let value = rows[position] as i64;
            let len = self.rows;
            return Err(Error::Index { name: "rows", position, value, len });
        }
        if self.is_text {
            let strings = rows.iter().filter_map(|&row| self.string(row));
            return Ok(Attribute {
                width: self.width,
                ..Attribute::from_strings(&self.name, strings)?
            });
        }
        let mut chosen = Attribute::zeros(&self.name, self.dtype, rows.len(), self.width)?;
        for (slot, &row) in chosen.bytes_mut().chunks_exact_mut(self.row_bytes()).zip(rows) {
            slot.copy_from_slice(self.bytes_of(row..row + 1));
        }
        Ok(chosen)
    }

    /// Its values' bytes, in the machine's order.
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Owned(words) => &bytemuck::cast_slice(words)[..self.rows * self.row_bytes()],
            Storage::Borrowed(bytes) => bytes,
            Storage::Strings { padded, .. } => {
                &bytemuck::cast_slice(padded.get_or_init(|| self.pad()))[..self.rows * self.width]
            }
        }
    }

    fn pad(&self) -> Vec<u64> {
        let mut words = vec![0; (self.rows * self.width).div_ceil(8)];
        let slots = bytemuck::cast_slice_mut::<_, u8>(&mut words).chunks_exact_mut(self.width);
        slots
            .zip(self.strings())
            .for_each(|(slot, string)| slot[..string.len()].copy_from_slice(string));
        words
    }

    /// Its values' bytes, padded with zeros to whole words, which keeps them aligned for any type.
    /// Owned values are not copied.
    pub fn into_words(mut self) -> Vec<u64> {
        std::mem::take(self.words())
    }

    fn words(&mut self) -> &mut Vec<u64> {
        match self.storage {
            Storage::Owned(_) => {}
            Storage::Borrowed(bytes) => {
                self.storage = Storage::Owned(bytemuck::pod_collect_to_vec(bytes))
            }
            Storage::Strings { .. } => self.storage = Storage::Owned(self.pad()),
        }
        match &mut self.storage {
            Storage::Owned(words) => words,
            _ => unreachable!("other values were just copied"),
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
        (&self.name, self.dtype, self.width, self.is_text)
            == (&other.name, other.dtype, other.width, other.is_text)
            && if self.is_text {
                self.strings().eq(other.strings())
            } else {
                self.bytes() == other.bytes()
            }
    }
}

impl fmt::Debug for Attribute<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}[{}, {}]", self.name, self.dtype, self.rows, self.width)
    }
}
