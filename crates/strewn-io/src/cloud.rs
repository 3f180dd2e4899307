//! Points and their attributes, by column.

use std::borrow::Cow;
use std::collections::BTreeMap;

use strewn::{Error, Result};

use crate::Attribute;

/// What a file holds besides its points, such as a LAS header and its coordinate system. The
/// writer of the same format puts it back. Its keys and contents may change between releases.
pub type Metadata = BTreeMap<String, Vec<u8>>;

/// The points of a file, in its order. Columns are owned, or borrowed for `'a`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cloud<'a> {
    pub(crate) positions: Cow<'a, [[f64; 3]]>,
    /// Each has a row for every position.
    pub(crate) attributes: Vec<Attribute<'a>>,
    /// What the file held besides its points.
    pub metadata: Metadata,
}

impl<'a> Cloud<'a> {
    /// Points with no attributes.
    pub fn new(positions: impl Into<Cow<'a, [[f64; 3]]>>) -> Self {
        Self { positions: positions.into(), ..Self::default() }
    }

    /// Other points, with no attributes yet, that keep this cloud's metadata.
    pub fn derive<'b>(&self, positions: impl Into<Cow<'b, [[f64; 3]]>>) -> Cloud<'b> {
        Cloud { metadata: self.metadata.clone(), ..Cloud::new(positions) }
    }

    /// The number of points, with those whose position is NaN.
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Each point's x, y and z.
    pub fn positions(&self) -> &[[f64; 3]] {
        &self.positions
    }

    /// The lowest and the highest corner of the box around the finite positions, if there are any.
    pub fn bounds(&self) -> Option<[[f64; 3]; 2]> {
        let (mut low, mut high) = ([f64::INFINITY; 3], [f64::NEG_INFINITY; 3]);
        for position in self.positions.iter().filter(|position| is_finite(position)) {
            for (axis, &value) in position.iter().enumerate() {
                low[axis] = if value < low[axis] { value } else { low[axis] };
                high[axis] = if value > high[axis] { value } else { high[axis] };
            }
        }
        is_finite(&low).then_some([low, high])
    }

    /// Everything else that the file holds for each point.
    pub fn attributes(&self) -> &[Attribute<'a>] {
        &self.attributes
    }

    /// The attribute with this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute<'a>> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// Adds an attribute, or replaces the one with its name.
    ///
    /// # Errors
    /// [`Error::Shape`] unless it has a row for each point, and [`Error::Argument`] if its name is
    /// empty or that of a position.
    pub fn set_attribute(&mut self, attribute: Attribute<'a>) -> Result<()> {
        let (name, rows, points) = (attribute.name(), attribute.rows(), self.len());
        if crate::names::is_reserved(name) {
            return Err(Error::Argument(format!("an attribute cannot be named '{name}'")));
        }
        if rows != points {
            return Err(Error::Shape(format!("'{name}' has {rows} rows, for {points} positions")));
        }
        match self.attributes.iter_mut().find(|held| held.name == attribute.name) {
            Some(held) => *held = attribute,
            None => self.attributes.push(attribute),
        }
        Ok(())
    }

    /// Takes out the attribute with this name.
    pub fn remove_attribute(&mut self, name: &str) -> Option<Attribute<'a>> {
        let index = self.attributes.iter().position(|attribute| attribute.name == name)?;
        Some(self.attributes.remove(index))
    }

    /// Its positions, attributes and metadata.
    pub fn into_parts(self) -> (Vec<[f64; 3]>, Vec<Attribute<'a>>, Metadata) {
        (self.positions.into_owned(), self.attributes, self.metadata)
    }
}

pub(crate) fn is_finite(position: &[f64; 3]) -> bool {
    position[0].is_finite() & position[1].is_finite() & position[2].is_finite()
}
