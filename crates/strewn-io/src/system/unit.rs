//! The units of coordinates.

use std::fmt;

/// What a coordinate counts.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Unit {
    /// Longitude and latitude, in degrees or, for a few old systems, grads.
    Degrees,
    /// A length.
    Length {
        /// Its EPSG name if it has one, such as `metre`, `foot` or `US survey foot`.
        name: String,
        /// Its size.
        metres: f64,
    },
    /// The file does not say.
    #[default]
    Unknown,
}

impl Unit {
    /// The size of a length.
    pub fn metres(&self) -> Option<f64> {
        match self {
            Self::Length { metres, .. } => Some(*metres),
            Self::Degrees | Self::Unknown => None,
        }
    }

    pub(super) fn of_length(name: &str, metres: f64) -> Self {
        let is_length = metres.is_normal() && metres > 0.0;
        if is_length { Self::Length { name: name.to_owned(), metres } } else { Self::Unknown }
    }

    pub(super) fn or(self, other: Self) -> Self {
        if self == Self::Unknown { other } else { self }
    }

    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        *self == Self::Unknown || *other == Self::Unknown || self.metres() == other.metres()
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Degrees => "degree",
            Self::Length { name, .. } => name,
            Self::Unknown => "unknown",
        })
    }
}
