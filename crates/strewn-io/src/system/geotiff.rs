//! GeoTIFF keys, which state the coordinate system of LAS before 1.4.

use super::definition::{Datum, Definition, Projection, Quantity};
use super::epsg;
use super::part::{Part, Parts};
use super::unit::Unit;

const MODEL_TYPE: u16 = 1024;
const GEOGRAPHIC_MODEL: u32 = 2;
const GEOCENTRIC_MODEL: u32 = 3;
const GEOGRAPHIC_SYSTEM: u16 = 2048;
const DATUM: u16 = 2050;
const GEOCENTRIC_UNIT: u16 = 2052;
const ELLIPSOID: u16 = 2056;
const SEMI_MAJOR_AXIS: u16 = 2057;
const INVERSE_FLATTENING: u16 = 2059;
const PRIME_MERIDIAN: u16 = 2061;
const PROJECTED_SYSTEM: u16 = 3072;
const PROJECTION: u16 = 3074;
const PROJECTION_METHOD: u16 = 3075;
const LINEAR_UNIT: u16 = 3076;
const VERTICAL_SYSTEM: u16 = 4096;
const VERTICAL_DATUM: u16 = 4098;
const VERTICAL_UNIT: u16 = 4099;
/// The keys that name the projected, the whole and the geographic system.
const CITATIONS: [u16; 3] = [3073, 1026, 2049];
/// The name in WKT 1 of each projection method, from 1.
const METHODS: &str = "Transverse_Mercator Transverse_Mercator_Modified_Alaska \
    Hotine_Oblique_Mercator Laborde_Oblique_Mercator Oblique_Mercator_Rosenmund \
    Oblique_Mercator_Spherical Mercator_1SP Lambert_Conformal_Conic_2SP \
    Lambert_Conformal_Conic_1SP Lambert_Azimuthal_Equal_Area Albers_Conic_Equal_Area \
    Azimuthal_Equidistant Equidistant_Conic Stereographic Polar_Stereographic \
    Oblique_Stereographic Equirectangular Cassini_Soldner Gnomonic Miller_Cylindrical \
    Orthographic Polyconic Robinson Sinusoidal VanDerGrinten New_Zealand_Map_Grid \
    Transverse_Mercator_South_Orientated Cylindrical_Equal_Area";
/// With its number, the name of any other method.
pub(super) const UNKNOWN_METHOD: &str = "GeoTIFF_";
/// GDAL gives this method its EPSG code.
const HOTINE_AT_CENTRE: u32 = 9815;
/// The name in WKT 1 of each parameter, from this key on.
const FIRST_PARAMETER: u16 = 3078;
const PARAMETERS: &str = "standard_parallel_1 standard_parallel_2 central_meridian \
    latitude_of_origin false_easting false_northing central_meridian latitude_of_origin \
    false_easting false_northing longitude_of_center latitude_of_center false_easting \
    false_northing scale_factor scale_factor azimuth central_meridian rectified_grid_angle";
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
        let own = self.double(key + 1).map(|metres| epsg::length(&format!("{metres} m"), metres));
        self.code(key).map_or(Unit::Unknown, epsg::unit).or(own.unwrap_or_default())
    }

    fn datum(&self) -> Option<Datum> {
        let of_system = || Some(epsg::horizontal(self.code(GEOGRAPHIC_SYSTEM)?).definition?.datum);
        let of_ellipsoid = || {
            let datum = epsg::datum(self.code(ELLIPSOID)?.checked_sub(1000)?)?;
            Some(Datum { code: None, name: "unknown".into(), ..datum })
        };
        let own = || {
            Some(Datum {
                name: "unknown".into(),
                radius: self.double(SEMI_MAJOR_AXIS)?,
                inverse_flattening: self.double(INVERSE_FLATTENING).unwrap_or(0.0),
                meridian: self.double(PRIME_MERIDIAN).unwrap_or(0.0),
                ..Datum::default()
            })
        };
        // For each old ellipsoid, EPSG has a datum that is "not specified", 1000 codes lower.
        of_system().or_else(|| epsg::datum(self.code(DATUM)?)).or_else(own).or_else(of_ellipsoid)
    }

    fn projection(&self, unit: &Unit) -> Option<Projection> {
        if let Some(known) = self.code(PROJECTION).and_then(epsg::conversion) {
            return Some(known);
        }
        let code = self.code(PROJECTION_METHOD).or(self.code(PROJECTION))?;
        let method = match METHODS.split(' ').nth(code as usize - 1) {
            _ if code == HOTINE_AT_CENTRE => "Hotine_Oblique_Mercator_Azimuth_Center".to_owned(),
            Some(name) => name.to_owned(),
            None => format!("{UNKNOWN_METHOD}{code}"),
        };
        let parameters = PARAMETERS.split(' ').zip(FIRST_PARAMETER..).filter_map(|(name, key)| {
            let size = unit.metres().filter(|_| Quantity::of(name) == Quantity::Length);
            Some((name.to_owned(), self.double(key)? * size.unwrap_or(1.0)))
        });
        Some(Projection { method, parameters: parameters.collect() })
    }

    fn vertical(&self) -> Part {
        let known = self.code(VERTICAL_SYSTEM).map(epsg::vertical);
        // GeoTIFF 1.0 has datums here, whose numbers are no systems' codes.
        let known = known.filter(|part| part.definition.is_some());
        let datum = self.code(VERTICAL_DATUM).or(self.code(VERTICAL_SYSTEM)).and_then(epsg::datum);
        let datum = datum.filter(|datum| known.is_none() && datum.radius == 0.0);
        let definition = datum.map(|datum| Definition { datum, projection: None });
        Part { unit: self.unit(VERTICAL_UNIT), definition, ..Part::default() }
            .or(known.unwrap_or_default())
    }
}

