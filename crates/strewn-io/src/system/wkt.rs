//! Well-known text, in versions 1 and 2.

use super::definition::{Datum, Definition, Projection, Quantity, letters};
use super::epsg;
use super::part::{Part, Parts};
use super::unit::Unit;

/// Real systems nest under ten deep.
const MAX_DEPTH: usize = 32;

const PLANAR: &[&str] = &[
    "PROJCS",
    "PROJCRS",
    "PROJECTEDCRS",
    "DERIVEDPROJCRS",
    "LOCAL_CS",
    "ENGCRS",
    "ENGINEERINGCRS",
    "GEOCCS",
];
const GEOGRAPHIC: &[&str] = &["GEOGCS", "GEOGCRS", "GEOGRAPHICCRS"];
/// Geographic or geocentric, as its axes say.
const GEODETIC: &[&str] = &["GEODCRS", "GEODETICCRS"];
const VERTICAL: &[&str] = &["VERT_CS", "VERTCS", "VERTCRS", "VERTICALCRS"];
const COMPOUND: &[&str] = &["COMPD_CS", "COMPOUNDCRS"];
/// What only wraps the system that the coordinates are in.
const WRAPPERS: &[&str] = &["BOUNDCRS", "SOURCECRS", "COORDINATEMETADATA"];
const UNITS: &[&str] = &["UNIT", "LENGTHUNIT"];
const IDENTIFIERS: &[&str] = &["AUTHORITY", "ID"];
const BASES: &[&str] = &["GEOGCS", "BASEGEOGCRS", "BASEGEODCRS", "BASEVERTCRS"];
const DATUMS: &[&str] = &[
    "DATUM",
    "GEODETICDATUM",
    "TRF",
    "ENSEMBLE",
    "VERT_DATUM",
    "VDATUM",
    "VERTICALDATUM",
    "VRF",
    "LOCAL_DATUM",
    "EDATUM",
    "ENGINEERINGDATUM",
];

/// `KEYWORD[...]`, with the words, numbers and quoted texts that it holds apart from its nodes.
#[derive(Default)]
struct Node {
    keyword: String,
    values: Vec<String>,
    children: Vec<Node>,
}

impl Node {
    /// Reads a node's contents and its closing bracket, which a file may have cut off.
    fn read(keyword: &str, rest: &mut &str, depth: usize) -> Option<Self> {
        let mut node = Self { keyword: keyword.to_ascii_uppercase(), ..Self::default() };
        loop {
            *rest = rest.trim_start_matches(|letter: char| letter == ',' || letter.is_whitespace());
            if rest.is_empty() || rest.starts_with([']', ')']) {
                *rest = rest.get(1..).unwrap_or_default();
                return Some(node);
            }
            if rest.starts_with('"') {
                node.values.push(quoted(rest));
                continue;
            }
            let end = rest.find([',', '[', '(', ']', ')', '"']).unwrap_or(rest.len());
            let word = rest[..end].trim();
            *rest = &rest[end..];
            match rest.strip_prefix(['[', '(']) {
                Some(_) if depth == MAX_DEPTH => return None,
                Some(inside) => {
                    *rest = inside;
                    node.children.push(Self::read(word, rest, depth + 1)?);
                }
                None => node.values.push(word.to_owned()),
            }
        }
    }

    fn is(&self, keywords: &[&str]) -> bool {
        keywords.contains(&self.keyword.as_str())
    }

