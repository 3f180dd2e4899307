//! Points and their attributes, by column.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;

use strewn::{Error, Result};

use crate::attribute::Attribute;
use crate::error::printable;
use crate::report::Report;

/// What a file holds besides its points, such as a LAS header and its coordinate system. The
/// writer of the same format puts it back. Its keys and contents may change between releases.
pub type Metadata = BTreeMap<String, Vec<u8>>;

/// The keys of the metadata that tell which file was read, and hold its report.
pub(crate) const ORIGIN: &str = "source.file";
pub(crate) const PATH: &str = "source.path";
const OMISSIONS: &str = "source.omissions";
const REMARKS: &str = "source.remarks";
/// The keys of the metadata that hold a table's bytes, and the options that they were read with.
pub(crate) const TABLE: &str = "text.file";
pub(crate) const TABLE_OPTIONS: &str = "text.options";

/// The points of a file, in its order. Columns are owned, or borrowed for `'a`.
#[derive(Debug, Clone, Default)]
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
        let mut low = [f64::INFINITY; 3];
        let mut high = [f64::NEG_INFINITY; 3];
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

    /// The attribute with this name, if it has one number for each point.
    pub(crate) fn scalar(&self, name: &str) -> Option<&Attribute<'a>> {
        self.attribute(name).filter(|held| held.width() == 1 && !held.is_text())
    }

    /// Adds an attribute, or replaces the one with its name.
    ///
    /// # Errors
    /// [`Error::Shape`] unless it has a row for each point, and [`Error::Argument`] if its name is
    /// empty or that of a position.
    pub fn set_attribute(&mut self, attribute: Attribute<'a>) -> Result<()> {
        let name = attribute.name();
        let rows = attribute.rows();
        let points = self.len();
        if crate::names::is_reserved(name) {
            return Err(Error::Argument(format!("an attribute cannot be named '{name}'")));
        }
        if rows != points {
            let name = printable(name);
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

    /// What its reader had to say about its file. This travels in the metadata.
    pub fn report(&self) -> Report {
        Report { omissions: self.omissions(), remarks: self.remarks(), ..Report::default() }
    }

    /// What its file held that it does not. With any, it cannot be written over that file.
    pub fn omissions(&self) -> Vec<String> {
        self.entries(OMISSIONS)
    }

    /// What was odd in its file, but cost nothing.
    pub fn remarks(&self) -> Vec<String> {
        self.entries(REMARKS)
    }

    /// Records something that its file held and it does not, such as "37 bytes after the points".
    pub fn omit(&mut self, what: impl Display) {
        let mut report = self.report();
        report.omit(what);
        self.metadata.insert(OMISSIONS.into(), report.omissions.join("\n").into());
    }

    /// Records something that was odd in its file, but cost nothing.
    pub fn remark(&mut self, what: impl Display) {
        let mut report = self.report();
        report.remark(what);
        self.metadata.insert(REMARKS.into(), report.remarks.join("\n").into());
    }

    fn entries(&self, key: &str) -> Vec<String> {
        String::from_utf8_lossy(self.kept(key)).lines().map(str::to_owned).collect()
    }

    /// The metadata under `key`, or no bytes.
    pub(crate) fn kept(&self, key: &str) -> &[u8] {
        self.metadata.get(key).map_or(&[], Vec::as_slice)
    }

    /// Its positions, attributes and metadata.
    pub fn into_parts(self) -> (Vec<[f64; 3]>, Vec<Attribute<'a>>, Metadata) {
        (self.positions.into_owned(), self.attributes, self.metadata)
    }
}

/// The clouds of two files that hold the same are equal.
impl PartialEq for Cloud<'_> {
    fn eq(&self, other: &Self) -> bool {
        let is_held =
            |(key, _): &(&String, _)| ![ORIGIN, PATH, TABLE, TABLE_OPTIONS].contains(&&key[..]);
        let [own, others] = [self, other].map(|cloud| cloud.metadata.iter().filter(is_held));
        self.positions == other.positions && self.attributes == other.attributes && own.eq(others)
    }
}

pub(crate) fn is_finite(position: &[f64; 3]) -> bool {
    position[0].is_finite() & position[1].is_finite() & position[2].is_finite()
}