pub(super) fn parse(directory: &[u8], doubles: &[u8], text: &[u8]) -> Option<Parts> {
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
    let known = code.map(epsg::parts).unwrap_or_default();
    let projection = keys.projection(&unit);
    let datum = keys.datum().or_else(|| projection.as_ref().map(|_| Datum::default()));
    let is_whole = code.is_none() && (is_geodetic || projection.is_some());
    let definition = datum.filter(|_| is_whole).map(|datum| Definition { datum, projection });
    let is_geocentric = is_geodetic && model == Some(GEOCENTRIC_MODEL);
    let horizontal =
        Part { unit, definition, is_geocentric, ..Part::default() }.or(known.horizontal);
    let vertical = keys.vertical().or(known.vertical);

    let says_something = |part: &Part| part.is_identified() || part.unit != Unit::Unknown;
    let is_stated = is_geocentric || says_something(&horizontal) || says_something(&vertical);
    let name = CITATIONS.iter().find_map(|&key| keys.citation(key)).unwrap_or_default();
    is_stated.then_some(Parts { name, horizontal, vertical })
}

/// The directory of keys for a system, and their text.
///
/// A system that EPSG's codes do not describe goes into a citation as WKT, as ESRI's programs have it.
pub(super) fn write(across: &Part, up: &Part, wkt: &str) -> (Vec<u16>, String) {
    const PROJECTED_MODEL: u16 = 1;
    const RASTER_TYPE: u16 = 1025;
    const CELLS_ARE_AREAS: u16 = 1;
    let code_of = |part: &Part, known: fn(u32) -> Part| {
        let code = part.code.filter(|&code| known(code).unit.agrees_with(&part.unit))?;
        u16::try_from(code).ok().filter(|&code| code < USER_DEFINED)
    };
    let mut keys = vec![[RASTER_TYPE, 0, 1, CELLS_ARE_AREAS]];
    let mut add = |key: u16, value: u16| keys.push([key, 0, 1, value]);
    let mut text = String::new();
    match code_of(across, epsg::horizontal) {
        Some(code) if across.unit == Unit::Degrees => {
            add(MODEL_TYPE, GEOGRAPHIC_MODEL as u16);
            add(GEOGRAPHIC_SYSTEM, code);
        }
        Some(code) => {
            add(MODEL_TYPE, PROJECTED_MODEL);
            add(PROJECTED_SYSTEM, code);
        }
        None => {
            add(MODEL_TYPE, USER_DEFINED);
            let is_odd = |letter: char| letter == '|' || !letter.is_ascii_graphic();
            text = format!("ESRI PE String = {}|", wkt.replace(is_odd, " "));
        }
    }
    let datum = up.definition.as_ref().and_then(|own| u16::try_from(own.datum.code?).ok());
    let unit = up.unit.metres().and_then(epsg::unit_code);
    match (code_of(up, epsg::vertical), unit) {
        _ if !text.is_empty() => {}
        (Some(code), _) => add(VERTICAL_SYSTEM, code),
        (None, Some(unit)) if datum.is_some() || up.unit != across.unit => {
            add(VERTICAL_SYSTEM, USER_DEFINED);
            add(VERTICAL_DATUM, datum.unwrap_or(USER_DEFINED));
            add(VERTICAL_UNIT, unit as u16);
        }
        _ => {}
    }
    keys.extend((!text.is_empty()).then_some([CITATIONS[0], IN_TEXT, text.len() as u16, 0]));
    keys.sort_unstable();
    // From GeoTIFF 1.1 on, GDAL heeds the vertical system.
    ([&[1, 1, 1, keys.len() as u16], keys.as_flattened()].concat(), text)
}
