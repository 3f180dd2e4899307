//! Coordinate systems: their units, and whether two are the same. Nothing is reprojected.

mod epsg;
mod geotiff;
mod wkt;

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

    fn length(name: &str, metres: f64) -> Self {
        if !(metres.is_normal() && metres > 0.0) {
            return Self::Unknown;
        }
        epsg::unit_of_size(metres).unwrap_or_else(|| Self::Length { name: name.to_owned(), metres })
    }

    fn or(self, other: Self) -> Self {
        if self == Self::Unknown { other } else { self }
    }

    fn agrees_with(&self, other: &Self) -> bool {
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

/// The horizontal or the vertical half of a system.
#[derive(Debug, Clone, Default)]
struct Part {
    code: Option<u32>,
    unit: Unit,
    /// Its datum and projection, in a form that spelling does not change.
    definition: Option<String>,
}

impl Part {
    /// Takes what this part leaves unsaid from another description of it.
    fn or(self, other: Self) -> Self {
        Self {
            code: self.code.or(other.code),
            unit: self.unit.or(other.unit),
            definition: self.definition.or(other.definition),
        }
    }

    fn is_identified(&self) -> bool {
        self.code.is_some() || self.definition.is_some()
    }

    fn is_same_as(&self, other: &Self) -> bool {
        match (self.code, other.code) {
            (Some(own), Some(other)) => own == other,
            (None, None) => self.definition == other.definition,
            _ => self.definition.is_some() && self.definition == other.definition,
        }
    }
}

/// The coordinate system that a file states. It is displayed as its name and its EPSG codes.
///
/// ```
/// use strewn_io::CoordinateSystem;
///
/// let text = r#"PROJCS["Long Island",UNIT["Foot_US",0.3048006096],AUTHORITY["EPSG","2263"]]"#;
/// let system = CoordinateSystem::from_wkt(text).unwrap();
/// assert_eq!(system.to_string(), "Long Island (EPSG:2263)");
/// assert_eq!(system.horizontal_unit().to_string(), "US survey foot");
/// assert!(system.is_same_as(&CoordinateSystem::from_epsg(2263)));
/// ```
#[derive(Debug, Clone, Default)]
pub struct CoordinateSystem {
    name: String,
    horizontal: Part,
    vertical: Part,
}

impl CoordinateSystem {
    /// The system in WKT 1, ESRI's dialect of it, or WKT 2. None if the text holds none.
    pub fn from_wkt(text: &str) -> Option<Self> {
        wkt::parse(text)
    }

    /// The system that GeoTIFF keys describe, given the little-endian bytes of their directory, of
    /// their doubles and of their text. None if they say nothing about one.
    pub fn from_geotiff(directory: &[u8], doubles: &[u8], text: &[u8]) -> Option<Self> {
        geotiff::parse(directory, doubles, text)
    }

    /// The horizontal or compound system with this code.
    pub fn from_epsg(code: u32) -> Self {
        let [horizontal, vertical] =
            epsg::compound(code).unwrap_or_else(|| [epsg::horizontal(code), Part::default()]);
        Self { name: String::new(), horizontal, vertical }
    }

    /// The EPSG code of its horizontal part.
    pub fn epsg(&self) -> Option<u32> {
        self.horizontal.code
    }

    /// The unit of x and y.
    pub fn horizontal_unit(&self) -> &Unit {
        &self.horizontal.unit
    }

    /// The unit of z. Many files state none, and then mean the horizontal unit.
    pub fn vertical_unit(&self) -> &Unit {
        &self.vertical.unit
    }

    /// Whether coordinates mean the same in both: the codes are equal or, without codes, the datum
    /// and projection are, and no units differ. Heights are compared only where both state theirs.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let (up, other_up) = (&self.vertical, &other.vertical);
        self.horizontal.is_same_as(&other.horizontal)
            && self.horizontal.unit.agrees_with(&other.horizontal.unit)
            && up.unit.agrees_with(&other_up.unit)
            && (up.is_same_as(other_up) || !up.is_identified() || !other_up.is_identified())
    }

    /// Takes what this leaves unsaid from a second description in the same file, unless that one
    /// contradicts it.
    pub(crate) fn completed_by(self, other: Self) -> Self {
        let (own, second) = (&self.horizontal, &other.horizontal);
        let codes = own.code.zip(second.code);
        if codes.is_some_and(|codes| codes.0 != codes.1) || !own.unit.agrees_with(&second.unit) {
            return self;
        }
        Self {
            name: if self.name.is_empty() { other.name } else { self.name },
            horizontal: self.horizontal.or(other.horizontal),
            vertical: self.vertical.or(other.vertical),
        }
    }
}

impl fmt::Display for CoordinateSystem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST_NAME: usize = 80;
        let name: String = self.name.chars().take(LONGEST_NAME).collect();
        let name = name.replace(char::is_control, " ");
        let height = self.vertical.code.map(|code| format!("+{code}")).unwrap_or_default();
        match (name.trim(), self.horizontal.code) {
            ("", None) => formatter.write_str("an unnamed system"),
            ("", Some(code)) => write!(formatter, "EPSG:{code}{height}"),
            (name, None) => formatter.write_str(name),
            (name, Some(code)) => write!(formatter, "{name} (EPSG:{code}{height})"),
        }
    }
}
