//! Points and their attributes, by column.

use strewn::{DType, Element, memory};

/// The points of a file, in its order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PointCloud {
    /// Each point's x, y and z.
    pub positions: Vec<[f64; 3]>,
    /// Everything else that the file holds for each point.
    pub attributes: Vec<Attribute>,
}

impl PointCloud {
    /// The attribute with this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// Adds an attribute, with underscores after its name until no other has it.
    pub(crate) fn push(&mut self, mut attribute: Attribute) {
        while attribute.name == "positions" || self.attribute(&attribute.name).is_some() {
            attribute.name.push('_');
        }
        self.attributes.push(attribute);
    }
}

/// One or several numbers for each point, in the type that the file gave them.
#[derive(Debug, Clone, PartialEq)]
pub struct Attribute {
    /// Its name.
    pub name: String,
    dtype: DType,
    rows: usize,
    width: usize,
    /// Whole words, so that the values are aligned whatever their type.
    words: Vec<u64>,
}

impl Attribute {
    /// `width` zeros for each of `rows` points.
    ///
    /// # Errors
    /// [`strewn::Error::OutOfMemory`] if they cannot be allocated.
    pub fn zeros(name: &str, dtype: DType, rows: usize, width: usize) -> strewn::Result<Self> {
        let words =
            memory::zeros(rows.saturating_mul(width).saturating_mul(dtype.size()).div_ceil(8))?;
        Ok(Self { name: name.to_owned(), dtype, rows, width, words })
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

    /// Its values, point after point, if they are of type `T`.
    pub fn values<T: Element>(&self) -> Option<&[T]> {
        (T::DTYPE == self.dtype).then(|| bytemuck::cast_slice(self.bytes()))
    }

    /// Its values' bytes, in the machine's order.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.rows * self.width * self.dtype.size()]
    }

    /// Its values' bytes, for writing.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.rows * self.width * self.dtype.size()]
    }

    /// The storage of its values, padded with zeros to a whole number of words.
    pub fn into_words(self) -> Vec<u64> {
        self.words
    }
}
