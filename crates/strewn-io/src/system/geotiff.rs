//! GeoTIFF keys, which state the coordinate system of LAS before 1.4.

use std::ops::Range;

use super::{CoordinateSystem, Part, Unit, epsg};

const MODEL_TYPE: u16 = 1024;
const GEOGRAPHIC_MODEL: u32 = 2;
const GEOCENTRIC_MODEL: u32 = 3;
const GEOGRAPHIC_SYSTEM: u16 = 2048;
const GEOCENTRIC_UNIT: u16 = 2052;
const PROJECTED_SYSTEM: u16 = 3072;
const PROJECTION: u16 = 3074;
const PROJECTION_METHOD: u16 = 3075;
const LINEAR_UNIT: u16 = 3076;
const VERTICAL_SYSTEM: u16 = 4096;
const VERTICAL_UNIT: u16 = 4099;
/// The keys that name the projected, the whole and the geographic system.
const CITATIONS: [u16; 3] = [3073, 1026, 2049];
/// The keys of the datum and the projection.
const HORIZONTAL_KEYS: Range<u16> = 2048..4096;
const USER_DEFINED: u16 = 32767;
/// Where a key's value is, if not in the key.
const IN_DOUBLES: u16 = 34736;
const IN_TEXT: u16 = 34737;

struct Keys<'a> {
    /// Each is its number, where its value is, how long that is, and the value or its index.
    entries: Vec<[u16; 4]>,
    doubles: &'a [u8],
    text: &'a [u8],
}

impl Keys<'_> {
    fn find(&self, key: u16, place: u16) -> Option<&[u16; 4]> {
        self.entries.iter().find(|entry| entry[..2] == [key, place])
    }

    fn has(&self, key: u16) -> bool {
        self.find(key, 0).is_some_and(|entry| entry[3] != 0)
    }

    fn code(&self, key: u16) -> Option<u32> {
        let code = self.find(key, 0)?[3];
        (1..USER_DEFINED).contains(&code).then_some(code.into())
    }

    fn double(&self, key: u16) -> Option<f64> {
        let index = usize::from(self.find(key, IN_DOUBLES)?[3]);
        self.doubles.as_chunks().0.get(index).copied().map(f64::from_le_bytes)
    }

    fn citation(&self, key: u16) -> Option<String> {
        let [.., len, start] = self.find(key, IN_TEXT)?.map(usize::from);
        let rest = self.text.get(start..)?;
        let name = rest[..len.min(rest.len())].split(|byte| b"|\0".contains(byte)).next()?;
        (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
    }

    /// The unit that a key names. The next key has the size of one that the user defined.
    fn unit(&self, key: u16) -> Unit {
        let own = self.double(key + 1).map(|metres| Unit::length(&format!("{metres} m"), metres));
        self.code(key).map_or(Unit::Unknown, epsg::unit).or(own.unwrap_or_default())
    }

    fn definition(&self) -> Option<String> {
        let is_unit = |key: u16| key == LINEAR_UNIT || key == LINEAR_UNIT + 1;
        let keys = self.entries.iter().map(|entry| entry[0]);
        let values: String = keys
            .filter(|&key| HORIZONTAL_KEYS.contains(&key) && !is_unit(key))
            .filter_map(|key| Some((key, self.double(key).or(self.code(key).map(f64::from))?)))
            .map(|(key, value)| format!("{key}={value:.9e} "))
            .collect();
        (!values.is_empty()).then_some(values)
    }
}

pub(super) fn parse(directory: &[u8], doubles: &[u8], text: &[u8]) -> Option<CoordinateSystem> {
    let words: Vec<u16> = directory.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
    let (header, entries) = words.as_chunks().0.split_first()?;
    let mut entries: Vec<[u16; 4]> = entries.iter().take(header[3].into()).copied().collect();
    entries.sort_by_key(|entry| entry[0]);
    entries.dedup_by_key(|entry| entry[0]);
    let keys = Keys { entries, doubles, text };

    // Writers often get the model type wrong, so the keys that are there count for more.
    let model = keys.code(MODEL_TYPE);
    let is_projected = keys.code(PROJECTED_SYSTEM).is_some()
        || [PROJECTION, PROJECTION_METHOD].iter().any(|&key| keys.has(key));
    let is_geodetic = !is_projected
        && match model {
            Some(model) => model == GEOGRAPHIC_MODEL || model == GEOCENTRIC_MODEL,
            None => {
                keys.has(GEOGRAPHIC_SYSTEM) && !keys.has(PROJECTED_SYSTEM) && !keys.has(LINEAR_UNIT)
            }
        };
    let unit = match (is_geodetic, model) {
        (false, _) => keys.unit(LINEAR_UNIT),
        (true, Some(GEOCENTRIC_MODEL)) => keys.unit(GEOCENTRIC_UNIT),
        (true, Some(_)) => Unit::Degrees,
        (true, None) => Unit::Unknown,
    };
    let code = keys.code(if is_geodetic { GEOGRAPHIC_SYSTEM } else { PROJECTED_SYSTEM });
    let known = code.map(CoordinateSystem::from_epsg).unwrap_or_default();
    let horizontal = Part { code: None, unit, definition: keys.definition() }.or(known.horizontal);
    // GeoTIFF 1.0 has datums here, whose numbers are no systems' codes.
    let height = keys.code(VERTICAL_SYSTEM).map(epsg::vertical);
    let height = height.filter(|part| part.unit != Unit::Unknown).unwrap_or(known.vertical);
    let vertical = Part { unit: keys.unit(VERTICAL_UNIT), ..Part::default() }.or(height);

    let says_something = |part: &Part| part.is_identified() || part.unit != Unit::Unknown;
    let name = CITATIONS.iter().find_map(|&key| keys.citation(key)).unwrap_or_default();
    (says_something(&horizontal) || says_something(&vertical)).then_some(CoordinateSystem {
        name,
        horizontal,
        vertical,
    })
}
