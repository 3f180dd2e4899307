//! Coordinate systems: their units, and whether two are the same. Nothing is reprojected.

mod definition;
mod epsg;
mod geotiff;
mod part;
mod unit;
mod wkt;
mod wkt_writer;

use std::fmt;

use part::{Part, Parts};
pub use unit::Unit;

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
    /// The WKT that it was read from, if that says all.
    text: Option<String>,
}

impl CoordinateSystem {
    fn of(parts: Parts) -> Self {
        let Parts { name, horizontal, vertical } = parts;
        Self { name, horizontal, vertical, text: None }
    }

    /// The system in WKT 1, ESRI's dialect of it, or WKT 2. None if the text holds none.
    pub fn from_wkt(text: &str) -> Option<Self> {
        Some(Self { text: Some(text.to_owned()), ..Self::of(wkt::parse(text)?) })
    }

    /// The system that GeoTIFF keys describe, given the little-endian bytes of their directory, of
    /// their doubles and of their text. None if they say nothing about one.
    pub fn from_geotiff(directory: &[u8], doubles: &[u8], text: &[u8]) -> Option<Self> {
        geotiff::parse(directory, doubles, text).map(Self::of)
    }

    /// The horizontal or compound system with this code.
    pub fn from_epsg(code: u32) -> Self {
        Self::of(epsg::parts(code))
    }

    /// It as WKT: the text that it was read from, or else WKT 1.
    pub fn to_wkt(&self) -> String {
        let written = || wkt_writer::write(&self.name, &self.horizontal, &self.vertical);
        self.text.clone().unwrap_or_else(written)
    }

    /// Its EPSG codes, as in `EPSG:2154+5720`, if they say all. Otherwise its WKT.
    pub(crate) fn to_text(&self) -> String {
        let height = self.vertical.code.map(|code| format!("+{code}")).unwrap_or_default();
        let codes = self.horizontal.code.map(|code| format!("EPSG:{code}{height}"));
        let says_all = |coded: Self| {
            coded.horizontal.unit == self.horizontal.unit
                && coded.vertical.unit == self.vertical.unit
                && coded.vertical.is_same_as(&self.vertical)
        };
        let codes = codes.filter(|codes| Self::from_text(codes).is_some_and(says_all));
        codes.unwrap_or_else(|| self.to_wkt())
    }

    /// The system that [`Self::to_text`] gave.
    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let Some(codes) = text.strip_prefix("EPSG:") else { return Self::from_wkt(text) };
        let mut codes = codes.split('+').map_while(|code| code.parse().ok());
        let horizontal = epsg::horizontal(codes.next()?);
        let vertical = codes.next().map(epsg::vertical).unwrap_or_default();
        Some(Self { name: horizontal.name.clone(), horizontal, vertical, text: None })
    }

    /// The directory of its GeoTIFF keys, and their text.
    pub(crate) fn to_geotiff(&self) -> (Vec<u16>, String) {
        // GDAL reads no more than 2,400 bytes of a citation, which a file's own WKT 2 may pass.
        let wkt = wkt_writer::write(&self.name, &self.horizontal, &self.vertical);
        geotiff::write(&self.horizontal, &self.vertical, &wkt)
    }

    /// The same, for heights that count from the ground: in its unit of z, but from no datum.
    #[must_use]
    pub fn without_vertical_datum(&self) -> Self {
        let vertical = Part { unit: self.vertical.unit.clone(), ..Part::default() };
        let horizontal = self.horizontal.clone();
        Self { name: horizontal.name.clone(), horizontal, vertical, text: None }
    }

    /// Whether its ellipsoid and its projection are known.
    pub(crate) fn is_defined(&self) -> bool {
        self.horizontal.definition.as_ref().is_some_and(|definition| {
            let method = definition.projection.as_ref().map_or("", |known| &known.method);
            definition.datum.radius > 0.0 && !method.starts_with(geotiff::UNKNOWN_METHOD)
        })
    }

    /// Whether x, y and z are stated to run from the Earth's centre, so that z is no height.
    pub fn is_geocentric(&self) -> bool {
        self.horizontal.is_geocentric
    }

    /// Whether z grows downwards.
    pub fn is_depth(&self) -> bool {
        self.vertical.is_depth
    }

    /// If it is a Mercator or Web Mercator map, a length on it at the northing `y` over the length
    /// on the ground, to within 1%.
    pub fn mercator_scale(&self, y: f64) -> Option<f64> {
        let metres = y * self.horizontal.unit.metres().unwrap_or(1.0);
        self.horizontal.definition.as_ref()?.mercator_scale(metres)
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

    /// Whether coordinates mean the same in both: the codes are equal or, if one has none, the datum
    /// and projection are, and no units differ. Heights are compared only where both state theirs.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let up = &self.vertical;
        let other_up = &other.vertical;
        self.horizontal.is_same_as(&other.horizontal)
            && self.horizontal.unit.agrees_with(&other.horizontal.unit)
            && up.unit.agrees_with(&other_up.unit)
            && (up.is_same_as(other_up) || !up.is_identified() || !other_up.is_identified())
    }

    /// Takes what this leaves unsaid from a second description in the same file, unless that one
    /// contradicts it.
    pub(crate) fn completed_by(self, other: Self) -> Self {
        let own = &self.horizontal;
        let second = &other.horizontal;
        let codes = own.code.zip(second.code);
        if codes.is_some_and(|codes| codes.0 != codes.1) || !own.unit.agrees_with(&second.unit) {
            return self;
        }
        let lacks = |own: &Part, second: &Part| {
            (own.unit == Unit::Unknown && second.unit != Unit::Unknown)
                || (!own.is_identified() && second.is_identified())
        };
        let gains = lacks(own, second) || lacks(&self.vertical, &other.vertical);
        Self {
            text: self.text.filter(|_| !gains),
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