    fn all<'a>(&'a self, keywords: &'a [&str]) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(|child| child.is(keywords))
    }

    fn value(&self, index: usize) -> &str {
        self.values.get(index).map_or("", |value| value.trim())
    }

    fn number(&self, index: usize) -> Option<f64> {
        self.value(index).parse().ok()
    }

    /// The first node of these kinds below this one, outside any vertical system.
    fn find(&self, keywords: &[&str]) -> Option<&Self> {
        let inside = || self.children.iter().filter(|child| !child.is(VERTICAL));
        let own = inside().find(|child| child.is(keywords));
        own.or_else(|| inside().find_map(|child| child.find(keywords)))
    }

    /// The size of the unit among this node's children, in metres or radians.
    fn unit_size(&self) -> Option<f64> {
        self.all(&["UNIT", "LENGTHUNIT", "ANGLEUNIT", "SCALEUNIT"]).next()?.number(1)
    }

    fn code(&self) -> Option<u32> {
        const USER_DEFINED: u32 = 32767;
        let id = self.all(IDENTIFIERS).find(|id| id.value(0).eq_ignore_ascii_case("EPSG"))?;
        id.value(1).parse().ok().filter(|&code| code != 0 && code != USER_DEFINED)
    }

    /// The first system of one of these kinds that this node is or wraps.
    fn system(&self, kinds: &[&[&str]]) -> Option<&Self> {
        if kinds.iter().any(|kind| self.is(kind)) {
            return Some(self);
        }
        // libLAS puts the vertical system inside the horizontal one.
        let wraps = [WRAPPERS, COMPOUND, PLANAR, GEOGRAPHIC].iter().any(|kind| self.is(kind));
        let mut inside = self.children.iter().filter(|_| wraps || self.keyword.is_empty());
        inside.find_map(|child| child.system(kinds))
    }

    /// The length unit among this node's children.
    fn length(&self) -> Unit {
        let Some(unit) = self.all(UNITS).next() else { return Unit::Unknown };
        let name = letters(unit.value(0));
        let metres = unit.value(1).parse().unwrap_or(f64::NAN);
        // Some writers give every unit the size 1.
        if metres == 1.0 && (name.contains("foot") || name.contains("feet")) {
            let is_survey = name.contains("us") || name.contains("survey");
            return epsg::unit(if is_survey { 9003 } else { 9002 });
        }
        epsg::length(unit.value(0), metres)
    }

    fn axis(&self, is_height: bool) -> Option<&Self> {
        let is_up = |axis: &Self| matches!(letters(axis.value(1)).as_str(), "up" | "down");
        self.all(&["AXIS"]).find(|axis| is_up(axis) == is_height)
    }

    fn has_angles(&self) -> bool {
        let is_cartesian = self.all(&["CS"]).any(|axes| letters(axes.value(0)) == "cartesian");
        self.is(GEOGRAPHIC) || (self.is(GEODETIC) && !is_cartesian)
    }

    /// The unit of a system's horizontal axes or of its height.
    fn unit(&self, is_height: bool) -> Unit {
        let own = self.axis(is_height).map(Self::length).unwrap_or_default();
        match (self.has_angles(), is_height) {
            (true, false) => Unit::Degrees,
            (true, true) => own,
            (false, _) => own.or(self.length()),
        }
    }

    fn part(&self, is_height: bool) -> Part {
        let known = self.code().map(if is_height { epsg::vertical } else { epsg::horizontal });
        let known = known.unwrap_or_default();
        let unit = self.unit(is_height).or(known.unit.clone());
        let projection = self.projection(&unit);
        let datum = self.datum();
        // Writers cut the text short, and leave the rest to the code.
        let is_whole = datum.is_some() && (projection.is_some() || !self.is(PLANAR));
        let datum = datum.unwrap_or(Datum { name: self.value(0).into(), ..Datum::default() });
        let definition = Some(Definition { datum, projection });
        let is_down = |axis: &Self| letters(axis.value(1)) == "down";
        let is_reversed = |parameter: &Self| {
            letters(parameter.value(0)) == "direction" && parameter.number(1) == Some(-1.0)
        };
        let is_depth =
            self.all(&["AXIS"]).any(is_down) || self.all(&["PARAMETER"]).any(is_reversed);
        let own = Part {
            name: self.value(0).to_owned(),
            code: None,
            unit,
            definition: definition.filter(|_| is_whole || known.definition.is_none()),
            is_geocentric: self.is(&["GEOCCS"]) || (self.is(GEODETIC) && !self.has_angles()),
            is_depth: is_height && is_depth,
        };
        own.or(known)
    }

    fn datum(&self) -> Option<Datum> {
        let node = self.find(DATUMS)?;
        let name = node.value(0).strip_prefix("D_").unwrap_or(node.value(0));
        let of_base = || epsg::horizontal(self.find(BASES)?.code()?).definition?.datum.code;
        let code = node.code().or_else(|| epsg::datum_code(&letters(name))).or_else(of_base);
        let mut datum = Datum { code, name: name.to_owned(), ..Datum::default() };
        if let Some(ellipsoid) = node.find(&["SPHEROID", "ELLIPSOID"]) {
            datum.ellipsoid = ellipsoid.value(0).to_owned();
            datum.radius = ellipsoid.number(1)? * ellipsoid.unit_size().unwrap_or(1.0);
            datum.inverse_flattening = ellipsoid.number(2)?;
        }
        if let Some(meridian) = self.find(&["PRIMEM"]) {
            datum.meridian = meridian.number(1)? * degrees_in(meridian.unit_size());
            // EPSG gives a datum a second code for a meridian of its own, as in "S-JTSK (Ferro)".
            let known = code.and_then(epsg::datum).map(|known| known.name + meridian.value(0));
            datum.code = known.and_then(|name| epsg::datum_code(&letters(&name))).or(code);
        }
        Some(datum)
    }

    fn projection(&self, unit: &Unit) -> Option<Projection> {
        let holder = self.find(&["CONVERSION"]).unwrap_or(self);
        let mut method = holder.all(&["PROJECTION", "METHOD"]).next()?.value(0).to_owned();
        // WKT 1 has no names for these two, and tells them by other nodes.
        let faces_east = self.all(&["AXIS"]).any(|axis| letters(axis.value(1)) == "east");
        let has_sphere = self.all(&["EXTENSION"]).any(|node| node.value(1).contains("+b=6378137"));
        match letters(&method).as_str() {
            "krovak" if faces_east => method.push_str("_North_Orientated"),
            "mercator1sp" if has_sphere => method = "Popular_Visualisation_Pseudo_Mercator".into(),
            _ => {}
        }
        let base_angle = self.find(BASES).and_then(Self::unit_size);
        let parameters = holder.all(&["PARAMETER"]).filter_map(|parameter| {
            let own = parameter.unit_size();
            let size = match Quantity::of(parameter.value(0)) {
                Quantity::Length => own.or(unit.metres()).unwrap_or(1.0),
                Quantity::Angle => degrees_in(own.or(base_angle)),
                Quantity::Scale => own.unwrap_or(1.0),
            };
            Some((parameter.value(0).to_owned(), parameter.number(1)? * size))
        });
        Some(Projection { method, parameters: parameters.collect() })
    }
}

