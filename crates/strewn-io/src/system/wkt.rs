//! Well-known text, in versions 1 and 2.

use super::{CoordinateSystem, Part, Unit, epsg};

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
const DATUMS: &[&str] = &["DATUM", "GEODETICDATUM", "TRF", "ENSEMBLE"];
const OTHER_DATUMS: &[&str] =
    &["VERT_DATUM", "VDATUM", "VERTICALDATUM", "VRF", "LOCAL_DATUM", "EDATUM", "ENGINEERINGDATUM"];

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
        Unit::length(unit.value(0), metres)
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
        let mut terms = Vec::new();
        self.define(&mut terms);
        terms.sort_unstable();
        let definition = if terms.is_empty() { letters(self.value(0)) } else { terms.join(" ") };
        Part { code: None, unit: self.unit(is_height), definition: Some(definition) }
            .or(known.unwrap_or_default())
    }

    /// Collects what decides the meaning of coordinates, and no mere name or remark.
    fn define(&self, terms: &mut Vec<String>) {
        for child in self.children.iter().filter(|child| !child.is(VERTICAL)) {
            let name = child.value(0);
            let number = |index| child.value(index).parse().unwrap_or(0.0) + 0.0f64;
            if child.is(DATUMS) || child.is(OTHER_DATUMS) || child.is(&["PROJECTION", "METHOD"]) {
                terms.push(letters(name.strip_prefix("D_").unwrap_or(name)));
            } else if child.is(&["SPHEROID", "ELLIPSOID"]) {
                terms.push(format!("{:.8e}/{:.8e}", number(1), number(2)));
            } else if child.is(&["PARAMETER", "PRIMEM"]) && number(1) != 0.0 {
                terms.push(format!("{}={:.8e}", letters(name), number(1)));
            }
            child.define(terms);
        }
    }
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

fn letters(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

pub(super) fn parse(text: &str) -> Option<CoordinateSystem> {
    let mut text = text.trim_start_matches(|letter: char| !letter.is_ascii_alphabetic());
    // ESRI writes the vertical system beside the horizontal one, so the top is a list.
    let top = Node::read("", &mut text, 0)?;
    let (across, up) = (top.system(&[PLANAR, GEOGRAPHIC, GEODETIC]), top.system(&[VERTICAL]));
    let compound = top.system(&[COMPOUND]);
    let name = compound.or(across).or(up)?.value(0).to_owned();
    let third_axis = across.filter(|system| system.axis(true).is_some());
    let unit = third_axis.map(|system| system.unit(true)).unwrap_or_default();
    let [known_across, known_up] =
        compound.and_then(Node::code).and_then(epsg::compound).unwrap_or_default();
    Some(CoordinateSystem {
        name,
        horizontal: across.map(|system| system.part(false)).unwrap_or_default().or(known_across),
        vertical: up.map_or(Part { unit, ..Part::default() }, |up| up.part(true)).or(known_up),
    })
}
