//! The horizontal and the vertical half of a system.

use super::definition::{Definition, letters};
use super::unit::Unit;

/// What one description of a system says.
#[derive(Default)]
pub(super) struct Parts {
    pub(super) name: String,
    pub(super) horizontal: Part,
    pub(super) vertical: Part,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Part {
    pub(super) name: String,
    pub(super) code: Option<u32>,
    pub(super) unit: Unit,
    pub(super) definition: Option<Definition>,
    pub(super) is_geocentric: bool,
    pub(super) is_depth: bool,
}

impl Part {
    /// Takes what this part leaves unsaid from another description of it.
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            name: if self.name.is_empty() { other.name } else { self.name },
            code: self.code.or(other.code),
            unit: self.unit.or(other.unit),
            definition: self.definition.or(other.definition),
            is_geocentric: self.is_geocentric || other.is_geocentric,
            is_depth: self.is_depth || other.is_depth,
        }
    }

    pub(super) fn is_identified(&self) -> bool {
        self.code.is_some() || self.definition.is_some()
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        if let (Some(own), Some(other)) = (self.code, other.code) {
            return own == other;
        }
        let is_defined_alike = match (&self.definition, &other.definition) {
            (Some(own), Some(second)) if own.is_abridged() && second.is_abridged() => {
                own.is_same_as(second) && letters(&self.name) == letters(&other.name)
            }
            (Some(own), Some(other)) => own.is_same_as(other),
            _ => !self.is_identified() && !other.is_identified(),
        };
        is_defined_alike
            && self.is_geocentric == other.is_geocentric
            && self.is_depth == other.is_depth
    }
}