/// The degrees in a unit of this many radians. Files often cut the digits of the degree short.
fn degrees_in(radians: Option<f64>) -> f64 {
    radians.map(f64::to_degrees).filter(|degrees| (degrees - 1.0).abs() > 1e-3).unwrap_or(1.0)
}

/// Takes a text in quotes, inside which two quotes stand for one.
fn quoted(rest: &mut &str) -> String {
    let mut pieces = Vec::new();
    while let Some(inside) = rest.strip_prefix('"') {
        let (piece, after) = inside.split_once('"').unwrap_or((inside, ""));
        pieces.push(piece);
        *rest = after;
    }
    pieces.join("\"")
}

pub(super) fn parse(text: &str) -> Option<Parts> {
    let mut text = text.trim_start_matches(|letter: char| !letter.is_ascii_alphabetic());
    // ESRI writes the vertical system beside the horizontal one, so the top is a list.
    let top = Node::read("", &mut text, 0)?;
    let across = top.system(&[PLANAR, GEOGRAPHIC, GEODETIC]);
    let up = top.system(&[VERTICAL]);
    let compound = top.system(&[COMPOUND]);
    let name = compound.or(across).or(up)?.value(0).to_owned();
    let third_axis = |system: &Node| {
        let is_depth = letters(system.axis(true)?.value(1)) == "down";
        Some(Part { unit: system.unit(true), is_depth, ..Part::default() })
    };
    let known = compound.and_then(Node::code).map(epsg::parts);
    let known = known.filter(|known| known.vertical.is_identified()).unwrap_or_default();
    let horizontal = across.map(|system| system.part(false)).unwrap_or_default();
    let vertical = up.map(|up| up.part(true)).or_else(|| third_axis(across?)).unwrap_or_default();
    Some(Parts {
        name,
        horizontal: horizontal.or(known.horizontal),
        vertical: vertical.or(known.vertical),
    })
}
